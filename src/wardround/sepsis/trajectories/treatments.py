"""Treatments as actions: doses in 5 x 5 bins, or any numbered set."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BaseModel

from wardround.arrays import Floats, Indices
from wardround.sepsis.trajectories.table import DOSES, Trajectories

LEVELS = 5


def _rising(edges: tuple[float, float, float]) -> tuple[float, float, float]:
    if not 0 < edges[0] < edges[1] < edges[2]:
        raise ValueError("give three rising doses above zero")
    return edges


Edges = Annotated[tuple[float, float, float], AfterValidator(_rising)]


class DoseLevels(BaseModel, frozen=True):
    """Level 0 is no dose. A dose equal to an edge is in the level above it."""

    unit: str
    edges: Edges
    typical: tuple[float, ...]
    """Each level's median dose in training."""

    @classmethod
    def fit(cls, doses: Floats, unit: str, edges: Edges | None, if_never_given: Edges) -> Self:
        given = doses[doses > 0]
        edges = edges or (_quartiles(given) if len(given) else if_never_given)
        levels = np.digitize(given, edges)
        typical = [
            _rounded(np.median(given[levels == level])) if level in levels else if_empty
            for level, if_empty in enumerate([edges[0] / 2, *edges])
        ]
        # Rounding must not carry a typical dose into the next level.
        typical = [
            dose if dose < upper else upper * 0.999 for dose, upper in zip(typical, [*edges, np.inf], strict=True)
        ]
        return cls(unit=unit, edges=edges, typical=(0.0, *np.maximum(typical, [0, *edges])))

    def level(self, doses: Floats) -> Indices:
        return np.where(doses > 0, np.digitize(doses, self.edges) + 1, 0)

    def words(self) -> list[str]:
        low, middle, high = (f"{edge:,g}" for edge in self.edges)
        ranges = [f"under {low}", f"{low} to {middle}", f"{middle} to {high}"]
        return ["none", *(f"{each} {self.unit}" for each in ranges), f"{high} {self.unit} or more"]


def _rounded(dose: float) -> float:
    return float(f"{dose:.3g}")


def _quartiles(doses: Floats) -> Edges:
    """Where many doses are equal, an edge moves up to the next dose, so that no level is wasted."""
    distinct = np.unique([_rounded(dose) for dose in np.unique(doses)])
    edges = [distinct[0]]
    for quartile in np.quantile(doses, (0.25, 0.5, 0.75)):
        higher = distinct[distinct > edges[-1]]
        edges.append(max(_rounded(quartile), higher[0] if len(higher) else 2 * edges[-1]))
    return edges[1], edges[2], edges[3]


class Doses(BaseModel, frozen=True):
    """action = 5 x fluid level + vasopressor level."""

    columns: ClassVar[Sequence[str]] = DOSES
    count: ClassVar[int] = LEVELS * LEVELS
    fluid: DoseLevels
    vasopressor: DoseLevels

    @classmethod
    def fit(cls, training: Trajectories, fluid_edges: Edges | None, vasopressor_edges: Edges | None) -> Self:
        fluid, vasopressor = training.values(DOSES).T
        return cls(
            fluid=DoseLevels.fit(fluid, "mL", fluid_edges, (500, 1000, 2000)),
            vasopressor=DoseLevels.fit(vasopressor, "mcg/kg/min", vasopressor_edges, (0.08, 0.2, 0.45)),
        )

    def actions(self, trajectories: Trajectories) -> Indices:
        return self.actions_in(trajectories.rows)

    def actions_in(self, rows: pd.DataFrame) -> Indices:
        """`count` stands for unknown."""
        fluid, vasopressor = rows[list(DOSES)].to_numpy(dtype=float).T
        actions = LEVELS * self.fluid.level(fluid) + self.vasopressor.level(vasopressor)
        return np.where(np.isnan(fluid + vasopressor), self.count, actions)

    def describe(self, actions: Indices) -> pd.DataFrame:
        fluid, vasopressor = np.divmod(actions, LEVELS)
        columns = {
            "action": actions,
            "fluid": np.take(self.fluid.words(), fluid),
            "vasopressor": np.take(self.vasopressor.words(), vasopressor),
            "typical_fluid_ml": np.take(self.fluid.typical, fluid),
            "typical_vasopressor": np.take(self.vasopressor.typical, vasopressor),
        }
        return pd.DataFrame(columns)

    def words(self, action: int) -> str:
        fluid, vasopressor = divmod(action, LEVELS)
        return f"fluid {self.fluid.words()[fluid]}; vasopressor {self.vasopressor.words()[vasopressor]}"

    def given(self, actions: Indices) -> Floats:
        """What each action puts in `columns`."""
        fluid, vasopressor = np.divmod(actions, LEVELS)
        return np.stack([np.take(self.fluid.typical, fluid), np.take(self.vasopressor.typical, vasopressor)], axis=-1)


class Numbered(BaseModel, frozen=True):
    columns: ClassVar[Sequence[str]] = ("action",)
    count: int

    def actions(self, trajectories: Trajectories) -> Indices:
        return self.actions_in(trajectories.rows)

    def actions_in(self, rows: pd.DataFrame) -> Indices:
        """`count` stands for unknown, and for any action beyond those of training."""
        actions: Indices = np.fmin(rows["action"].to_numpy(dtype=float), self.count).astype(np.intp)
        return actions

    def describe(self, actions: Indices) -> pd.DataFrame:
        return pd.DataFrame({"action": actions})

    def words(self, action: int) -> str:
        return f"action {action}"

    def given(self, actions: Indices) -> Floats:
        return actions[..., None].astype(float)
