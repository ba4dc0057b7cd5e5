"""NFQI, double DQN, discrete BCQ and discrete CQL. Each freezes its targets for one pass over the data.

nfqi  The next state is worth its highest frozen value.
ddqn  The current values choose the next action, and the frozen ones price it.
bcq   As ddqn, among the actions that the clinicians often take.
cql   As ddqn, and the values of actions that the clinicians did not take are pushed down.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.learning.batching import Windows
from wardround.learning.training import Loss
from wardround.sepsis.networks.action_values import ActionValues
from wardround.sepsis.networks.encoding import tensors
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.trajectories.returns import decisions, returns_to_go, rewards
from wardround.sepsis.trajectories.table import Trajectories


class QLearner(Policy):
    network: ActionValues

    def lessons(self, trajectories: Trajectories) -> tuple[Windows, Loss[Windows]]:
        kind, settings, network = self.card.model, self.card.settings, self.network
        steps, stays = self.steps(trajectories), decisions(trajectories)
        returns, earned = returns_to_go(trajectories), np.zeros(len(trajectories.rows))
        earned[stays.rows] = rewards(trajectories, death=-1)
        # In units of the largest return, so that one learning rate and one penalty suit any rewards.
        unit = np.abs(returns).max() or 1
        discounts = np.full(len(earned), settings.discount)
        discounts[stays.rows[stays.ends]] = 0
        reward, discount = tensors(self.device, [earned / unit, discounts])
        self._next_state = steps.state.roll(-1, dims=0)

        def loss(batch: Windows) -> tuple[Tensor, Tensor]:
            rows = torch.as_tensor(batch.rows, device=self.device)
            state, action, frozen = steps.state[rows], steps.action[rows], self._frozen_values[rows]
            with torch.no_grad():
                current = frozen if kind == "nfqi" else network.values(self._next_state[rows])
                best = network.best(current, self._frozen_habits[rows])
                target = (reward[rows] + discount[rows] * _pick(frozen, best)).clamp(-1, 1)
            values = network.values(state).float()
            regression = functional.mse_loss if kind == "nfqi" else functional.huber_loss
            total = regression(_pick(values, action), target, reduction="sum")
            total = total + functional.cross_entropy(network.habits(state), action, reduction="sum")
            if kind == "cql":
                total = total + settings.cql_penalty * functional.cross_entropy(values, action, reduction="sum")
            return total, torch.tensor(len(rows))

        return stays, loss

    @torch.no_grad()
    def begin_epoch(self) -> None:
        self._frozen_values, self._frozen_habits = (
            torch.cat([part(rows) for rows in torch.split(self._next_state, 8192)])
            for part in (self.network.values, self.network.habits)
        )


def _pick(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(1, actions[:, None])[:, 0]
