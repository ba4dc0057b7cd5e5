"""From a table and some policies to the tables of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.diagnostics.calibration import calibration, log_losses
from wardround.evaluation.diagnostics.rollouts import predicted_rollouts
from wardround.evaluation.diagnostics.trade_off import trade_offs
from wardround.evaluation.estimators.episodes import effective_size, estimators
from wardround.evaluation.inference.estimates import PolicyEstimates, scale_of
from wardround.evaluation.logs import Logs
from wardround.evaluation.nuisance.choice import NuisanceModels
from wardround.evaluation.settings import EvaluationSettings
from wardround.evaluation.targets.agreement import agreed_action_space, agreed_splits, require_same_treatments
from wardround.evaluation.targets.controls import NEGATIVE_CONTROLS, controls
from wardround.evaluation.targets.querying import logged_probabilities
from wardround.evaluation.targets.target_policy import CLINICIANS, CONTROL, TargetPolicy
from wardround.evaluation.verdicts import Scale, judge
from wardround.files.errors import WardroundError, listed, recall, recorded_warnings, warn
from wardround.files.progress import progress_bar
from wardround.policies.model import Model
from wardround.policies.predictor import Predictor
from wardround.trajectories.actions import Numbered
from wardround.trajectories.table import Trajectories

_OBSERVED_OMITS = "nothing but how well these patients stand for others"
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
        """Which negative control failed, and so why the evaluation cannot be trusted; or nothing."""
        return str(self.facts["distrust"])


def evaluate(
    table: Trajectories,
    targets: Sequence[TargetPolicy],
    predictor: Predictor | None,
    settings: EvaluationSettings,
    nuisance: NuisanceModels,
) -> Evaluation:
    fit, probabilities = prepare(table, targets, settings, nuisance, predictor=predictor)
    for name, model in _models(targets, predictor).items():
        recall(name, model.warnings)
    rollouts = _rollouts(fit, targets, predictor) if predictor else pd.DataFrame()
    return conclude(fit, {each.name: each for each in targets}, probabilities, rollouts)


def _models(targets: Sequence[TargetPolicy], predictor: Predictor | None) -> dict[str, Model]:
    models: dict[str, Model] = {each.name: each.model for each in targets if each.model}
    return models | ({"the predictor": predictor} if predictor else {})


def prepare(
    table: Trajectories,
    targets: Sequence[TargetPolicy],
    settings: EvaluationSettings,
    nuisance: NuisanceModels,
    scored: str = "test",
    predictor: Predictor | None = None,
) -> tuple[CrossFit, dict[str, Floats]]:
    """The fits, and each policy's probabilities. Whatever can be refused is refused before the fitting."""
    table, models = table.judged, _models(targets, predictor)
    cards = {name: each.card for name, each in models.items()}
    require_same_treatments(table, cards)
    splits = agreed_splits(table, models, settings)
    space = agreed_action_space(table, splits, cards, settings)
    for card in cards.values():
        card.check(table)
    if predictor and (absent := [name for name in predictor.columns if name not in table.rows]):
        raise WardroundError(f"{table.name} lacks what the predictor was trained on: {listed(absent)}.")
    probabilities = {each.name: logged_probabilities(each, table, splits, scored) for each in targets}
    widths = {name: each.shape[1] for name, each in probabilities.items()}
    if isinstance(space, Numbered):
        space = Numbered(count=max(space.count, *widths.values()))
    elif odd := [name for name, width in widths.items() if width != space.count]:
        raise WardroundError(
            f"{odd[0]} has {widths[odd[0]]} actions, but doses make {space.count}: p_0 to p_{space.count - 1}."
        )
    logs = Logs.of(table, space, splits == "train")
    fit = CrossFit(logs, splits == scored, settings.seed, nuisance)
    for name, width in widths.items():
        probabilities[name] = np.pad(probabilities[name], ((0, 0), (0, space.count - width)))
    return fit, probabilities


