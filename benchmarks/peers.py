"""Asking a peer, and searching the settings of d3rlpy's Q-learners by their true values."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

NOISY_COPIES, SEARCH_SEED, SEARCHED_IN = 20, 11, "noisy"
CAUTIONS = {"bcq": (0.15, 0.3, 0.6), "cql": (0.03, 0.1, 0.5)}
"""BCQ's threshold, and CQL's penalty."""
RATES = (7e-4, 3e-3)


def ask_peer(python, function, model, seed, threads=None, **arrays):
    """Call a function of `peer_side.py`."""
    with tempfile.TemporaryDirectory() as scratch:
        given, result = Path(scratch) / "given.npz", Path(scratch) / "result.npz"
        np.savez(given, **arrays)
        command = [python, Path(__file__).with_name("peer_side.py"), function, given, model, str(seed), result]
        environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
        return dict(np.load(result))


def value(python, world, model, seed, settings):
    """Of always taking its best action."""
    tabular, logs = world.tabular, world.logs(seed).query("split == 'train'")
    names, ends = list(tabular.chart), ~logs["stay_id"].duplicated(keep="last")
    centre, spread = logs[names].mean(), logs[names].std().replace(0, 1)
    every_state = world.charted(pd.concat([tabular.chart] * NOISY_COPIES), np.random.default_rng(seed))
    arrays = {
        "states": ((logs[names] - centre) / spread).to_numpy("f4"),
        "every_state": ((every_state - centre) / spread).to_numpy("f4"),
        "actions": logs["action"].to_numpy(int),
        "rewards": (logs["reward"] if "reward" in logs else ends * (1 - 2 * logs["died"])).to_numpy("f4"),
        "ends": ends.to_numpy("f4"),
    }
    actions = ask_peer(python, "q_learner", model, seed, **arrays, **settings)["actions"]
    return tabular.exact_value(np.eye(tabular.actions)[actions.reshape(NOISY_COPIES, -1)].mean(axis=0))


def searched(python, model, worlds, once):
    """The settings with the highest value. Like our defaults, they are chosen by true values."""

    def score(settings):
        job = f"search-{model}-{SEARCHED_IN}-{settings['caution']}-{settings['learning_rate']}"
        return once(job, partial(value, python, worlds[SEARCHED_IN], model, SEARCH_SEED, settings))

    grid = ({"caution": caution, "learning_rate": rate} for caution in CAUTIONS[model] for rate in RATES)
    return max(grid, key=score)
