"""d3rlpy's half of `benchmarks.peers`, for a Python that has d3rlpy: LOGS.npz MODEL SEED ACTIONS.npy"""

import sys

import d3rlpy
import numpy as np
from d3rlpy import algos

# Its defaults are for Atari, and would hardly start to learn here. These match ours where both have the setting.
SHARED = {"batch_size": 256, "learning_rate": 1e-3, "gamma": 0.99, "target_update_interval": 200}
MODELS = {
    "ddqn": algos.DoubleDQNConfig(**SHARED),
    "bcq": algos.DiscreteBCQConfig(**SHARED, action_flexibility=0.3),
    "cql": algos.DiscreteCQLConfig(**SHARED, alpha=0.1),
}
UPDATES = 6000

if __name__ == "__main__":
    path, model, seed, out = sys.argv[1:]
    logs = np.load(path)
    d3rlpy.seed(int(seed))
    dataset = d3rlpy.dataset.MDPDataset(*(logs[name] for name in ("states", "actions", "rewards", "ends")))
    learner = MODELS[model].create()
    learner.fit(dataset, UPDATES, UPDATES, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    np.save(out, learner.predict(logs["every_state"]))