def conclude(
    fit: CrossFit, targets: Mapping[str, TargetPolicy], probabilities: Mapping[str, Floats], rollouts: pd.DataFrame
) -> Evaluation:
    logs, scale, rows = fit.logs, scale_of(fit), fit.logs.table.visible()
    control_policies = controls(logs.action_space, rows.columns)
    with progress_bar("Estimating", len(probabilities) + len(control_policies)) as advance:
        results = {CLINICIANS: PolicyEstimates(fit, None)}
        for name, policy in chain(
            probabilities.items(), ((each.name, each.probabilities(rows)[logs.rows]) for each in control_policies)
        ):
            advance(len(results) - 1, "")
            results[name] = PolicyEstimates(fit, policy)
        estimates = _estimates(results)
        subgroups = [{"policy": name, **row} for name in probabilities for row in results[name].subgroups()]

    if distrust := _failed_negative_control(results, scale):
        warn(distrust)
    summary = {
        "stays": len(fit.first_rows),
        "people": fit.first_rows["patient_id"].nunique(),
        "decisions": len(fit.rows),
        "is_synthetic": bool(logs.table.cohort.get("synthetic")),
        "is_retrospective": logs.table.cohort.get("window") == "paper",
        **vars(scale),
        **log_losses(fit.propensities[fit.rows], fit.actions),
        "distrust": distrust,
        **fit.models.names,
    }
    sizes = [
        (name, step, effective_size(weights))
        for name, result in results.items()
        for step, weights in enumerate(result.episodes.weights.T)
    ]
    return Evaluation(
        verdicts=_verdicts(
            results, [list(probabilities), [each.name for each in control_policies]], scale, bool(distrust)
        ),
        estimates=estimates,
        support=pd.DataFrame([{"policy": name, **result.support._asdict()} for name, result in results.items()]),
        ess_by_step=pd.DataFrame(sizes, columns=["policy", "step", "ess"]),
        subgroups=pd.DataFrame(subgroups, columns=["policy", "group", "stays", "observed", "ess", *_GAIN]),
        calibration=calibration(fit.propensities[fit.rows], fit.actions),
        rollouts=rollouts.reindex(columns=["policy", "horizon", "acuity"]),
        summary=pd.DataFrame([summary]),
        trade_off=trade_offs(fit, targets),
    )


def _estimates(results: Mapping[str, PolicyEstimates]) -> pd.DataFrame:
    omits = {name: each.omits for name, each in estimators().items()}
    rows = [
        (name, estimator, *value, result.support.ess, *gain, omits.get(estimator, _OBSERVED_OMITS))
        for name, result in results.items()
        for estimator, (value, gain) in result.estimates.items()
        if estimator != "observed" or name == CLINICIANS
    ]
    return pd.DataFrame(rows, columns=["policy", "estimator", "value", "low", "high", "ess", *_GAIN, "omits"])


def _verdicts(
    results: Mapping[str, PolicyEstimates], families: list[list[str]], scale: Scale, has_failed_control: bool
) -> pd.DataFrame:
    """The controls are corrected among themselves, so that checking the evaluation costs the policies nothing."""
    observed, rows = results[CLINICIANS].estimates["observed"][0].value, []
    for family in families:
        for name in family:
            gain = results[name].estimates["wdr"][1].corrected(len(family))
            verdict = judge(gain, results[name].support, observed, scale)
            if has_failed_control and verdict.verdict == "better" and not name.startswith(CONTROL):
                warning = "But a negative control looks better too, so this evaluation cannot be trusted."
                verdict = verdict._replace(why=f"{verdict.why} {warning}")
            possible = np.clip(gain, scale.lowest - observed, scale.highest - observed)
            rows.append({"policy": name, **verdict._asdict(), **dict(zip(_GAIN, possible, strict=True))})
    return pd.DataFrame(rows)


def _failed_negative_control(results: Mapping[str, PolicyEstimates], scale: Scale) -> str:
    """FQE counts too, since weights seldom reach so far from the clinicians."""
    for name in NEGATIVE_CONTROLS:
        for estimator in ("wdr", "fqe"):
            value, gain = results[name].estimates[estimator]
            if gain.corrected(2 * len(NEGATIVE_CONTROLS)).low > 0:
                return (
                    f"This evaluation cannot be trusted: the negative control '{name.removeprefix(CONTROL)}' looks "
                    f"better than the clinicians ({estimator.upper()} gives {scale.value(value.value)} against "
                    f"{scale.value(value.value - gain.value)}). Unless it really is better, the clinicians acted on "
                    "something that the table lacks, or the fits are wrong."
                )
    return ""


def _rollouts(fit: CrossFit, targets: Sequence[TargetPolicy], predictor: Predictor) -> pd.DataFrame:
    table = fit.logs.table
    if not table.acuities:
        warn(f"{table.name} has no acuity scores, so there are no rollouts to show.")
        return pd.DataFrame()
    firsts = table.take(fit.logs.rows[fit.stays.first])
    able = [each for each in (*targets, *controls(predictor.action_space, predictor.columns)) if each.answers_any_state]
    rollouts = pd.concat([predicted_rollouts(each, predictor, firsts, fit.seed) for each in able])
    return rollouts.groupby(["policy", "horizon"], sort=False)["acuity"].mean().reset_index()
