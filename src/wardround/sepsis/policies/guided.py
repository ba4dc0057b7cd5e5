"""The guided policy: MeDT, trained as ever, and a critic that is fitted to pull it."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import nn

from wardround.arrays import Flags
from wardround.learning.batching import Windows
from wardround.learning.training import seeded
from wardround.sepsis.networks.encoding import tensors
from wardround.sepsis.networks.guided import Guided
from wardround.sepsis.networks.settings import TrainingSettings
from wardround.sepsis.policies.critic_fitting import Decisions, fit_critic
from wardround.sepsis.policies.habits import fit_habits
from wardround.sepsis.policies.imitation import Imitator
from wardround.sepsis.trajectories.goals import Goals
from wardround.sepsis.trajectories.returns import returns_to_go, rewards_by_row
from wardround.sepsis.trajectories.table import Trajectories


class GuidedPolicy(Imitator):
    network: Guided

    def with_guidance(self, guidance: float) -> Self:
        """The same policy, pulled less or more: from 0, which is MeDT alone, to 1. Nothing is trained again."""
        settings = TrainingSettings.gather({"guidance": guidance}, defaults=self.card.settings.model_dump())
        with seeded(0, self.device):
            other = type(self)(self.card.model_copy(update={"settings": settings}), self.donors, self.device)
        other.network.load_state_dict(self.network.state_dict())
        return other

    @cached_property
    def unguided(self) -> Self:
        return self.with_guidance(0)

    def overruled(self, stay: Trajectories, goals: Goals, action: int) -> int | None:
        """What MeDT alone prefers in the stay's last row, unless that is this policy's `action`."""
        alone = int(self.unguided.chances_under(goals, stay)[-1].argmax())
        return None if alone == action else alone

    @torch.no_grad()
    def too_rare(self, trajectories: Trajectories) -> Flags:
        """[rows, actions]: where the clinicians act so too seldom for the critic to judge it."""
        critic = self.network.critic
        return (critic.shortfall(critic.habits(self.steps(trajectories).state.double())) < 0).cpu().numpy()

    @property
    def learner(self) -> nn.Module:
        return self.network.medt

    def prepare(self, trajectories: Trajectories, taught: Windows, checked: Windows) -> str:
        settings, steps = self.card.settings, self.steps(trajectories)
        earned, returns = rewards_by_row(trajectories), returns_to_go(trajectories)
        mean, unit = returns[taught.first].mean(), np.ptp(returns[taught.rows]) or 1

        def of(some: Windows) -> Decisions:
            is_last = some.is_last
            reward, discount = (earned[some.rows] - mean * is_last) / unit, np.where(is_last, 0.0, settings.discount)
            taken = steps.take(some.rows)
            return Decisions(
                Windows.end_to_end(some.length), taken.state, taken.action, *tensors(self.device, [reward, discount])
            )

        limits = (returns[taught.rows].min() - mean) / unit, (returns[taught.rows].max() - mean) / unit
        critic = self.network.critic.float()
        fit_habits(critic.habits, steps, taught, checked, settings.seed)
        foresight = fit_critic(critic, of(taught), of(checked), limits)
        critic.double()
        remark = (
            f"There, the steps that its critic likes differ from the rest by {foresight.found:+.1f} standard errors"
        )
        if foresight.trust < 1:
            return (
                f"{remark}, so it is trusted {foresight.trust:.0%}, and the clinicians' usual choices count for more."
            )
        return f"{remark}."
