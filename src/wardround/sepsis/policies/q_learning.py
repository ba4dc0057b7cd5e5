"""NFQI, double DQN, discrete BCQ and discrete CQL. Each freezes its targets for one pass over the data.

nfqi  The next state is worth its highest frozen value.
ddqn  The current values choose the next action, and the frozen ones price it.
bcq   As ddqn, among the actions that the clinicians often take.
cql   As ddqn, and the values of actions that the clinicians did not take are pushed down.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.learning.batching import Windows
from wardround.learning.training import Loss
from wardround.sepsis.networks.action_values import ActionValues
from wardround.sepsis.networks.encoding import tensors
from wardround.sepsis.policies.habits import fit_habits
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.trajectories.returns import decisions, returns_to_go, rewards_by_row
from wardround.sepsis.trajectories.table import Trajectories


class QLearner(Policy):
    network: ActionValues

    def lessons(self, trajectories: Trajectories) -> tuple[Windows, Loss[Windows]]:
        kind, settings, network = self.card.model, self.card.settings, self.network
        steps, stays = self.steps(trajectories), decisions(trajectories)
        returns, earned = returns_to_go(trajectories), rewards_by_row(trajectories)
        # In units of the largest return, so that one learning rate and one penalty suit any rewards.
        unit = np.abs(returns).max() or 1
        discounts = np.full(len(earned), settings.discount)
        discounts[stays.rows[stays.ends]] = 0
        self._reward, self._discount = tensors(self.device, [earned[:, None] / unit, discounts[:, None]])
        self._steps, self._next_state = steps, steps.state.roll(-1, dims=0)
        regression = functional.mse_loss if kind == "nfqi" else functional.huber_loss

        def loss(batch: Windows) -> tuple[Tensor, Tensor]:
            rows = torch.as_tensor(batch.rows, device=self.device)
            action, targets = steps.action.index_select(0, rows), self._targets.index_select(0, rows)
            with torch.no_grad():
                current = targets if kind == "nfqi" else network.values(self._next_state.index_select(0, rows))
                target = _pick(targets, (current + self._barrier.index_select(0, rows)).argmax(dim=1))
            values = network.values(steps.state.index_select(0, rows)).float()
            total = regression(_pick(values, action), target, reduction="sum")
            if kind == "cql":
                total = total + settings.cql_penalty * functional.cross_entropy(values, action, reduction="sum")
            return total, torch.tensor(len(rows))

        return stays, loss

    @property
    def learner(self) -> nn.Module:
        return self.network.values

    def prepare(self, trajectories: Trajectories, taught: Windows, checked: Windows) -> str:
        fit_habits(self.network.habits, self._steps, taught, checked, self.card.settings.seed)
        self._barrier = self.network.barrier(self._of_next_states(self.network.habits))
        return ""

    def begin_epoch(self) -> None:
        """Each row's target, for every action that might be the best next one."""
        self._targets = (self._reward + self._discount * self._of_next_states(self.network.values)).clamp(-1, 1)

    @torch.no_grad()
    def _of_next_states(self, part: nn.Module) -> Tensor:
        return torch.cat([part(rows) for rows in torch.split(self._next_state, 2048)])


def _pick(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(1, actions[:, None])[:, 0]
