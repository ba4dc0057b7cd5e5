"""What a trained model reads of a table, and what it may assume of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from wardround.files.errors import WardroundError, warn
from wardround.trajectories.categories import Categories, indicators
from wardround.trajectories.ranges import learnt_own_scale
from wardround.trajectories.scaling import Column
from wardround.trajectories.screening import screened_for_model, without_empty_patients, wrong_values
from wardround.trajectories.shift import compare_with_training, require_same_units, with_same_steps
from wardround.trajectories.table import Trajectories

_A_FEW = 0.05


@dataclass(frozen=True)
class ModelInputs:
    learnt: Sequence[Column] = ()
    """With each category as its indicators."""
    treatments: Sequence[str] = ()
    actions: int = 0
    categories: Categories = field(default_factory=dict)
    treatment_words: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    step_hours: float | None = None
    time_step: float | None = None

    def together_with(self, others: Sequence[Self]) -> Self:
        """Where they differ, these come first."""
        every = [*others[::-1], self]
        columns = {column.name: column for inputs in (self, *every) for column in inputs.learnt}
        return replace(
            self,
            learnt=tuple(columns.values()),
            categories={name: levels for inputs in every for name, levels in inputs.categories.items()},
            step_hours=next((inputs.step_hours for inputs in every[::-1] if inputs.step_hours), None),
        )

    @cached_property
    def numbers(self) -> list[str]:
        coded = set(indicators(self.categories))
        return [column.name for column in self.learnt if column.name not in coded]

    @property
    def table_columns(self) -> list[str]:
        """As a table has them, with each category as one column of text."""
        return [*self.numbers, *self.categories]

    @cached_property
    def own_scale(self) -> set[str]:
        """Variables with our names that it learnt in other units. They are neither converted nor held to our limits."""
        return {column.name for column in self.learnt if learnt_own_scale(column)}

    def screened(self, table: Trajectories) -> Trajectories:
        """With the rows that must get no answer withheld."""
        given = self._compared(table)
        table = with_same_steps(table, self.step_hours, self.time_step)
        was_filled = table.rows.notna().any()
        if not table.cohort:
            table = screened_for_model(table, given, self.own_scale)
        table = without_empty_patients(table, given)
        if not table.is_withheld.all():
            # One that screening emptied has its own message.
            is_emptied = was_filled & table.rows.isna().all()
            compare_with_training(table, [column for column in given if not is_emptied[column.name]])
        return table

    def require_alike(self, table: Trajectories) -> None:
        """An evaluation needs an answer for every decision, so it refuses what `screened` would mostly withhold."""
        given = self._compared(table)
        wrong = [(with_same_steps(table, self.step_hours, self.time_step).is_withheld, "Its steps have other lengths.")]
        for column in () if table.cohort else given:
            wrong += wrong_values(table, column.name, column, is_ours=column.name not in self.own_scale)
        for is_wrong, reason in wrong:
            if is_wrong.mean() > _A_FEW:
                raise WardroundError(f"{table.name} is unlike what the model learnt from. {reason}")
        compare_with_training(table, given)

    def _compared(self, table: Trajectories) -> list[Column]:
        """Those that the table gives, once its units and actions are compared."""
        given = [column for column in self.learnt if column.name in table.rows]
        require_same_units(table, self.units, [*self.treatments, *(column.name for column in given)])
        if "action" in table.rows and (unseen := (table.rows["action"] >= self.actions).sum()):
            warn(f"{table.name}: {unseen:,} rows have an action beyond the model's {self.actions}, read as unknown.")
        return given


NO_MODEL = ModelInputs()
