"""What a model, a rollout and an explanation may ask of any network."""

from torch import Tensor, nn

from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.policies.encoding import Steps


class Network(nn.Module):
    """A policy's network answers with a logit per action. The predictor's, told the action, with the next state."""

    outputs: int
    context: int
    tokens: tuple[str, ...] = ("state",)
    """What each token of a step stands for."""
    answer_token: int = 0
    remembers_goals: bool = False
    """Whether later steps see this one's goal and action, which then must be what really happened."""
    temperature: float = 1
    """What its logits are divided by to be explained, where they are so steep that every probability is 0 or 1."""

    def forward(
        self,
        steps: Steps,
        windows: Windows,
        cache: Cache | None = None,
        maps: list[Tensor] | None = None,
        skip: int = 0,
    ) -> Tensor:
        """One answer for each row of `steps`, which holds `windows` end to end. `cache` holds `skip` earlier steps."""
        raise NotImplementedError
