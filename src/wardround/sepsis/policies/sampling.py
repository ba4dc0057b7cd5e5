"""From chances to actions."""

from wardround.clinical.bands import Floats
from wardround.learning.batching import Indices


def draw_actions(chances: Floats, draws: Floats | None) -> Indices:
    """One action a row, by that row's uniform draw; without draws, the most likely."""
    actions: Indices
    if draws is None:
        actions = chances.argmax(axis=1)
    else:
        actions = (chances.cumsum(axis=1)[:, :-1] <= draws[:, None]).sum(axis=1)
    return actions
