"""A policy's gain by DRL, for full and partial adherence, with standard errors and the checks on each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from wardround.arrays import Flags, Floats
from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.estimators import marginalised
from wardround.evaluation.estimators.decisions import Decisions
from wardround.evaluation.estimators.episodes import effective_size
from wardround.evaluation.inference.bootstrap import Interval
from wardround.evaluation.support import RARE, Overlap

SHARES = (0.05, 0.1, 0.25, 0.5, 0.75, 1)
BIAS_SHARE = 0.1
"""Of a gain, what is allowed for the state ratio's being only linear."""
_WINDOWS, _DISAGREEMENT = 3, 3
_LOWEST_CAP, _USUAL_STEP_HOURS = 20, 4


class Adherence(NamedTuple):
    """The advice is taken at a random share of the decisions, or of the first few. Care is otherwise as usual."""

    share: float
    decisions: float = np.inf

    @property
    def words(self) -> str:
        if self.decisions == 1:
            return "at the first decision only"
        if self.decisions < np.inf:
            return f"at the first {self.decisions:.0f} decisions"
        return "at every decision" if self.share == 1 else f"at {self.share:.0%} of decisions"


FULL = Adherence(1)


class Gain(NamedTuple):
    value: float
    error: float
    """The standard error."""
    allowance: float
    """For bias."""

    def interval(self, error_rate: float) -> Interval:
        half = self.allowance - NormalDist().inv_cdf(error_rate / 2) * self.error
        return Interval(self.value, self.value - half, self.value + half)


class Version(NamedTuple):
    gain: Gain
    overlap: Overlap
    by_stay: Floats


