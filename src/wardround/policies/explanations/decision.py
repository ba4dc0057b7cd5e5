"""One decision of a policy, and how it changes when inputs are taken away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wardround.arrays import Floats
from wardround.learning.batching import Windows
from wardround.policies.encoding import Steps
from wardround.policies.policy import Policy, softmax
from wardround.trajectories.goals import Goals
from wardround.trajectories.table import Trajectories


@dataclass(frozen=True)
class Input:
    """`outcome`, `goal_<organ>`, `state` or `dose`, at a place in the window."""

    name: str
    place: int


@dataclass(frozen=True)
class Variable:
    """A variable of the state, throughout the window."""

    name: str


class Decision:
    """The decision at the last row of one stay."""

    def __init__(self, policy: Policy, stay: Trajectories, goals: Goals) -> None:
        self.policy = policy
        rows = policy.window_ending_at(stay.stays.ends, stay.stays.positions).rows
        self.window, self.length = stay.take(rows), len(rows)
        self.goals = policy.goals_of_rows(stay, goals)[-1]
        self.steps = policy.steps(stay).take(rows)
        self.steps.goal[-1] = policy.scaled_goals(self.goals[None])[0]
        logits = self._logits([[]])[0]
        self.probabilities, self.tempered = softmax(logits), softmax(logits / policy.network.temperature)
        self.action = int(self.probabilities.argmax())

    def inputs(self) -> list[Input]:
        """Everything that the network sees when it decides."""
        encoding, last = self.policy.encoding, self.length - 1
        conditions = ["outcome", *(f"goal_{organ.name}" for organ in encoding.organs)] if encoding.returns else []
        return [
            Input(name, place)
            for place in range(self.length)
            for name in (*conditions, "state", "dose")
            if (
                place < last
                if name == "dose"
                else name == "state" or place == last or self.policy.network.remembers_goals
            )
        ]

    def without(self, removals: Sequence[Sequence[Input | Variable]]) -> Floats:
        """The probabilities after each removal, tempered by the network's `temperature`."""
        return softmax(self._logits(removals) / self.policy.network.temperature)

    @torch.no_grad()
    def _logits(self, removals: Sequence[Sequence[Input | Variable]]) -> Tensor:
        """State that is removed becomes the training median, and the rest unknown."""
        whole = Windows(np.zeros(len(removals), np.intp), np.full(len(removals), self.length))
        copies = self.steps.take(whole.rows)
        for number, removed in enumerate(removals):
            copy = copies.map(lambda part, number=number: part[number * self.length : (number + 1) * self.length])
            for each in removed:
                self._remove(copy, each)
        everyone = Windows(np.arange(len(removals)) * self.length, whole.length)
        answers = [
            self.policy.network(copies.take(batch.rows), batch)[batch.ends]
            for batch in self.policy.scoring_batches(everyone)
        ]
        return torch.cat(answers)

    def shift(self, probabilities: Floats) -> Floats:
        """The share of probability that moved to other actions, from 0 to 1."""
        moved: Floats = np.abs(probabilities - self.tempered).sum(axis=-1) / 2
        return moved

    def _remove(self, steps: Steps, removed: Input | Variable) -> None:
        encoding = self.policy.encoding
        medians = torch.as_tensor(encoding.medians()[0], device=steps.state.device)
        if isinstance(removed, Variable):
            column = encoding.state_names.index(removed.name)
            steps.state[:, column] = medians[column]
        elif removed.name == "state":
            steps.state[removed.place, : len(medians)] = medians
        elif removed.name == "dose":
            steps.action[removed.place] = steps.previous_action[removed.place + 1] = encoding.action_space.count
        elif removed.name == "outcome":
            steps.outcome[removed.place] = torch.nan
        else:
            organ = encoding.acuity_names.index(removed.name.replace("goal_", "acuity_", 1))
            steps.goal[removed.place, organ] = torch.nan
