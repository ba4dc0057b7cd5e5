"""What more guidance gains, and what it costs in evidence. The policy's own critic has no part in the estimates."""

from collections.abc import Iterator

import numpy as np

from wardround.evaluation.inference.estimates import PolicyEstimates
from wardround.evaluation.targets.scored import Scored

COLUMNS = [
    *("policy", "guidance", "overlap", "ess", "wdr_gain", "wdr_low", "wdr_high", "fqe_gain"),
    *("drl_gain", "drl_low", "drl_high", "shift"),
]


def trade_off(name: str, policy: Scored, own: PolicyEstimates) -> Iterator[dict[str, object]]:
    """For a guided policy. Overlap is the probability that it shares with the behaviour policy."""
    for guidance, probabilities in policy.variants().items():
        is_own = np.array_equal(probabilities, policy.probabilities)
        score, fit = own if is_own else policy.estimated(probabilities), policy.fit
        wdr, fqe, drl = (
            score.estimates[each][1] if score.is_supported(each) else (np.nan,) * 3 for each in ("wdr", "fqe", "drl")
        )
        overlap = np.minimum(probabilities, fit.propensities)[fit.rows].sum(axis=1).mean()
        row = name, guidance, overlap, score.support.ess, *wdr, fqe[0], *drl, score.overlap.shift
        yield dict(zip(COLUMNS, row, strict=True))
