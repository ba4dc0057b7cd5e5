"""A network together with everything that it needs to read a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from wardround.arrays import Floats, Indices
from wardround.files.errors import recall, warn
from wardround.files.findings import act_on
from wardround.files.frames import TableLike
from wardround.files.tables import Table
from wardround.learning.batching import Windows
from wardround.learning.roster import Roster
from wardround.learning.training import Loss
from wardround.sepsis.networks.action_values import ActionValues
from wardround.sepsis.networks.encoding import Encoding, Steps, tensors
from wardround.sepsis.networks.guided import Guided
from wardround.sepsis.networks.layouts import LAYOUTS
from wardround.sepsis.networks.network import Network
from wardround.sepsis.networks.settings import Q_LEARNERS, ModelKind, TrainingSettings
from wardround.sepsis.trajectories.checks import unit_findings
from wardround.sepsis.trajectories.reading import read_for_model
from wardround.sepsis.trajectories.scaling import scale
from wardround.sepsis.trajectories.shift import compare_with_training
from wardround.sepsis.trajectories.table import Trajectories

_TOKENS_PER_BATCH, _SAME_STEP = 8192, 0.2


class Split(BaseModel, frozen=True):
    seed: int | None
    """None where the table's own column decided."""
    training_people: str
    """A checksum of their ids."""


class Card(BaseModel, frozen=True):
    """What a model folder says about its model."""

    model: ModelKind
    settings: TrainingSettings
    split: Split
    cohort: dict[str, Any]
    """If it learnt from a cohort: its database, outcome, window and step length, and whether it is synthetic."""
    holds_patient_rows: bool
    encoding: Encoding

    def check(self, table: Trajectories) -> None:
        """Warn where the table is unlike the one that it learnt from."""
        ours, theirs = self.cohort.get("step_hours"), table.step_hours
        if ours and theirs and abs(theirs / ours - 1) > _SAME_STEP:
            warn(f"The model learnt steps of {ours:g} hours, but {table.name} has steps of {theirs:g}.")
        columns = {
            each.name: each for each in (*self.encoding.state, *(organ.column for organ in self.encoding.organs))
        }
        compare_with_training(table, [each for each in columns.values() if each.name in table.rows])
        count = self.encoding.treatments.count
        if "action" in table.rows and (unseen := (table.rows["action"] >= count).sum()):
            warn(f"{table.name}: {unseen:,} rows have an action beyond the model's {count}. It reads those as unknown.")


def _network(card: Card) -> Network:
    if card.model in Q_LEARNERS:
        return ActionValues(card.encoding, card.settings, stays_in_support=card.model == "bcq")
    if card.model == "guided":
        return Guided(card.encoding, card.settings)
    return LAYOUTS[card.settings.layout](card.encoding, card.settings, card.model == "predictor")


