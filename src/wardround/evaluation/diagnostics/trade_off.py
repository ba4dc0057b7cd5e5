"""What more guidance gains, and what it costs in evidence. The policy's own critic has no part in the estimates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.inference.estimates import PolicyEstimates
from wardround.evaluation.targets.target_policy import TargetPolicy

_COLUMNS = ["policy", "guidance", "overlap", "ess", "wdr_gain", "wdr_low", "wdr_high", "fqe_gain"]


def trade_offs(fit: CrossFit, targets: Mapping[str, TargetPolicy]) -> pd.DataFrame:
    """For each guided policy. Overlap is the probability that it shares with the behaviour policy."""
    rows, table = [], fit.logs.table.visible()
    for name, target in targets.items():
        for guidance, variant in (target.model.variants() if target.model else {}).items():
            probabilities = target.with_model(variant).probabilities(table)[fit.logs.rows]
            probabilities = np.pad(probabilities, ((0, 0), (0, fit.logs.action_space.count - probabilities.shape[1])))
            score = PolicyEstimates(fit, probabilities)
            wdr, fqe = (score.estimates[estimator][1] for estimator in ("wdr", "fqe"))
            overlap = np.minimum(probabilities, fit.propensities)[fit.rows].sum(axis=1).mean()
            rows.append((name, guidance, overlap, score.support.ess, *wdr, fqe.value))
    return pd.DataFrame(rows, columns=_COLUMNS)
