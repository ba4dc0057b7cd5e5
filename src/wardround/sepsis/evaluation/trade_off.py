"""What more guidance gains, and what it costs in evidence. The policy's own critic has no part in the estimates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.sepsis.evaluation.answers import visible
from wardround.sepsis.evaluation.candidates import Candidate
from wardround.sepsis.evaluation.cross_fitting import CrossFit
from wardround.sepsis.evaluation.scores import Score
from wardround.sepsis.policies.guided import GuidedPolicy

_GUIDANCES = (0, 0.25, 0.5, 0.75, 1)
_COLUMNS = ["policy", "guidance", "overlap", "ess", "wdr_gain", "wdr_low", "wdr_high", "fqe_gain"]


def trade_offs(fit: CrossFit, candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    """For each guided policy. Overlap is the probability that it shares with the model of the clinicians."""
    rows, table = [], visible(fit.logs.table)
    for name, candidate in candidates.items():
        if not isinstance(policy := candidate.model, GuidedPolicy):
            continue
        for guidance in _GUIDANCES:
            chances = candidate.with_model(policy.with_guidance(guidance)).chances(table)[fit.logs.rows]
            chances = np.pad(chances, ((0, 0), (0, fit.logs.treatments.count - chances.shape[1])))
            score = Score(fit, chances)
            wdr, fqe = (score.estimates[estimator][1] for estimator in ("wdr", "fqe"))
            overlap = np.minimum(chances, fit.clinicians)[fit.rows].sum(axis=1).mean()
            rows.append((name, guidance, overlap, score.support.ess, *wdr, fqe.value))
    return pd.DataFrame(rows, columns=_COLUMNS)
