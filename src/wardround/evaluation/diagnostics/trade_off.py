"""What more guidance gains, and what it costs in evidence. The policy's own critic has no part in the estimates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.evaluation.targets.scored import Scored

_COLUMNS = [
    *("policy", "guidance", "overlap", "ess", "wdr_gain", "wdr_low", "wdr_high", "fqe_gain"),
    *("drl_gain", "drl_low", "drl_high", "shift"),
]


def trade_offs(policies: Mapping[str, Scored]) -> pd.DataFrame:
    """For each guided policy. Overlap is the probability that it shares with the behaviour policy."""
    rows = []
    for name, policy in policies.items():
        for guidance, ask in policy.variants.items():
            score, fit = policy.estimated(probabilities := ask()), policy.fit
            wdr, fqe, drl = (
                score.estimates[each][1] if score.is_supported(each) else (np.nan,) * 3
                for each in ("wdr", "fqe", "drl")
            )
            overlap = np.minimum(probabilities, fit.propensities)[fit.rows].sum(axis=1).mean()
            rows.append((name, guidance, overlap, score.support.ess, *wdr, fqe[0], *drl, score.overlap.shift))
    return pd.DataFrame(rows, columns=_COLUMNS)
