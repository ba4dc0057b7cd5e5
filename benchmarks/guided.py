"""Does `guided` raise the true value, where the truth is known, and do other learners?

python -m benchmarks.guided --out DIR --python PYTHON_WITH_D3RLPY [--models guided d3rlpy-cql] [--worlds icu noisy]

This measures the learners, and is no evidence about patients. Run again, it carries on where it stopped.
"""

import argparse
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

import wardround
from benchmarks import peers
from benchmarks.guided_worlds import worlds
from wardround.studies.jobs import Jobs

MODELS = ("guided", "bcq", "cql", "medt", "d3rlpy-bcq", "d3rlpy-cql")
THRICE = ("icu", "noisy", "two-organs", "slow-harm")
"""Where `guided` has three seeds."""
WITH_ALL = ("noisy", "two-organs")


def ours(world, model, seed):
    with tempfile.TemporaryDirectory() as scratch:
        wardround.sepsis_train(world.logs(seed), model, Path(scratch), seed=seed)
        return world.value(wardround.load(scratch))


def runs(names, models):
    for model, name, seed in product(models, names, (1, 2, 3)):
        has_seed = seed == 1 or (model == "guided" and name in THRICE)
        if has_seed and (model == "guided" or name in WITH_ALL):
            yield name, model, seed


def main():
    known = worlds()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--python", required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--worlds", nargs="+", choices=known, default=list(known))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", wardround.WardroundWarning)
    jobs = Jobs(arguments.out)

    def once(name, work):
        return jobs.tables(name, {}, lambda: {"run": pd.DataFrame({"value": [work()]})})["run"]["value"].item()

    for name, model, seed in runs(arguments.worlds, arguments.models):
        world, peer = known[name], model.removeprefix("d3rlpy-")
        work = partial(ours, world, model, seed)
        if peer != model:
            settings = peers.searched(arguments.python, peer, known, once)
            work = partial(peers.value, arguments.python, world, peer, seed, settings)
        value, usual = once(f"{name}-{model}-{seed}", work), once(f"{name}-clinicians", partial(world.value, None))
        gap = f", {world.gap_closed(value):.1%} of the gap" if world.tabular else ""
        print(f"{name}, {model}, seed {seed}: {value:.3f} against {usual:.3f}{gap}", flush=True)


if __name__ == "__main__":
    main()
