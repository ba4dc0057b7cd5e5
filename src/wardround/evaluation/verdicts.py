"""The one rule that turns estimates into a verdict. It is fixed in advance, and no setting changes it."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

from wardround.evaluation.inference.bootstrap import ERROR_RATE, Interval
from wardround.evaluation.inference.gains import FULL, Adherence, Gain
from wardround.evaluation.scale import Scale
from wardround.evaluation.support import MEAN_RATIO, Lack, Overlap

CONTROLS_ERROR_RATE = 0.01
LARGE_LOSS, FEWEST_FOR_A_DIRECTION = 0.08, 50
"""The least loss of survival, and effective sample, for which an extrapolated estimate's direction is believed."""
MOST_DELAYED_BENEFIT = 1.28
"""In standard errors. Even a hint that the doses help later withholds the direction."""
STATE_OVERLAP, SEQUENTIAL_POSITIVITY, EXTRAPOLATION = "state overlap", "sequential positivity", "extrapolation"
NO_BASIS = "none"
_POWER, _SMALLEST_OF_INTEREST = 0.8, 0.01


class Evidence(NamedTuple):
    versions: Mapping[Adherence, tuple[Gain, Overlap]]
    extrapolated: Gain
    delayed_effect: float
    wdr: Interval | None
    """The gain, where weights over the whole stay have ample support."""
    observed: float
    stays: int

    @property
    def can_extrapolate(self) -> bool:
        """Whether enough of the policy's actions were seen, one step at a time."""
        overlap = self.versions[FULL][1]
        return overlap.drl_ess >= FEWEST_FOR_A_DIRECTION and overlap.mean_ratio >= MEAN_RATIO[0]


class Verdict(NamedTuple):
    verdict: str
    why: str
    is_withheld: bool = False
    e_value: float = math.nan
    gain: float = math.nan
    gain_low: float = math.nan
    gain_high: float = math.nan
    basis: str = NO_BASIS
    stays_needed: float = math.nan


def sign_of(gain: Interval) -> str:
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "cannot tell"


def judge(evidence: Evidence, scale: Scale, error_rate: float, *, may_extrapolate: bool = True) -> Verdict:
    """`error_rate` is this policy's part of the family's."""
    gain, overlap = evidence.versions[FULL]
    if (lack := overlap.lack(scale.deaths)) is None:
        return _by_the_interval(gain, STATE_OVERLAP, evidence, scale, error_rate)
    if wdr := evidence.wdr:
        error = max(wdr.high - wdr.value, wdr.value - wdr.low) / -NormalDist().inv_cdf(ERROR_RATE / 2)
        return _by_the_interval(Gain(wdr.value, error, 0), SEQUENTIAL_POSITIVITY, evidence, scale, error_rate)
    partial = supported_versions(evidence, scale, error_rate)
    is_loss = may_extrapolate and _is_large_loss(evidence, scale, error_rate)
    if is_loss and all(sign_of(each) != "better" for each in partial.values()):
        why = (
            f"It loses survival, and the logs cannot say how much. {lack.reason} The direction rests on the outcome "
            "model beyond the logs: it assumes that no benefit comes later to outweigh the harm that they show."
        )
        return Verdict("worse", why, gain_high=0, basis=EXTRAPOLATION)
    why = f"{lack.reason} {_what_it_would_take(lack, evidence.stays)}".strip()
    if (version := boldest(partial)) is not None:
        why += f" With the advice taken {version.words}, and care otherwise as usual, {scale.change(partial[version])}."
    return Verdict("cannot tell", why, is_withheld=True, stays_needed=rounded_up(lack.times_the_stays * evidence.stays))


def supported_versions(evidence: Evidence, scale: Scale, error_rate: float) -> dict[Adherence, Interval]:
    """With intervals that hold for all the versions at once, so that any of them may be picked."""
    return {
        adherence: scale.possible(gain.interval(error_rate / len(evidence.versions)), evidence.observed)
        for adherence, (gain, overlap) in evidence.versions.items()
        if overlap.lack(scale.deaths) is None
    }


def boldest(supported: Mapping[Adherence, Interval]) -> Adherence | None:
    """The largest share of a whole stay's decisions, or else the longest start."""
    return max(supported, key=lambda each: (each.decisions, each.share), default=None)


def e_value(risk_ratio: float) -> float:
    """VanderWeele and Ding's: the weakest tie to both treatment and outcome that could produce this ratio."""
    return risk_ratio + math.sqrt(risk_ratio * (risk_ratio - 1))


def _is_large_loss(evidence: Evidence, scale: Scale, error_rate: float) -> bool:
    """Only of survival. With rewards, a policy that stalls every stay looks as bad, and may avoid the worst ending."""
    gain = evidence.extrapolated
    is_clear = gain.value <= -LARGE_LOSS and gain.interval(error_rate).high < 0
    is_clear &= evidence.delayed_effect < MOST_DELAYED_BENEFIT
    return scale.is_survival and is_clear and evidence.can_extrapolate


def _by_the_interval(estimate: Gain, basis: str, evidence: Evidence, scale: Scale, error_rate: float) -> Verdict:
    gain = scale.possible(estimate.interval(error_rate), evidence.observed)
    change = scale.change(gain).capitalize()
    verdict = Verdict(sign_of(gain), "", False, math.nan, *gain, basis)
    if verdict.verdict == "worse":
        return verdict._replace(why=f"{change}: all of that range is below the clinicians.")
    if verdict.verdict == "cannot tell":
        size = max(abs(gain.value), _SMALLEST_OF_INTEREST * (scale.highest - scale.lowest))
        quantiles = NormalDist().inv_cdf(_POWER) - NormalDist().inv_cdf(error_rate / 2)
        # The allowance for bias is taken to shrink with more stays, as the standard error does.
        times = ((quantiles * estimate.error + estimate.allowance) / size) ** 2 if size else math.inf
        needed = rounded_up(max(times, 1.1) * evidence.stays)
        why = f"{change}: that range includes no change."
        if needed < math.inf:
            why += f" To show a change of {scale.gain(size)[1:]} would take about {needed:,.0f} scored stays."
        return verdict._replace(why=why, stays_needed=needed)
    shortfall = scale.highest - evidence.observed
    strength = e_value(shortfall / max(shortfall - gain.low, shortfall / 100))
    why = (
        f"{change}: all of that range is above the clinicians. Hidden confounding could overturn it: it would take "
        f"something unrecorded that makes both {'death' if scale.is_survival else 'a poor return'} and straying from "
        f"this policy {strength:.2f} times as likely."
    )
    return verdict._replace(why=why, e_value=strength)


def _what_it_would_take(lack: Lack, stays: int) -> str:
    if math.isnan(lack.times_the_stays):
        return "More stays may help, through better fits."
    if math.isinf(lack.times_the_stays):
        return "No number of such stays would support an estimate."
    return f"It would take at least {rounded_up(lack.times_the_stays * stays):,.0f} scored stays."


def rounded_up(stays: float) -> float:
    """To two digits."""
    if not math.isfinite(stays):
        return stays
    unit = 10 ** max(int(math.log10(stays)) - 1, 0)
    return float(math.ceil(stays / unit) * unit)
