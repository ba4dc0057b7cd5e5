"""Any policy in one form: a model's folder, a table of probabilities, or a user's own Python."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import util
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.files.errors import WardroundError
from wardround.files.frames import Frame
from wardround.sepsis.evaluation.probability_tables import ROUNDING, ProbabilityTable
from wardround.sepsis.models.storage import load
from wardround.sepsis.policies.policy import Chances, Policy
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.trajectories.goals import Goals

CLINICIANS, CONTROL = "clinicians", "control: "
PolicyLike = str | PathLike[str] | Frame | Policy | Predictor | Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Candidate:
    name: str
    probabilities: Chances
    model: Policy | None = None
    goals: Goals | None = None
    greedy: bool = False

    @classmethod
    def of_model(
        cls,
        name: str,
        model: Policy,
        goals: Mapping[str, float] | None = None,
        rule: str | None = None,
        *,
        greedy: bool = False,
    ) -> Self:
        wishes = model.goals(goals, rule) if model.encoding.organs else model.goals()
        return cls(name, partial(model.probabilities_under, wishes), model, wishes, greedy)

    def with_model(self, model: Policy) -> Self:
        """Another model, asked for the same goals."""
        assert self.goals is not None
        return replace(self, probabilities=partial(model.probabilities_under, self.goals), model=model)

    @property
    def is_table(self) -> bool:
        """A table has answers for the logged rows only, and NaN for those that it lacks."""
        return isinstance(self.probabilities, ProbabilityTable)

    def chances(self, table: pd.DataFrame) -> Floats:
        chances = self.probabilities(table)
        if not self.greedy:
            return chances
        return np.where(np.isnan(chances), np.nan, np.arange(chances.shape[1]) == chances.argmax(axis=1)[:, None])


def open_candidates(
    given: PolicyLike | Sequence[PolicyLike] | Mapping[str, PolicyLike],
    goals: Mapping[str, float] | None,
    rule: str | None,
    greedy: bool,
    device: str,
) -> tuple[list[Candidate], Predictor | None]:
    """The policies, and the state predictor if one is among them."""
    if isinstance(given, Mapping):
        named = [(str(name), each) for name, each in given.items()]
    else:
        several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
        named = [(_name(each), each) for each in several]
    candidates: dict[str, Candidate] = {}
    predictors = []
    for name, each in named:
        opened = _open(name, each, device)
        if isinstance(opened, Predictor):
            predictors.append(opened)
        elif name in (CLINICIANS, *candidates) or name.startswith(CONTROL):
            raise WardroundError(f"The name '{name}' is taken. Give each policy a name of its own.")
        elif isinstance(opened, Policy):
            candidates[name] = Candidate.of_model(name, opened, goals, rule, greedy=greedy)
        else:
            candidates[name] = Candidate(name, opened, greedy=greedy)
    if not candidates or len(predictors) > 1:
        raise WardroundError("Give at least one policy, and at most one state predictor.")
    if (goals or rule) and not any(each.model and each.model.encoding.organs for each in candidates.values()):
        raise WardroundError("Only a medt or guided model takes goals. Give one, or leave the goals out.")
    return list(candidates.values()), predictors[0] if predictors else None


def _name(given: PolicyLike) -> str:
    if isinstance(given, str | PathLike):
        path = Path(given)
        return path.stem if path.is_file() else path.name or path.resolve().name
    if isinstance(given, Policy | Predictor):
        return given.card.model
    return "table" if isinstance(given, Frame) else getattr(given, "__name__", type(given).__name__)


def _open(name: str, given: PolicyLike, device: str) -> Policy | Predictor | Chances:
    if isinstance(given, Policy | Predictor):
        return given
    if isinstance(given, Frame):
        return ProbabilityTable(given)
    if not isinstance(given, str | PathLike):
        return _own_code(f"The policy '{name}'", given)
    path = Path(given)
    if not path.is_file():
        return load(path, device)
    return _own_code(str(path), _imported(path)) if path.suffix == ".py" else ProbabilityTable(path)


def _imported(path: Path) -> object:
    spec = util.spec_from_file_location(f"wardround_policy_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    with _blaming(str(path)):
        spec.loader.exec_module(module)
    return module


def _own_code(place: str, code: object) -> Chances:
    function = getattr(code, "probabilities", code)
    if not callable(function):
        raise WardroundError(f"{place} needs a function probabilities(table), which gives each row's chances.")

    def checked(table: pd.DataFrame) -> Floats:
        with _blaming(place):
            chances = np.asarray(function(table.copy()), dtype=float)
        if chances.ndim != 2 or len(chances) != len(table):
            raise WardroundError(
                f"{place} gave an array of shape {chances.shape} for {len(table):,} rows. "
                "Give a row for each row, and a column for each action."
            )
        if (wrong := (chances < 0).any(axis=1) | ~(np.abs(chances.sum(axis=1) - 1) <= ROUNDING)).any():
            stay, step = (table[name].iloc[wrong.argmax()] for name in ("stay_id", "step"))
            raise WardroundError(
                f"{place} gave no probabilities for stay {stay}, step {step}. They must be 0 or more, and sum to 1."
            )
        normalised: Floats = chances / chances.sum(axis=1, keepdims=True)
        return normalised

    return checked


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}," for frame in frames if Path(frame.filename) == Path(place).absolute()]
        raise WardroundError(f"{place}{''.join(lines[-1:])} failed with {type(error).__name__}: {error}") from error
