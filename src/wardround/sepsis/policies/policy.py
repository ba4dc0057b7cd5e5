"""What every trained policy can do: a chance for each action, from the past and from goals that read only the past."""

from collections.abc import Callable, Mapping

import pandas as pd
from torch import Tensor

from wardround.arrays import Floats
from wardround.files.errors import WardroundError, require_one_of
from wardround.files.frames import TableLike
from wardround.sepsis.networks.encoding import tensors
from wardround.sepsis.networks.model import Model
from wardround.sepsis.trajectories.goals import GOAL_RULES, Goals
from wardround.sepsis.trajectories.table import Trajectories

Chances = Callable[[pd.DataFrame], Floats]
"""Any policy: a trajectory table in, each row's chance of each action out."""


class Policy(Model):
    def probabilities(
        self, table: TableLike, *, goals: Mapping[str, float] | None = None, goal_rule: str | None = None
    ) -> Floats:
        """The chance of each action, with a row for each row of the trajectory table, in its order.

        `goals` fix the next score of some organs, as in {"cardiovascular": 0}. The others follow `goal_rule`,
        or the rule that the model was saved with.
        """
        wishes, trajectories = self.goals(goals, goal_rule), self.read(table)
        return self.chances_under(wishes, trajectories)[trajectories.source_order()]

    def probabilities_under(self, goals: Goals, table: TableLike) -> Floats:
        """For a table that is checked already, or simulated."""
        trajectories = self.read_unchecked(table)
        return self.chances_under(goals, trajectories)[trajectories.source_order()]

    def chances_under(self, goals: Goals, trajectories: Trajectories) -> Floats:
        """As `probabilities`, in the order of `trajectories`."""
        asked = self.scaled_goals(self.goals_of_rows(trajectories, goals))
        return softmax(self.answers(self.steps(trajectories), trajectories.stays, asked))

    def goals(self, fixed: Mapping[str, float] | None = None, rule: str | None = None) -> Goals:
        if (fixed or rule) and not self.encoding.organs:
            raise WardroundError(
                f"A {self.card.model} model takes no goals. Train medt or guided on a table with acuity scores."
            )
        settings = self.card.settings
        chosen = require_one_of("goal rule", rule or settings.goal_rule, GOAL_RULES)
        return Goals(self.encoding.organs, chosen, settings.ramp_slope, fixed or {})

    def goals_of_rows(self, trajectories: Trajectories, goals: Goals) -> Floats:
        scores, stays = trajectories.values(self.encoding.acuity_names), trajectories.stays
        return goals(scores, scores[stays.rows - stays.positions], stays.positions)

    def scaled_goals(self, goals: Floats) -> Tensor:
        return tensors(self.device, [self.encoding.scaled_scores(goals)])[0]


def softmax(logits: Tensor) -> Floats:
    return logits.detach().cpu().double().softmax(dim=-1).numpy()
