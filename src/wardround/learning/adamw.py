"""AdamW, by torch's own kernel.

`torch.optim.AdamW` takes the same steps, but imports torch's compiler. That costs each process a second and 70 MB,
and makes a quick training 40% slower.
"""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    """Only the linear layers' weights decay."""

    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float) -> None:
        self.learning_rate, weights = learning_rate, dict(network.named_parameters())
        linear = {module.weight for module in network.modules() if isinstance(module, nn.Linear)}
        self.state: dict[str, Tensor] = {}
        self._by_decay: dict[float, list[tuple[Tensor, ...]]] = {}
        for name, weight in weights.items():
            own = {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight), "steps": weight.new_zeros(())}
            self.state |= {f"{name}/{part}": each for part, each in own.items()}
            self._by_decay.setdefault(weight_decay * (weight in linear), []).append((weight, *own.values()))

    @torch.no_grad()
    def step(self) -> None:
        """It uses up the gradients. A weight that has none stays as it is."""
        for decay, group in self._by_decay.items():
            if not (used := [(weight, weight.grad, *state) for weight, *state in group if weight.grad is not None]):
                continue
            weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
            adamw(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.95,
                lr=self.learning_rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
            for weight in weights:
                weight.grad = None
