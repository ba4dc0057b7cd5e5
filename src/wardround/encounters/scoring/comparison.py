"""Several models' answers to one question, side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.encounters.scoring.metrics import resampled, wilson
from wardround.encounters.scoring.predictions import Predictions, of_risks
from wardround.encounters.settings import Task
from wardround.encounters.table import Encounters, Facts
from wardround.learning.split import FEWEST_TO_REPORT

EVERYONE, APACHE, COVERED = "all", "APACHE IVa", "covered by APACHE IVa"
_OLD_AGE, _MOST_BINS = 65, 10


def question_name(task: Task, facts: Facts) -> str:
    if facts.hours is not None:
        return f"{task} at {facts.hours:g} hours"
    if facts.has_prediction_times:
        return f"{task} at the labels' times"
    return "mortality, whole stay" if task == "mortality" else task


def compare(
    question: str, table: Encounters, answers: Mapping[str, Predictions], seed: int, *, subgroups: bool = True
) -> dict[str, pd.DataFrame]:
    """`scores`, where `lead` is the first model's paired difference from this one; and for mortality, `calibration`."""
    first = next(iter(answers.values())).encounters
    scored = table.encounters.join(table.demographics()).loc[first["place"].unique()].sort_index()
    groups, is_mortality = {EVERYONE: scored}, "brier" in first
    if is_mortality and subgroups:
        groups |= {
            f"under {_OLD_AGE}": scored[scored["age"] < _OLD_AGE],
            f"{_OLD_AGE} or over": scored[scored["age"] >= _OLD_AGE],
            **{sex: scored[scored["sex"] == sex] for sex in ("female", "male")},
            COVERED: scored.dropna(subset="apache"),
        }
    apache = {APACHE: of_risks(scored["apache"], scored["died"])} if is_mortality else {}
    parts = [
        _scores(members, {**answers, **(apache if group == COVERED else {})}, seed).assign(group=group)
        for group, members in groups.items()
        if group == EVERYONE or members["patient_id"].nunique() >= FEWEST_TO_REPORT
    ]
    tables = {"scores": pd.concat(parts).set_index(["model", "group"]).reset_index()}
    if is_mortality:
        curves = {name: _calibration(each, scored["patient_id"]) for name, each in {**answers, **apache}.items()}
        tables["calibration"] = pd.concat(curves, names=["model"]).reset_index("model")
    return {
        name: pd.concat({question: each}, names=["question"]).reset_index("question") for name, each in tables.items()
    }


def _scores(members: pd.DataFrame, answers: Mapping[str, Predictions], seed: int) -> pd.DataFrame:
    person, people = pd.factorize(members["patient_id"])
    draws = {
        name: resampled(each, pd.Series(person, members.index), len(people), seed) for name, each in answers.items()
    }
    reference = next(iter(draws.values()))
    rows = [
        (name, metric, *_interval(each[metric]), *_interval(reference[metric] - each[metric]))
        for name, each in draws.items()
        for metric in each
    ]
    scores = pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "lead", "lead_low", "lead_high"])
    return scores.assign(encounters=len(members), people=len(people))


def _interval(draws: "pd.Series[float]") -> tuple[float, ...]:
    return draws.iloc[0], *draws.iloc[1:].quantile([0.025, 0.975])


def _calibration(answers: Predictions, people: "pd.Series[str]") -> pd.DataFrame:
    """Of the first repeat, in bins of equal size."""
    rows = answers.ranks.query("repeat == 0").sort_values(["score", "place"])
    count = int(np.clip(rows["true"].sum() // 10, 3, _MOST_BINS))
    bins = rows.assign(person=rows["place"].map(people)).groupby(np.arange(len(rows)) * count // max(len(rows), 1))
    curve = bins.agg(predicted=("score", "mean"), observed=("true", "mean"), encounters=("true", "size"))
    curve["low"], curve["high"] = wilson(curve["observed"] * curve["encounters"], curve["encounters"])
    return curve[bins["person"].nunique() >= FEWEST_TO_REPORT]
