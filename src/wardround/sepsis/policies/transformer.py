"""MeDT, the decision transformer and behaviour cloning: one policy, conditioned on more or less."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.clinical.bands import Floats
from wardround.files.errors import WardroundError, require_one_of
from wardround.learning.batching import Windows
from wardround.learning.training import Loss
from wardround.sepsis.networks.encoding import Steps, tensors
from wardround.sepsis.networks.model import Model
from wardround.sepsis.trajectories.goals import GOAL_RULES, Goals
from wardround.sepsis.trajectories.returns import returns_to_go
from wardround.sepsis.trajectories.table import TableLike, Trajectories


class Policy(Model):
    def probabilities(
        self, table: TableLike, *, goals: Mapping[str, float] | None = None, goal_rule: str | None = None
    ) -> Floats:
        """The chance of each action, with a row for each row of the trajectory table, in its order.

        `goals` fix the next score of some organs, as in {"cardiovascular": 0}. The others follow `goal_rule`,
        or the rule that the model was saved with.
        """
        wishes = self.goals(goals, goal_rule)
        trajectories = self.read(table)
        chances = self.chances(trajectories, self.goals_of_rows(trajectories, wishes))
        return chances[trajectories.source_order()]

    def goals(self, fixed: Mapping[str, float] | None, rule: str | None) -> Goals:
        if (fixed or rule) and not self.encoding.organs:
            raise WardroundError(f"A {self.card.model} model takes no goals. Train medt to steer by organ.")
        settings = self.card.settings
        chosen = require_one_of("goal rule", rule or settings.goal_rule, GOAL_RULES)
        return Goals(self.encoding.organs, chosen, settings.ramp_slope, fixed or {})

    def goals_of_rows(self, trajectories: Trajectories, goals: Goals) -> Floats:
        scores, stays = trajectories.values(self.encoding.acuity_names), trajectories.stays
        return goals(scores, scores[stays.rows - stays.positions], stays.positions)

    def scaled_goals(self, goals: Floats) -> Tensor:
        return tensors(self.device, [self.encoding.scaled_scores(goals)])[0]

    def chances(self, trajectories: Trajectories, goals: Floats) -> Floats:
        """As `probabilities`, in the order of `trajectories`."""
        return softmax(self.answers(self.steps(trajectories), trajectories.stays, self.scaled_goals(goals)))

    def lessons(self, trajectories: Trajectories) -> tuple[Windows, Loss[Windows]]:
        """The rows with an action to learn, and the cross-entropy on a batch of them. Goals are hindsight."""
        steps, unknown = self.steps(trajectories), self.encoding.treatments.count
        if self.encoding.returns:
            outcome = self.encoding.returns.scale(returns_to_go(trajectories))
            steps = replace(steps, outcome=tensors(self.device, [outcome[:, None]])[0])

        def loss(batch: Windows) -> tuple[Tensor, Tensor]:
            taken = steps.take(batch.rows)
            logits = self.network(self._partly_hidden(taken) if self.network.training else taken, batch)
            total = functional.cross_entropy(logits, taken.action, ignore_index=unknown, reduction="sum")
            return total, (taken.action != unknown).sum()

        stays = trajectories.stays
        is_closed = self.encoding.treatments.actions(trajectories)[stays.ends] == unknown
        return Windows(stays.first, stays.length - is_closed), loss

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


def softmax(logits: Tensor) -> Floats:
    return logits.detach().cpu().double().softmax(dim=-1).numpy()
