"""What the critic knows of a stay: the state, a moving average of the states, and the cumulative doses."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from wardround.arrays import Indices
from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.policies.encoding import Steps
from wardround.trajectories.actions import ActionSpace
from wardround.trajectories.exposure import DOSE_KEPT, dose_features

_STATE_KEPT, _MOST_STEPS = 0.5, 32
_USUAL_SHARE = 0.997
_LEAST_VARIANCE = 0.1  # so that one rare dose does not count as a long course of it


class History(NamedTuple):
    """A row for each step."""

    state: Tensor
    mean_state: Tensor
    """Exponentially weighted, with the present."""
    last_dose: Tensor
    cumulative_dose: Tensor

    def take(self, rows: slice | Indices) -> Self:
        return type(self)(*(part[rows] for part in self))


class HistoryReader(nn.Module):
    doses: Tensor
    """[actions + 1, dose features]. They are centred and whitened, so a cumulative dose's length is its Mahalanobis
    distance from the clinicians' mean. An unknown action adds nothing."""
    usual_distance: Tensor

    def __init__(self, space: ActionSpace, context: int) -> None:
        super().__init__()
        self._space, self._steps = space, min(context, _MOST_STEPS)
        self.dose_width = dose_features(space, np.zeros(0, np.intp)).shape[1]
        self.register_buffer("doses", torch.zeros(space.count + 1, self.dose_width))
        self.register_buffer("usual_distance", torch.zeros(()))

    def fit(self, steps: Steps, stays: Windows) -> None:
        steps = steps.take(stays.rows)
        doses = torch.as_tensor(dose_features(self._space, steps.action.numpy()))
        self.doses[:-1] = doses - doses[steps.action].mean(dim=0)
        reached = DOSE_KEPT * self(steps, stays).cumulative_dose + self.doses[steps.action]
        variances, axes = torch.linalg.eigh(reached.T @ reached / len(reached))
        whitening = axes / (variances + _LEAST_VARIANCE).sqrt()
        self.doses = self.doses @ whitening
        self.usual_distance.fill_(np.quantile((reached @ whitening).norm(dim=1).numpy(), _USUAL_SHARE))

    def forward(self, steps: Steps, windows: Windows, cache: Cache | None = None) -> History:
        state, last_dose = steps.state.to(self.doses.dtype), self.doses[steps.previous_action]
        events = torch.cat([state, torch.ones_like(state[:, :1]), last_dose], dim=1)
        if cache is None:
            sums = self._decayed_sums(events, windows)
        else:
            seen = cache.extend(self, events.view(1, len(windows), 1, -1, events.shape[1]))[0, :, 0]
            sums = self._decayed_sums(seen.flatten(0, 1), Windows.end_to_end(np.full(len(seen), seen.shape[1])))
            sums = sums.view(seen.shape)[:, -windows.length[0] :].flatten(0, 1)
        states, weight, cumulative = sums.split_with_sizes([state.shape[1], 1, self.dose_width], dim=1)
        return History(state, states / weight, last_dose, cumulative)

    def _decayed_sums(self, events: Tensor, windows: Windows) -> Tensor:
        kept = events.new_tensor([_STATE_KEPT] * (events.shape[1] - self.dose_width) + [DOSE_KEPT] * self.dose_width)
        sums, positions = events.clone(), torch.as_tensor(windows.positions[:, None], device=events.device)
        for lag in range(1, min(self._steps, int(windows.length.max(initial=0)))):
            sums[lag:].addcmul_(events[:-lag] * (positions[lag:] >= lag), kept**lag)
        return sums

    def excess(self, history: History, usual_action: Tensor) -> Tensor:
        """[rows, actions]: how far each takes the cumulative dose beyond the logged ones, and the usual action's."""
        distance = torch.cdist(-DOSE_KEPT * history.cumulative_dose, self.doses[:-1])
        return (distance - distance.gather(1, usual_action[:, None]).maximum(self.usual_distance)).clamp(min=0)
