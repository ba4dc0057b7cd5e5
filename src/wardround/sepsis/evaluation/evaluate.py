"""From a table and some policies to the tables of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.files.errors import WardroundError, listed, recall, recorded_warnings, warn
from wardround.files.progress import progress_bar
from wardround.sepsis.evaluation.agreement import agreed_splits, agreed_treatments, require_same_kind_of_treatment
from wardround.sepsis.evaluation.answers import answers, visible
from wardround.sepsis.evaluation.behaviour import calibration, log_losses
from wardround.sepsis.evaluation.candidates import CLINICIANS, CONTROL, Candidate
from wardround.sepsis.evaluation.controls import ABSURD, controls
from wardround.sepsis.evaluation.cross_fitting import CrossFit
from wardround.sepsis.evaluation.estimators import effective_size
from wardround.sepsis.evaluation.illustration import predicted_courses
from wardround.sepsis.evaluation.logs import Logs
from wardround.sepsis.evaluation.scores import Score, scale_of
from wardround.sepsis.evaluation.settings import EvaluationSettings
from wardround.sepsis.evaluation.trade_off import trade_offs
from wardround.sepsis.evaluation.verdicts import Scale, judge
from wardround.sepsis.networks.model import Model
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.trajectories.table import Trajectories
from wardround.sepsis.trajectories.treatments import Doses, Numbered

_WEIGHTED = "hidden confounding, and error in the model of the clinicians"
OMITS = {
    "observed": "nothing but how well these patients stand for others",
    "wis": _WEIGHTED,
    "pdwis": _WEIGHTED,
    "wdr": "hidden confounding, and error that the model of the clinicians and the fitted values share",
    "fqe": "hidden confounding, and all error in the fitted values, so it is far too narrow",
}
_GAIN = ("gain", "gain_low", "gain_high")


@dataclass(frozen=True)
class Evaluation:
    verdicts: pd.DataFrame
    """policy, verdict, why, is_withheld, e_value, and WDR's gain with its corrected interval"""
    estimates: pd.DataFrame
    """policy, estimator, value, low, high, ess, the gain with its interval, and what the intervals omit"""
    support: pd.DataFrame
    ess_by_step: pd.DataFrame
    subgroups: pd.DataFrame
    calibration: pd.DataFrame
    rollouts: pd.DataFrame
    """The mean predicted acuity by policy and horizon. Empty without a predictor."""
    summary: pd.DataFrame
    """One row."""
    trade_off: pd.DataFrame = field(default_factory=pd.DataFrame)
    """By guided policy and guidance: overlap with the clinicians, effective sample and estimated gain."""
    warnings: tuple[str, ...] = field(default_factory=recorded_warnings)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.name != "warnings"}

    @property
    def facts(self) -> dict[Any, Any]:
        return self.summary.to_dict("records")[0]

    @property
    def scale(self) -> Scale:
        return Scale(*(self.facts[part.name] for part in fields(Scale)))

    @property
    def distrust(self) -> str:
        """Why the evaluation cannot be trusted, or nothing."""
        return str(self.facts["distrust"])


def evaluate(
    table: Trajectories, candidates: Sequence[Candidate], predictor: Predictor | None, settings: EvaluationSettings
) -> Evaluation:
    fit, chances = prepare(table, candidates, settings, predictor=predictor)
    for name, model in _models(candidates, predictor).items():
        recall(name, model.warnings)
    rollouts = _rollouts(fit, candidates, predictor) if predictor else pd.DataFrame()
    return conclude(fit, {each.name: each for each in candidates}, chances, rollouts)


def _models(candidates: Sequence[Candidate], predictor: Predictor | None) -> dict[str, Model]:
    models: dict[str, Model] = {each.name: each.model for each in candidates if each.model}
    return models | ({"the predictor": predictor} if predictor else {})


def prepare(
    table: Trajectories,
    candidates: Sequence[Candidate],
    settings: EvaluationSettings,
    scored: str = "test",
    predictor: Predictor | None = None,
) -> tuple[CrossFit, dict[str, Floats]]:
    """The fits, and each policy's chances. Whatever can be refused is refused before the fitting."""
    table, models = table.judged, _models(candidates, predictor)
    cards = {name: each.card for name, each in models.items()}
    require_same_kind_of_treatment(table, cards)
    splits = agreed_splits(table, models, settings)
    treatments = agreed_treatments(table, splits, cards, settings)
    for card in cards.values():
        card.check(table)
    if predictor and (absent := [name for name in predictor.columns if name not in table.rows]):
        raise WardroundError(f"{table.name} lacks what the predictor was trained on: {listed(absent)}.")
    chances = {each.name: answers(each, table, splits, scored) for each in candidates}
    widths = {name: each.shape[1] for name, each in chances.items()}
    if isinstance(treatments, Numbered):
        treatments = Numbered(count=max(treatments.count, *widths.values()))
    elif odd := [name for name, width in widths.items() if width != Doses.count]:
        raise WardroundError(f"{odd[0]} has {widths[odd[0]]} actions, but doses make {Doses.count}: p_0 to p_24.")
    logs = Logs.of(table, treatments, splits == "train")
    fit = CrossFit(logs, splits == scored, settings.seed)
    for name, width in widths.items():
        chances[name] = np.pad(chances[name], ((0, 0), (0, treatments.count - width)))
    return fit, chances


