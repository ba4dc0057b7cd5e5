"""What a model's folder says about its model."""

from typing import Any

from pydantic import BaseModel, SerializeAsAny

from wardround.files.errors import warn
from wardround.policies.encoding import Encoding
from wardround.policies.settings import ModelSettings
from wardround.trajectories.shift import compare_with_training
from wardround.trajectories.table import Trajectories

_SAME_STEP = 0.2


class Split(BaseModel, frozen=True):
    seed: int | None
    """None where the table's own column decided."""
    training_people: str
    """A checksum of their ids."""


class ModelCard(BaseModel, frozen=True):
    model: str
    settings: SerializeAsAny[ModelSettings]
    split: Split
    cohort: dict[str, Any]
    """Its step length. If it learnt from a cohort: also the database, outcome, window and whether it is synthetic."""
    holds_patient_rows: bool
    encoding: Encoding
    is_users: bool = False
    """Whether it came from a user's file, and `model` is that file's name."""

    def check(self, table: Trajectories) -> None:
        """Warn where the table is unlike the one that it learnt from."""
        ours, theirs = self.cohort.get("step_hours"), table.step_hours
        if ours and theirs and abs(theirs / ours - 1) > _SAME_STEP:
            warn(f"The model learnt steps of {ours:g} hours, but {table.name} has steps of {theirs:g}.")
        columns = {each.name: each for each in (*self.encoding.state, *(each.column for each in self.encoding.organs))}
        compare_with_training(table, [each for each in columns.values() if each.name in table.rows])
        count = self.encoding.action_space.count
        if "action" in table.rows and (unseen := (table.rows["action"] >= count).sum()):
            warn(f"{table.name}: {unseen:,} rows have an action beyond the model's {count}. It reads those as unknown.")
