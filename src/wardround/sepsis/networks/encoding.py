"""Everything fitted on training patients that stands between a table and a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from wardround.arrays import Floats, Indices
from wardround.clinical.variables import BEYOND_PAPER
from wardround.files.errors import WardroundError
from wardround.sepsis.networks.settings import STEERABLE, ModelKind, TrainingSettings
from wardround.sepsis.trajectories.goals import Organ
from wardround.sepsis.trajectories.imputation import impute
from wardround.sepsis.trajectories.returns import Returns
from wardround.sepsis.trajectories.scaling import Column, scale
from wardround.sepsis.trajectories.scoring import SCORE_INPUTS, SCORES
from wardround.sepsis.trajectories.table import Trajectories
from wardround.sepsis.trajectories.treatments import Doses, Numbered


@dataclass(frozen=True)
class Steps:
    """What a network reads, a row for each step. NaN is unknown, and so is an action past the last."""

    state: Tensor  # [rows, columns + flags]
    previous_action: Tensor  # [rows]
    action: Tensor  # [rows]
    acuity: Tensor  # [rows, organs]
    goal: Tensor  # [rows, organs]
    outcome: Tensor  # [rows, 1]

    def map(self, change: Callable[..., Tensor], *others: Self) -> Self:
        return type(self)(*(change(*(getattr(each, part.name) for each in (self, *others))) for part in fields(self)))

    def take(self, rows: Indices) -> Self:
        chosen = torch.as_tensor(rows, device=self.state.device)
        return self.map(lambda part: part[chosen])


class Encoding(BaseModel, frozen=True):
    state: tuple[Column, ...]
    organs: tuple[Organ, ...]
    """The scores that goals are set for."""
    treatments: Doses | Numbered
    returns: Returns | None

    @classmethod
    def fit(cls, training: Trajectories, model: ModelKind, settings: TrainingSettings) -> Self:
        names = [*training.features, *training.acuities]
        if settings.paper_state:
            # A predictor keeps the scores that cannot be worked out from the rest of its prediction.
            is_computable = set(SCORE_INPUTS) <= set(names)
            left_out = training.acuities if model != "predictor" else SCORES if is_computable else ()
            names = [name for name in names if name not in (*BEYOND_PAPER, *left_out)] or names
        if not names:
            raise WardroundError(f"{training.name} has no column of numbers to use as the state. Add at least one.")
        if model == "medt" and not training.acuities:
            missing = ", ".join(name for name in SCORE_INPUTS if name not in training.features)
            raise WardroundError(
                f"{training.name} gives medt no goals. Add acuity_* columns, or what SAPS II lacks ({missing}), "
                "or train dt instead."
            )
        return cls(
            state=tuple(Column.fit(training, name) for name in names),
            organs=tuple(Organ.fit(training, name) for name in training.acuities if model in STEERABLE),
            treatments=_treatments(training, settings),
            returns=Returns.fit(training, settings.return_quantile, settings.context)
            if model in (*STEERABLE, "dt")
            else None,
        )

    @property
    def state_names(self) -> list[str]:
        return [column.name for column in self.state]

    @property
    def acuity_names(self) -> list[str]:
        return [organ.column.name for organ in self.organs]

    @property
    def state_width(self) -> int:
        return len(self.state) + sum(column.is_ever_unknown for column in self.state)

    def medians(self) -> Floats:
        return scale(self.state, np.array([[column.median for column in self.state]]))

    def state_inputs(self, values: Floats, donors: Floats | None) -> Floats:
        """Scaled and filled values, then a flag for each that is unknown."""
        scaled = scale(self.state, values)
        is_unknown = np.isnan(scaled[:, [column.is_ever_unknown for column in self.state]])
        return np.hstack([impute(scaled, self.medians(), donors), is_unknown])

    def scaled_scores(self, scores: Floats) -> Floats:
        return scale([organ.column for organ in self.organs], scores)


def _treatments(training: Trajectories, settings: TrainingSettings) -> Doses | Numbered:
    if "action" not in training.rows:
        return Doses.fit(training, settings.fluid_edges, settings.vasopressor_edges)
    if settings.fluid_edges or settings.vasopressor_edges:
        raise WardroundError(f"{training.name} has actions, not doses, so dose edges do not apply. Leave them out.")
    seen = int(training.rows["action"].max()) + 1
    if settings.actions and settings.actions < seen:
        raise WardroundError(f"{training.name} has action {seen - 1}. Set 'actions' to {seen} or more.")
    return Numbered(count=settings.actions or seen)


def tensors(device: torch.device, arrays: Sequence[Floats | Indices]) -> list[Tensor]:
    """Floats as float32, integers as they are."""
    return [torch.tensor(each.astype("f4" if each.dtype.kind == "f" else "i8"), device=device) for each in arrays]