def conclude(
    fit: CrossFit, candidates: Mapping[str, Candidate], chances: Mapping[str, Floats], rollouts: pd.DataFrame
) -> Evaluation:
    logs, scale, rows = fit.logs, scale_of(fit), visible(fit.logs.table)
    checks = controls(logs.treatments, rows.columns)
    with progress_bar("Estimating", len(chances) + len(checks)) as advance:
        scores = {CLINICIANS: Score(fit, None)}
        for name, policy in chain(chances.items(), ((each.name, each.chances(rows)[logs.rows]) for each in checks)):
            advance(len(scores) - 1, "")
            scores[name] = Score(fit, policy)
        estimates = _estimates(scores)
        subgroups = [{"policy": name, **row} for name in chances for row in scores[name].subgroups()]

    if distrust := _distrust(scores, scale):
        warn(distrust)
    summary = {
        "stays": len(fit.first_rows),
        "people": fit.first_rows["patient_id"].nunique(),
        "decisions": len(fit.rows),
        "is_synthetic": bool(logs.table.cohort.get("synthetic")),
        "is_retrospective": logs.table.cohort.get("window") == "paper",
        **vars(scale),
        **log_losses(fit.clinicians[fit.rows], fit.actions),
        "distrust": distrust,
    }
    sizes = [
        (name, step, effective_size(weights))
        for name, score in scores.items()
        for step, weights in enumerate(score.episodes.weights.T)
    ]
    return Evaluation(
        verdicts=_verdicts(scores, [list(chances), [each.name for each in checks]], scale, bool(distrust)),
        estimates=estimates,
        support=pd.DataFrame([{"policy": name, **score.support._asdict()} for name, score in scores.items()]),
        ess_by_step=pd.DataFrame(sizes, columns=["policy", "step", "ess"]),
        subgroups=pd.DataFrame(subgroups, columns=["policy", "group", "stays", "observed", "ess", *_GAIN]),
        calibration=calibration(fit.clinicians[fit.rows], fit.actions),
        rollouts=rollouts.reindex(columns=["policy", "horizon", "acuity"]),
        summary=pd.DataFrame([summary]),
        trade_off=trade_offs(fit, candidates),
    )


def _estimates(scores: Mapping[str, Score]) -> pd.DataFrame:
    rows = [
        (name, estimator, *value, score.support.ess, *gain, OMITS[estimator])
        for name, score in scores.items()
        for estimator, (value, gain) in score.estimates.items()
        if estimator != "observed" or name == CLINICIANS
    ]
    return pd.DataFrame(rows, columns=["policy", "estimator", "value", "low", "high", "ess", *_GAIN, "omits"])


def _verdicts(scores: Mapping[str, Score], families: list[list[str]], scale: Scale, is_doubted: bool) -> pd.DataFrame:
    """The controls are corrected among themselves, so that checking the evaluation costs the policies nothing."""
    observed, rows = scores[CLINICIANS].estimates["observed"][0].value, []
    for family in families:
        for name in family:
            gain = scores[name].estimates["wdr"][1].corrected(len(family))
            verdict = judge(gain, scores[name].support, observed, scale)
            if is_doubted and verdict.verdict == "better" and not name.startswith(CONTROL):
                warning = "But an absurd control looks better too, so this evaluation cannot be trusted."
                verdict = verdict._replace(why=f"{verdict.why} {warning}")
            possible = np.clip(gain, scale.lowest - observed, scale.highest - observed)
            rows.append({"policy": name, **verdict._asdict(), **dict(zip(_GAIN, possible, strict=True))})
    return pd.DataFrame(rows)


def _distrust(scores: Mapping[str, Score], scale: Scale) -> str:
    """FQE counts too, since weights seldom reach so far from the clinicians."""
    for name in ABSURD:
        for estimator in ("wdr", "fqe"):
            value, gain = scores[name].estimates[estimator]
            if gain.corrected(2 * len(ABSURD)).low > 0:
                return (
                    f"This evaluation cannot be trusted: the absurd control '{name.removeprefix(CONTROL)}' looks "
                    f"better than the clinicians ({estimator.upper()} gives {scale.value(value.value)} against "
                    f"{scale.value(value.value - gain.value)}). Unless it really is better, the clinicians acted on "
                    "something that the table lacks, or the fits are wrong."
                )
    return ""


def _rollouts(fit: CrossFit, candidates: Sequence[Candidate], predictor: Predictor) -> pd.DataFrame:
    table = fit.logs.table
    if not table.acuities:
        warn(f"{table.name} has no acuity scores, so there are no rollouts to show.")
        return pd.DataFrame()
    firsts = table.take(fit.logs.rows[fit.stays.first])
    able = [
        each for each in (*candidates, *controls(predictor.encoding.treatments, predictor.columns)) if not each.is_table
    ]
    courses = pd.concat([predicted_courses(each, predictor, firsts, fit.seed) for each in able])
    return courses.groupby(["policy", "horizon"], sort=False)["acuity"].mean().reset_index()
