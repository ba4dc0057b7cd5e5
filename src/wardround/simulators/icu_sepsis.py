"""ICU-Sepsis (Choudhary, Gupta and Thomas 2024): 713 states and 25 doses, estimated from MIMIC-III."""

from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.files.errors import WardroundError
from wardround.simulators.tabular import TabularSimulator

_LIVE_STATES, _SURVIVAL, _HORIZON = 713, 714, 500


@cache
def icu_sepsis() -> TabularSimulator:
    try:
        # Found without importing the package, which would import gym.
        path = Path(str(metadata.distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")))
    except metadata.PackageNotFoundError:
        raise WardroundError("This simulator needs another package. Run: pip install icu-sepsis") from None
    with np.load(path) as arrays:
        states = np.arange(len(arrays["d_0"]))
        # The package does not ship the scaling, so its features cannot be given in clinical units.
        chart = pd.DataFrame(arrays["state_cluster_centers"]).add_prefix("feature_")
        return TabularSimulator(
            transitions=arrays["tx_mat"],
            start=arrays["d_0"],
            reward=(states == _SURVIVAL).astype(float),
            is_final=states >= _LIVE_STATES,
            horizon=_HORIZON,
            is_survival=True,
            chart=chart.assign(acuity_sofa=arrays["sofa_scores"]),
            untrained=arrays["expert_policy"],
            usual_skill=0,
            planning_discount=1,
        )
