"""One policy's estimates, their intervals, and the support behind them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from wardround.arrays import Flags, Floats
from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.estimators.episodes import effective_size, estimators, observed, of_all_stays
from wardround.evaluation.inference.bootstrap import Interval, resample
from wardround.evaluation.verdicts import RARE, Scale, Support
from wardround.learning.split import FEWEST_TO_REPORT

FEWEST_FOR_AN_INTERVAL = 10
"""With a smaller effective sample, a bootstrap of weights says nothing, and the interval is the whole range."""
_OLD_AGE = 65


def scale_of(fit: CrossFit) -> Scale:
    returns = fit.logs.returns_of(fit.logs.table.stays.first)
    return Scale(True, 0, 1) if fit.logs.is_survival else Scale(False, returns.min(), returns.max())


class PolicyEstimates:
    """Of a target policy's probabilities, or with none, of the fitted behaviour policy."""

    def __init__(self, fit: CrossFit, probabilities: Floats | None) -> None:
        self._fit, self._scale, self.episodes = fit, scale_of(fit), fit.episodes(probabilities)
        weights, propensities = self.episodes.weights[:, -1], fit.propensities[fit.rows]
        added = 0 * propensities if probabilities is None else (probabilities[fit.rows] - propensities).clip(min=0)
        self.support = Support(
            ess=effective_size(weights),
            ess_deaths=effective_size(weights[fit.is_bad]),
            largest_weight=weights.max() / weights.sum() if weights.any() else np.nan,
            mean_weight=self.episodes.final_ratio.mean(),
            unsupported=added[propensities < RARE].sum() / len(added),
        )

    @cached_property
    def estimates(self) -> dict[str, tuple[Interval, Interval]]:
        """By estimator: the value, and the gain over the clinicians' observed mean."""
        return self._estimates(np.ones(len(self._fit.first_rows), bool), list(estimators()))

    def subgroups(self) -> Iterator[dict[str, object]]:
        """WDR by age and by sex."""
        for group, is_in in _groups(self._fit.first_rows):
            estimates = self._estimates(is_in, ["wdr"])
            yield {
                "group": group,
                "stays": is_in.sum(),
                "observed": estimates["observed"][0].value,
                "ess": effective_size(self.episodes.weights[is_in[: len(self._fit.stays)], -1]),
                **dict(zip(("gain", "gain_low", "gain_high"), estimates["wdr"][1], strict=True)),
            }

    def _estimates(self, is_in: Flags, names: list[str]) -> dict[str, tuple[Interval, Interval]]:
        decided, undecided = np.split(is_in, [len(self._fit.stays)])
        episodes, lowest, highest = self.episodes[decided], self._scale.lowest, self._scale.highest
        people = pd.factorize(self._fit.first_rows["patient_id"][is_in])[0]
        known = estimators()
        samples = resample(
            episodes,
            self._fit.undecided_returns[undecided],
            people,
            self._fit.seed,
            {"observed": observed} | {n: known[n].function for n in names},
        )
        usual, estimates = samples["observed"], {}
        for name, drawn in samples.items():
            value, gain = (Interval.of(drawn.clip(lowest, highest) - less) for less in (0, usual))
            if name == "wdr":
                # Scored stays also shape the fits that score the others, which a bootstrap over fixed fits cannot
                # see. Near the clinicians that is most of a gain's noise, and adds up to this share of its variance.
                gain = gain.stretched(np.sqrt(1 + len(self._fit.stays) / len(self._fit.logs.stays)))
            if (
                name in known
                and known[name].is_weighted
                and effective_size(episodes.weights[:, -1]) < FEWEST_FOR_AN_INTERVAL
            ):
                value = Interval(value.value, lowest, highest)
                gain = Interval(*(end - usual[0] for end in value))
            estimates[name] = value, gain
        return estimates


def point_estimates(fit: CrossFit, probabilities: Floats) -> dict[str, float]:
    episodes, scale, once = fit.episodes(probabilities), scale_of(fit), np.ones((1, len(fit.first_rows)))
    values = {
        name: of_all_stays(each.function, episodes, fit.undecided_returns, once) for name, each in estimators().items()
    }
    return {name: each.clip(scale.lowest, scale.highest)[0] for name, each in values.items()}


def _groups(stays: pd.DataFrame) -> Iterator[tuple[str, Flags]]:
    """A division is left out whole if a side is small, since the other side would give it away."""
    age, female = (stays.get(name, pd.Series(np.nan, index=stays.index)) for name in ("age", "female"))
    for division in (
        {f"under {_OLD_AGE}": age < _OLD_AGE, f"{_OLD_AGE} or over": age >= _OLD_AGE},
        {"female": female == 1, "male": female == 0},
    ):
        if all(stays["patient_id"][is_in].nunique() >= FEWEST_TO_REPORT for is_in in division.values()):
            yield from ((group, is_in.to_numpy(dtype=bool)) for group, is_in in division.items())
