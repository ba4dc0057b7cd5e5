"""Do our Q-learners reach true values as high as d3rlpy's, on the same training stays?

python -m benchmarks.peers --out DIR --python PYTHON_WITH_D3RLPY

Both sides always take their best action, and are valued exactly. Run again, it carries on where it stopped.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import wardround
from wardround.simulators.catalogue import Simulator
from wardround.studies.jobs import Jobs

STAYS, TRAINING_STAYS, SKILL = 5000, 4000, 0.5


def ours(world, logs, model, seed, scratch):
    wardround.sepsis_train(logs, model, scratch / "model", seed=seed)
    every_state = world.chart.assign(stay_id=world.chart.index, step=0)
    return wardround.load(scratch / "model").probabilities(every_state).argmax(axis=1)


def ask_peer(python, function, model, seed, **arrays):
    """Call a function of `peer_side.py`."""
    with tempfile.TemporaryDirectory() as scratch:
        given, result = Path(scratch) / "given.npz", Path(scratch) / "result.npz"
        np.savez(given, **arrays)
        command = [python, Path(__file__).with_name("peer_side.py"), function, given, model, str(seed), result]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return dict(np.load(result))


def theirs(python, world, logs, model, seed, scratch=None):
    logs, names = logs.query("split == 'train'"), list(world.chart)
    ends = ~logs["stay_id"].duplicated(keep="last")
    centre, spread = logs[names].mean(), logs[names].std().replace(0, 1)
    arrays = {
        "states": ((logs[names] - centre) / spread).to_numpy("f4"),
        "every_state": ((world.chart - centre) / spread).to_numpy("f4"),
        "actions": logs["action"].to_numpy(int),
        "rewards": (logs["reward"] if "reward" in logs else ends * (1 - 2 * logs["died"])).to_numpy("f4"),
        "ends": ends.to_numpy("f4"),
    }
    return ask_peer(python, "q_learner", model, seed, **arrays)["actions"]


def measure(name, learn, model, seed):
    world, logs = Simulator(world=name).tabular, wardround.world_logs(name, stays=STAYS, skill=SKILL, seed=400)
    logs["split"] = np.where(logs["stay_id"] <= TRAINING_STAYS, "train", "validation")
    with tempfile.TemporaryDirectory() as scratch:
        actions = learn(world, logs, model, seed, Path(scratch))
    return {"run": pd.DataFrame({"value": [world.exact_value(np.eye(world.actions)[actions])]})}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--python", required=True)
    arguments = parser.parse_args()
    jobs, sides = (
        Jobs(arguments.out),
        {"d3rlpy": partial(theirs, arguments.python), "ours": ours},
    )
    runs = []
    for side, name, model, seed in product(sides, ("oberst-sontag", "icu-sepsis"), ("cql", "bcq", "ddqn"), range(3)):
        work = partial(measure, name, sides[side], model, seed)
        run = jobs.tables(f"{side}-{name}-{model}-{seed}", {"stays": TRAINING_STAYS, "skill": SKILL}, work)["run"]
        runs.append(run.assign(world=name, model=model, side=side))
    values = pd.concat(runs).groupby(["world", "model", "side"])["value"]
    print(values.agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
