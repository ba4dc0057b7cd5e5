"""Whether predicted risks are the observed ones, and whether acting on them would help."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from wardround.arrays import Floats

TREAT_ALL = "treat all"
_FEWEST_EVENTS = 10


def slope_and_intercept(risks: Floats, events: Floats) -> dict[str, tuple[float, Floats]]:
    """Each with every encounter's influence on it, so that a resample needs no fit. Ideally they are 1 and 0.

    The intercept is calibration in the large: that of a fit whose slope is held at 1.
    """
    if min(events.sum(), (1 - events).sum()) < _FEWEST_EVENTS:
        return {}
    logits = logit(risks.clip(1e-9, 1 - 1e-9))
    intercept = brentq(lambda shift: (events - expit(logits + shift)).sum(), -50, 50)
    shifted = expit(logits + intercept)
    found = {"calibration_intercept": (intercept, (events - shifted) / (shifted * (1 - shifted)).sum())}
    ones, zeros = logits[events == 1], logits[events == 0]
    # Where the risks are all alike, or tell the outcomes apart, the slope has no estimate.
    if ones.min() < zeros.max() and zeros.min() < ones.max():
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(logits[:, None], events)
        design, refitted = np.column_stack([logits, np.ones(len(logits))]), fit.predict_proba(logits[:, None])[:, 1]
        covariance = np.linalg.pinv(design.T * (refitted * (1 - refitted)) @ design)
        found = {"calibration_slope": (fit.coef_[0, 0], design @ covariance[0] * (events - refitted))} | found
    return found


def net_benefit(risks: Floats, events: Floats) -> pd.DataFrame:
    """Vickers and Elkin's decision curve: true alerts for each encounter, less false ones at the threshold's odds."""
    thresholds = np.arange(1, np.clip(400 * events.mean(), 30, 95)) / 100
    benefits = [((risks >= each) * (events - (1 - events) * each / (1 - each))).mean() for each in thresholds]
    return pd.DataFrame({"threshold": thresholds, "net_benefit": benefits})
