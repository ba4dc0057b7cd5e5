"""The one rule that turns an estimate into a verdict. It is fixed in advance, and no setting changes it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from wardround.evaluation.inference.bootstrap import Interval

FEWEST_EFFECTIVE, FEWEST_EFFECTIVE_DEATHS = 100, 20
RARE, MOST_UNSUPPORTED = 0.01, 0.02
MEAN_WEIGHT = (0.5, 2)


class Support(NamedTuple):
    """How much the logs can say about a policy."""

    ess: float
    ess_deaths: float
    largest_weight: float
    """One stay's share of all the weight."""
    mean_weight: float
    unsupported: float
    """Positivity violations: the probability that the policy adds to actions whose propensity is under `RARE`."""


@dataclass(frozen=True)
class Scale:
    """What a value means, and its range."""

    is_survival: bool
    lowest: float
    highest: float

    @property
    def deaths(self) -> str:
        return "deaths" if self.is_survival else "stays with the worst returns"

    def value(self, value: float) -> str:
        return "" if math.isnan(value) else f"{value:.1%}" if self.is_survival else f"{value:.3f}"

    def gain(self, gain: float) -> str:
        return "" if math.isnan(gain) else f"{100 * gain:+.1f}" if self.is_survival else f"{gain:+.3f}"


class Verdict(NamedTuple):
    verdict: str
    why: str
    is_withheld: bool = False
    e_value: float = math.nan


def judge(gain: Interval, support: Support, observed: float, scale: Scale) -> Verdict:
    """`gain` is WDR less the clinicians' `observed` mean, with its interval corrected for the number of policies."""
    if reason := _reason_to_withhold(support, scale):
        return Verdict("cannot tell", reason, is_withheld=True)
    measure, unit = ("Survival", " points") if scale.is_survival else ("The return", "")
    change = f"{measure} changes by {scale.gain(gain.value)}{unit} ({scale.gain(gain.low)} to {scale.gain(gain.high)})"
    if gain.high < 0:
        return Verdict("worse", f"{change}: all of that range is below the clinicians.")
    if not gain.low > 0:
        return Verdict("cannot tell", f"{change}: that range includes no change.")
    shortfall = scale.highest - observed
    strength = e_value(shortfall / max(shortfall - gain.low, shortfall / 100))
    why = (
        f"{change}: all of that range is above the clinicians. Hidden confounding could overturn it: it would take "
        f"something unrecorded that makes both {'death' if scale.is_survival else 'a poor return'} and straying from "
        f"this policy {strength:.2f} times as likely."
    )
    return Verdict("better", why, e_value=strength)


def e_value(risk_ratio: float) -> float:
    """VanderWeele and Ding's: the weakest tie to both treatment and outcome that could produce this ratio."""
    return risk_ratio + math.sqrt(risk_ratio * (risk_ratio - 1))


def _reason_to_withhold(support: Support, scale: Scale) -> str | None:
    if support.ess < FEWEST_EFFECTIVE:
        return (
            f"Too few stays were treated as it would treat them: an effective sample of {int(support.ess)}, "
            f"where a verdict needs {FEWEST_EFFECTIVE}."
        )
    if support.ess_deaths < FEWEST_EFFECTIVE_DEATHS:
        return (
            f"Too few {scale.deaths} bear on it: an effective sample of {int(support.ess_deaths)} among them, "
            f"where a verdict needs {FEWEST_EFFECTIVE_DEATHS}."
        )
    if support.unsupported > MOST_UNSUPPORTED:
        return (
            f"{support.unsupported:.1%} of its choices violate positivity: the clinicians almost never make them for "
            f"such patients, where a verdict allows {MOST_UNSUPPORTED:.0%}."
        )
    if not MEAN_WEIGHT[0] <= support.mean_weight <= MEAN_WEIGHT[1]:
        return (
            f"Its weights average {support.mean_weight:.2g} instead of 1. It violates positivity or has seen the "
            "future, or the propensity model is wrong."
        )
    return None