@dataclass(frozen=True)
class PolicyGains:
    fit: CrossFit
    probabilities: Floats
    """[scored decisions, actions]"""
    own: Decisions
    """With the policy's own values."""
    is_cross_fitted: bool

    @cached_property
    def versions(self) -> dict[Adherence, Version]:
        """From the most timid share to full adherence, and then the first decision and the first day."""
        day = max(round(24 / (self.fit.logs.table.step_hours or _USUAL_STEP_HOURS)), 1)
        versions, shift = {}, 0.0
        for share in SHARES:
            version = self._version(Adherence(share))
            # Far from the logs, a linear state ratio may come back by chance.
            shift = max(shift, version.overlap.shift)
            versions[Adherence(share)] = version._replace(overlap=version.overlap._replace(shift=shift))
        for first in sorted({1, day}):
            if first < self.fit.stays.length.max():
                versions[Adherence(1, first)] = self._version(Adherence(1, first))
        return versions

    @cached_property
    def extrapolated(self) -> Gain:
        """With no state ratio, so that the outcome model alone answers for the states that the policy leads to."""
        everywhere = np.ones(len(self._ratio))
        return self._gain(marginalised.gains(replace(self.own, ratio=self._ratio), everywhere, everywhere))

    @cached_property
    def delayed_effect(self) -> float:
        """In standard errors: what the state ratio adds to the gain of the smallest share of the advice."""
        taken, decisions = np.full(len(self._ratio), SHARES[0]), self._blend(SHARES[0])
        beyond = self.fit.state_ratios.of(SHARES[0] * self._inflow) - 1
        added, error = self.mean(decisions.by_stay(beyond * marginalised.td_residuals(decisions, taken)))
        return added / error if error else 0

    def among(self, is_in: Flags) -> tuple[Gain, float, float]:
        """For some of the scored stays: the gain under full adherence, and the effective stays and deaths."""
        weights = self._weights(np.ones(len(self._ratio))) * is_in[: len(self.fit.stays)]
        gain = self._gain(self.versions[FULL].by_stay, is_in=is_in)
        return gain, effective_size(weights), effective_size(weights[self.fit.is_bad])

    def _version(self, adherence: Adherence) -> Version:
        fit, is_advised = self.fit, (self.fit.stays.positions < adherence.decisions).astype(float)
        is_lasting = adherence.decisions == np.inf
        inflow = self._inflow if is_lasting else fit.state_ratios.inflow(self.probabilities, is_advised)
        state_ratio, taken = fit.state_ratios.of(adherence.share * inflow), adherence.share * is_advised
        decisions = self._blend(adherence.share if is_lasting else 0)
        by_stay = marginalised.gains(decisions, taken, state_ratio)
        gain, weights = self._gain(by_stay, taken.mean()), self._weights(is_advised)
        added = (self.probabilities - fit.propensities[fit.rows]).clip(min=0) * (fit.propensities[fit.rows] < RARE)
        overlap = Overlap(
            drl_ess=effective_size(weights),
            drl_ess_deaths=effective_size(weights[fit.is_bad]),
            unsupported=np.average(added.sum(axis=1), weights=is_advised),
            mean_ratio=np.average(self.own.ratio, weights=is_advised),
            # A shift that a few steps make is not diluted by the rest.
            shift=np.square(state_ratio - 1).mean() / is_advised.mean(),
            windows_agree=all(
                abs(change) < _DISAGREEMENT * error + gain.allowance + 1e-9
                for change, error in self._window_changes(decisions, taken, state_ratio)
            ),
        )
        return Version(gain, overlap, by_stay)

    def _window_changes(
        self, decisions: Decisions, taken: Floats, state_ratio: Floats
    ) -> Iterator[tuple[float, float]]:
        residuals, longer = marginalised.td_residuals(decisions, taken), state_ratio
        for _ in range(_WINDOWS - 1):
            longer = marginalised.longer_window(decisions, taken, longer)
            yield self.mean(decisions.by_stay((longer - state_ratio) * residuals))

    def _gain(self, by_stay: Floats, adherence: float = 1, is_in: Flags | None = None) -> Gain:
        value, error = self.mean(by_stay, is_in)
        # Each fold's policy learnt from the other folds' outcomes, which can double the variance of their mean.
        error *= np.sqrt(2) if self.is_cross_fitted else 1
        return Gain(value, error, BIAS_SHARE * abs(value) + adherence * self._clinicians_error)

    def mean(self, by_stay: Floats, is_in: Flags | None = None) -> tuple[float, float]:
        """With its standard error, clustered by person. A stay with no decision gains nothing."""
        chosen = slice(None) if is_in is None else is_in
        values = np.pad(by_stay, (0, len(self.fit.people) - len(by_stay)))[chosen]
        by_person = np.bincount(self.fit.people[chosen], values - values.mean())
        return float(values.mean()), float(np.linalg.norm(by_person) / len(values))

    def _weights(self, is_advised: Floats) -> Floats:
        return self.own.by_stay(self._ratio * is_advised) / self.own.by_stay(is_advised)

    def _blend(self, share: float) -> Decisions:
        """Values between the clinicians' and the policy's. The state ratio corrects what that gets wrong."""
        parts = {
            name: share * getattr(self.own, name) + (1 - share) * getattr(self._usual, name)
            for name in ("q", "target_q", "v")
        }
        return replace(self.own, ratio=self._ratio, **parts)

    @cached_property
    def _usual(self) -> Decisions:
        return self.fit.decisions(self.probabilities, self.fit.usual_q, self.fit.propensities[self.fit.rows])

    @cached_property
    def _clinicians_error(self) -> float:
        """What DRL gives the fitted behaviour policy, which should gain nothing."""
        return abs(self.mean(self._usual.by_stay(self._usual.v - self._usual.q))[0])

    @cached_property
    def _ratio(self) -> Floats:
        """Truncated at a cap that grows with the logs, and scaled to the mean of 1 that it should have."""
        capped = np.minimum(self.own.ratio, max(np.sqrt(len(self.own.ratio)) / 4, _LOWEST_CAP))
        return np.asarray(capped / (capped.mean() or 1))

    @cached_property
    def _inflow(self) -> Floats:
        return self.fit.state_ratios.inflow(self.probabilities, np.ones(len(self.probabilities)))
