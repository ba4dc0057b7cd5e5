"""What a table's folder says of it, and which outcomes it can have."""

from typing import Any, Self

import pandas as pd
from pydantic import Field

from wardround.files.settings import Settings
from wardround.sources.codes.outcomes import death_in, outcomes_of

MORTALITY, OUTCOME_PREFIX = "mortality", "outcome_"
CODE_TASKS = ("medications", "diagnosis", "pretraining")


def is_outcome(task: str) -> bool:
    """Whether the task is to predict a yes or a no."""
    return task not in CODE_TASKS


def outcome_column(task: str) -> str:
    return "died" if task == MORTALITY else OUTCOME_PREFIX + task


class Facts(Settings):
    origin: str = "An encounter table"
    outcome: str = "death"
    """The definition of what is being predicted."""
    outcomes: dict[str, str] = Field(default_factory=dict)
    """Those of the named outcomes, where they are known."""
    label: str = ""
    """The name of the MEDS labels that the column died holds."""
    hours: float | None = None
    split_seed: int | None = None
    """What made its split column, unless that is the source's own."""
    synthetic: bool = False
    has_prediction_times: bool = False

    @classmethod
    def of_database(cls, origin: str, label: str, **others: Any) -> Self:
        outcomes = outcomes_of(origin, label)
        outcome = outcomes.get(label, death_in(origin))
        return cls(
            origin=origin, outcome=outcome, outcomes=outcomes, label=label, has_prediction_times=bool(label), **others
        )

    @property
    def is_retrospective(self) -> bool:
        return self.hours is None and not self.has_prediction_times

    @property
    def is_about_death(self) -> bool:
        return self.outcome.startswith("death")

    def describe(self, encounters: pd.DataFrame) -> str:
        text = f"{self.origin}: {len(encounters):,} encounters of {encounters['patient_id'].nunique():,} people."
        if encounters["outcome"].notna().any():
            text += f" Outcome: {self.outcome} ({encounters['outcome'].sum():,.0f} encounters)."
        return text

    @property
    def window(self) -> str:
        if self.is_retrospective:
            return "Codes of the whole stay, which is retrospective."
        if self.hours is None:
            return "Codes known by each label's prediction time."
        return f"Codes known by hour {self.hours:g}."
