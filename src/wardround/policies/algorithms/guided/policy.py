"""The guided policy: MeDT's logits, plus a multiple of each action's advantage as a critic estimates it."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from wardround.arrays import Floats, Indices
from wardround.learning.batching import Windows
from wardround.learning.checkpoints import Checkpoint
from wardround.learning.rows import Rows, RowSchedule
from wardround.learning.training import seeded
from wardround.learning.transformer import Cache
from wardround.policies.algorithms.guided.critic import FULL_STRENGTH, Critic
from wardround.policies.algorithms.guided.fitted_q_iteration import Transitions, fit_critic
from wardround.policies.algorithms.medt import MeDTSettings, SequencePolicy
from wardround.policies.encoding import Encoding, Steps, tensors
from wardround.policies.model import Fit, TrainingData
from wardround.policies.network import Network
from wardround.policies.policy import Overruled, softmax
from wardround.policies.transformer import TRANSFORMER_PRESETS, Fused
from wardround.trajectories.goals import Goals
from wardround.trajectories.returns import returns_to_go, rewards_by_row
from wardround.trajectories.table import Trajectories

_GOAL_WEIGHT = 1 / 30
_MOST_STEERING = 2.5  # in logits, so that no goal outweighs a clear harm
_LOWEST_LOGIT = -50.0  # so that no action's probability rounds to zero
_GUIDANCES = (0, 0.25, 0.5, 0.75, 1)


class GuidedSettings(MeDTSettings):
    guidance: float = Field(default=1, ge=0, le=1)
    """How much guided's critic counts. At 0 the policy is MeDT alone, close to the clinicians."""
    critic_support: float = Field(default=0.25, gt=0, le=1)
    """guided penalises actions whose propensity is under this share of the highest."""
    critic_features: int = Field(default=1536, ge=2, le=4096)
    """How many random features the critic has for telling similar patients apart."""


# It is asked no goal unless the user sets one, so it must often learn without. The paper has no such model.
_DEFAULT: dict[str, Any] = {
    "layers": 2,
    "width": 64,
    "epochs": 30,
    "max_updates": 3000,
    "patience": 4,
    "learning_rate": 2e-3,
    "hide_goals": 0.4,
    "goal_rule": "none",
    "discount": 0.97,
}
_PRESETS = {
    "quick": _DEFAULT | TRANSFORMER_PRESETS["quick"] | {"critic_features": 256},
    "default": _DEFAULT,
    "paper": _DEFAULT | {"paper_state": True},
}


class GuidedNetwork(Network):
    def __init__(self, encoding: Encoding, settings: GuidedSettings) -> None:
        super().__init__()
        self.medt = Fused(encoding, settings, predicts_state=False)
        self.outputs, self.context = self.medt.outputs, self.medt.context
        self.critic = Critic(encoding.state_width, self.outputs, settings.critic_features, settings.critic_support)
        # Exponential, because the first few units of strength move the policy most.
        self._strength = (FULL_STRENGTH + 1) ** settings.guidance - 1
        self.temperature = 1 + self._strength * _GOAL_WEIGHT

    def forward(
        self,
        steps: Steps,
        windows: Windows,
        cache: Cache | None = None,
        maps: list[Tensor] | None = None,
        skip: int = 0,
    ) -> Tensor:
        """What the goals change in MeDT's logits grows with the strength, or they would count for nothing."""
        hidden = self.medt.read(steps, windows, cache, maps, skip)
        logits = self.medt.answer(hidden, steps)
        if not self._strength:
            return logits
        unsteered = self.medt.answer(hidden, replace(steps, goal=torch.full_like(steps.goal, torch.nan)))
        steering = (logits.log_softmax(dim=1) - unsteered.log_softmax(dim=1)).clamp(-_MOST_STEERING, _MOST_STEERING)
        shift: Tensor = self._strength * (self.critic(steps.state) + _GOAL_WEIGHT * steering)
        return logits + (shift - shift.detach().amax(dim=1, keepdim=True)).clamp(min=_LOWEST_LOGIT).float()


class Guided(SequencePolicy):
    name, label = "guided", "Steerable, with a critic (guided)"
    Settings, presets = GuidedSettings, _PRESETS
    reads_return = reads_goals = True
    settings: GuidedSettings
    network: GuidedNetwork

    def build_network(self) -> GuidedNetwork:
        return GuidedNetwork(self.encoding, self.settings)

    def fit(self, data: TrainingData, checkpoint: Checkpoint) -> Fit:
        remark = self._fit_critic(data)
        return Fit(self.imitate(self.network.medt, data, checkpoint), remark)

    def _fit_critic(self, data: TrainingData) -> str:
        steps, earned, returns = self.steps(data.table), rewards_by_row(data.table), returns_to_go(data.table)
        mean, unit = returns[data.train.first].mean(), np.ptp(returns[data.train.rows]) or 1

        def transitions(stays: Windows) -> Transitions:
            reward = (earned[stays.rows] - mean * stays.is_last) / unit
            discount, taken = np.where(stays.is_last, 0.0, self.settings.discount), steps.take(stays.rows)
            return Transitions(
                Windows.end_to_end(stays.length), taken.state, taken.action, *tensors(self.device, [reward, discount])
            )

        limits = (returns[data.train.rows].min() - mean) / unit, (returns[data.train.rows].max() - mean) / unit
        critic, rows = self.network.critic.float(), Rows(data.train.rows, data.validation.rows)
        how = RowSchedule.until_no_better(len(data.train), self.settings.seed)
        critic.behaviour_policy.fit(steps.state, steps.action, rows, how, "Fitting the behaviour policy")
        check = fit_critic(critic, transitions(data.train), transitions(data.validation), limits)
        critic.double()
        remark = f"There, its critic's advantages agree with what followed by {check.found:+.1f} standard errors"
        if check.weight < 1:
            return f"{remark}, so it is trusted {check.weight:.0%}, and the clinicians' usual choices count for more."
        return f"{remark}."

    def with_guidance(self, guidance: float) -> Self:
        """The same policy at another guidance: from 0, which is MeDT alone, to 1. Nothing is trained again."""
        settings = type(self.settings).gather({"guidance": guidance}, defaults=self.settings.model_dump())
        with seeded(0, self.device):
            other = type(self)(self.card.model_copy(update={"settings": settings}), self.donors, self.device)
        other.load_arrays(self.arrays())
        other.roster, other.warnings = self.roster, self.warnings
        return other

    def variants(self) -> dict[float, Self]:
        return {guidance: self.with_guidance(guidance) for guidance in _GUIDANCES}

    def more_columns(self, goals: Goals, trajectories: Trajectories) -> dict[str, Indices]:
        return {"unguided_action": self._unguided.probabilities_of(goals, trajectories).argmax(axis=1)}

    @torch.no_grad()
    def propensities(self, trajectories: Trajectories) -> Floats:
        return softmax(self.network.critic.behaviour_policy(self.steps(trajectories).state.double()))

    @torch.no_grad()
    def overruled(self, stay: Trajectories, goals: Goals, action: int) -> Overruled | None:
        if (alone := int(self._unguided.probabilities_of(goals, stay)[-1].argmax())) == action:
            return None
        critic = self.network.critic
        penalty = critic.support_penalty(critic.behaviour_policy(self.steps(stay).state[-1:].double()))
        return Overruled(alone, is_rare=bool(penalty[0, alone] < 0))

    @cached_property
    def _unguided(self) -> Self:
        return self.with_guidance(0)
