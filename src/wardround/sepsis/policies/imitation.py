"""MeDT, the decision transformer and behaviour cloning: one policy, conditioned on more or less."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.learning.batching import Windows
from wardround.learning.training import Loss
from wardround.sepsis.networks.encoding import Steps, tensors
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.trajectories.returns import decisions, returns_to_go
from wardround.sepsis.trajectories.table import Trajectories


class Imitator(Policy):
    def lessons(self, trajectories: Trajectories) -> tuple[Windows, Loss[Windows]]:
        """The rows with an action to learn, and the cross-entropy on a batch of them. Goals are hindsight."""
        steps, unknown = self.steps(trajectories), self.encoding.treatments.count
        if self.encoding.returns:
            outcome = self.encoding.returns.scale(returns_to_go(trajectories))
            steps = replace(steps, outcome=tensors(self.device, [outcome[:, None]])[0])

        def loss(batch: Windows) -> tuple[Tensor, Tensor]:
            taken = steps.take(batch.rows)
            logits = self.learner(self._partly_hidden(taken) if self.learner.training else taken, batch)
            total = functional.cross_entropy(logits, taken.action, ignore_index=unknown, reduction="sum")
            return total, (taken.action != unknown).sum()

        return decisions(trajectories), loss

    def baseline(self, training: Trajectories, scored: Trajectories) -> tuple[str, float]:
        count = self.encoding.treatments.count
        seen = np.bincount(self.encoding.treatments.actions(training), minlength=count + 1)[:count] + 1
        actions = self.encoding.treatments.actions(scored)
        return "how common each action is", float(-np.log(seen / seen.sum())[actions[actions < count]].mean())

    def _partly_hidden(self, steps: Steps) -> Steps:
        def hidden(like: Tensor) -> Tensor:
            return torch.rand_like(like) < self.card.settings.hide_goals

        goal = steps.goal.masked_fill(hidden(steps.goal) | hidden(steps.outcome), torch.nan)
        return replace(steps, goal=goal, outcome=steps.outcome.masked_fill(hidden(steps.outcome), torch.nan))
