"""What a value means, and how it is written."""

import math
from dataclasses import dataclass

from wardround.evaluation.inference.bootstrap import Interval

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Scale:
    is_survival: bool
    lowest: float
    highest: float

    @property
    def deaths(self) -> str:
        return "deaths" if self.is_survival else "stays with the worst returns"

    def value(self, value: float) -> str:
        return "" if math.isnan(value) else f"{value:.1%}" if self.is_survival else f"{value:z.3f}"

    def gain(self, gain: float) -> str:
        return "" if math.isnan(gain) else f"{100 * gain:+z.1f}" if self.is_survival else f"{gain:+z.3f}"

    def interval(self, gain: float, low: float, high: float) -> str:
        """As much of a gain as is given."""
        if math.isnan(gain):
            return "below 0" if high == 0 else ""
        return f"{self.gain(gain)} ({self.gain(low)} to {self._high(high)})"

    def change(self, gain: Interval) -> str:
        measure, unit = ("survival", " points") if self.is_survival else ("the return", "")
        return f"{measure} changes by {self.gain(gain.value)}{unit} ({self.gain(gain.low)} to {self._high(gain.high)})"

    def _high(self, end: float) -> str:
        """An end that is just under zero keeps its sign, since a verdict rests on it."""
        return self.gain(end).replace("+", "-") if end < -_ROUNDING else self.gain(end)

    def possible(self, gain: Interval, observed: float) -> Interval:
        return Interval(*(min(max(end, self.lowest - observed), self.highest - observed) for end in gain))