class Model:
    def __init__(self, card: Card, donors: Floats | None, device: torch.device) -> None:
        self.card, self.encoding, self.donors, self.device = card, card.encoding, donors, device
        self.network = _network(card).to(device).eval()
        self.roster: Roster | None = None
        self.warnings: tuple[str, ...] = ()
        """Those of its training."""

    @property
    def learner(self) -> nn.Module:
        """The part of the network that learns the lessons."""
        return self.network

    def lessons(self, trajectories: Trajectories) -> tuple[Windows, Loss[Windows]]:
        """The rows to learn from, stay by stay, and the loss on a batch of them."""
        raise NotImplementedError

    def begin_epoch(self) -> None:
        """Called before each pass over the lessons."""

    def prepare(self, trajectories: Trajectories, taught: Windows, checked: Windows) -> str:
        """Fit whatever the lessons do not, and say how that went."""
        return ""

    def baseline(self, training: Trajectories, scored: Trajectories) -> tuple[str, float] | None:
        """A plain rule and its loss, where the loss says how good a model is."""
        return None

    @property
    def columns(self) -> list[str]:
        """The table columns that it reads, treatments aside."""
        return list(dict.fromkeys([*self.encoding.state_names, *self.encoding.acuity_names]))

    def read(self, table: TableLike | Table, also: list[str] | None = None) -> Trajectories:
        """A user's table, with all that the user should know of it and of this model."""
        self.check(trajectories := self.read_unchecked(table, also))
        recall(self.card.model, self.warnings)
        return trajectories

    def check(self, table: Trajectories) -> None:
        act_on(table.name, unit_findings(table))
        self.card.check(table)

    def read_unchecked(self, table: TableLike | Table, also: list[str] | None = None) -> Trajectories:
        columns = list(dict.fromkeys([*self.columns, *(also or [])]))
        return read_for_model(table, columns, self.encoding.treatments.columns)

    def roster_of(self, table: Trajectories) -> Roster:
        """The table's stays, as this model knows a stay: by the first row of its own inputs."""
        first = table.take(table.stays.first)
        state = first.values(self.encoding.state_names)
        # As float32, which a table keeps however it is saved.
        contents = (row.tobytes() for row in np.nan_to_num(state.astype("<f4") + 0, nan=np.inf))
        summary = np.nan_to_num(scale(self.encoding.state, state))
        return Roster.of(first.rows["patient_id"], first.rows["stay_id"], contents, summary.sum(axis=1))

    def steps(self, trajectories: Trajectories) -> Steps:
        """Each row as logged, with the next row's scores as its goal and the best outcome asked for."""
        actions = self.encoding.treatments.actions(trajectories)
        positions = trajectories.stays.positions
        previous = np.where(positions > 0, np.roll(actions, 1), self.encoding.treatments.count)
        scores = trajectories.values(self.encoding.acuity_names)
        state = trajectories.values(self.encoding.state_names)
        return self.encode(state, previous, actions, scores, trajectories.following(scores), positions)

    def encode(
        self,
        state: Floats,
        previous: Indices,
        actions: Indices,
        scores: Floats,
        goals: Floats,
        positions: Indices,
    ) -> Steps:
        encoding = self.encoding
        outcome = encoding.returns.scaled_ask(positions) if encoding.returns else np.full(len(state), np.nan)
        inputs = encoding.state_inputs(state, self.donors)
        scaled = encoding.scaled_scores(scores), encoding.scaled_scores(goals)
        return Steps(*tensors(self.device, [inputs, previous, actions, *scaled, outcome[:, None]]))

    def scoring_batches(self, windows: Windows) -> Iterator[Windows]:
        return windows.in_order(_TOKENS_PER_BATCH // len(self.network.tokens))

    def window_ending_at(self, rows: Indices, positions: Indices) -> Windows:
        length = np.minimum(positions[rows] + 1, self.network.context)
        return Windows(rows + 1 - length, length)

    @torch.no_grad()
    def answers(self, steps: Steps, stays: Windows, goals: Tensor | None = None) -> Tensor:
        """Every row's answer, from that row and those before it. `goals` replace the logged ones where asked."""
        asked = steps if goals is None else replace(steps, goal=goals)
        answers = torch.empty(len(steps.state), self.network.outputs, device=self.device)
        # Where past goals are seen, a row is asked its goal only as the last of its own window.
        shared = 0 if self.network.remembers_goals and steps.goal.shape[1] else self.network.context
        if shared:
            for batch in self.scoring_batches(Windows(stays.first, np.minimum(stays.length, shared))):
                answers[batch.rows] = self.network(asked.take(batch.rows), batch)
        for batch in self.scoring_batches(
            self.window_ending_at(stays.rows[stays.positions >= shared], stays.positions)
        ):
            last = batch.rows[batch.ends]
            taken = steps.take(batch.rows)
            taken.goal[batch.ends] = asked.goal[last]
            answers[last] = self.network(taken, batch)[batch.ends]
        return answers
