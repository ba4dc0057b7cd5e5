"""Does `guided` raise the true value, where the truth is known?

python -m benchmarks.guided --out DIR --python PYTHON_WITH_D3RLPY

This measures the learner, and is no evidence about patients. Run again, it carries on where it stopped.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import wardround
from benchmarks.peers import theirs
from wardround.evaluation.targets.target_policy import TargetPolicy
from wardround.simulators.catalogue import Simulator
from wardround.studies.jobs import Jobs

PAPER_STAYS, NOISE, GUIDANCES = 13_743, 0.25, (0, 0.25, 0.5, 0.75)
TRUE_STAYS, TRUE_SEED = {"hospital": 2000, "oberst-sontag": 1000, "icu-sepsis": 500}, 2**41
SMALL_WORLDS = {
    "poor": Simulator(world="oberst-sontag", skill=0),
    "middling": Simulator(world="oberst-sontag", skill=0.5),
    "near-optimal": Simulator(world="oberst-sontag"),
    "hospital": Simulator(world="hospital"),
}
ICU = Simulator(world="icu-sepsis")
OTHERS = ("bc", "dt", "medt", "bcq", "cql", "ddqn", "nfqi")


def true_value(world, target):
    return world.outcomes(target, TRUE_STAYS[world.world], TRUE_SEED).mean()


def values_of(world, logs, model, seed, guidances=(), seen=lambda table: table):
    """`seen` is what happens to a table before the policy reads it."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        wardround.sepsis_train(seen(logs), model, Path(scratch), seed=seed)
        seconds, policy = time.perf_counter() - start, wardround.load(scratch)
    variants = {model: (policy, False)} | {
        f"guidance {each}": (policy.with_guidance(each), False) for each in guidances
    }
    variants |= {"greedy bc": (policy, True)} if model == "bc" else {}
    rows = []
    for name, (each, greedy) in variants.items():
        target = TargetPolicy.of_model(name, each, greedy=greedy)
        target = replace(target, probabilities=lambda table, each=each: each.probabilities(seen(table)))
        rows.append((name, true_value(world, target), seconds))
    return pd.DataFrame(rows, columns=["policy", "value", "seconds"])


def icu_logs(stays, seed):
    logs = ICU.logs(round(stays * 85 / 70), seed)
    return logs.assign(split=np.where(logs["stay_id"] <= stays, "train", "validation"))


def noisy(seed):
    """Fresh noise on every value that is read, so that no two rows are equal."""
    rng, spread = np.random.default_rng(seed), NOISE * ICU.tabular.chart.std()
    return lambda table: table.assign(**table[spread.index] + rng.normal(0, spread, (len(table), len(spread))))


def d3rlpy_value(python, model, seed):
    world = ICU.tabular
    actions = theirs(python, world, icu_logs(PAPER_STAYS, seed), model, seed)
    return pd.DataFrame({"policy": [f"d3rlpy {model}"], "value": [world.exact_value(np.eye(world.actions)[actions])]})


def small_run(world, stays, model, seed):
    if model == "clinicians":
        return pd.DataFrame({"policy": [model], "value": [true_value(world, None)]})
    return values_of(world, world.logs(stays, seed), model, seed)


def icu_run(stays, model, seed, **options):
    return values_of(ICU, icu_logs(stays, seed), model, seed, **options)


def runs(python):
    """World, stays, seed and model; and the work."""
    for seed in (1, 2, 3):
        work = partial(icu_run, PAPER_STAYS, "guided", seed, guidances=GUIDANCES if seed == 1 else ())
        yield ("icu-sepsis", PAPER_STAYS, seed, "guided"), work
    yield ("icu-sepsis", 10 * PAPER_STAYS, 1, "guided"), partial(icu_run, 10 * PAPER_STAYS, "guided", 1)
    yield ("noisy", PAPER_STAYS, 1, "guided"), partial(icu_run, PAPER_STAYS, "guided", 1, seen=noisy(1))
    for (name, world), (stays, seeds) in product(SMALL_WORLDS.items(), {500: (1, 2, 3), 2000: (1, 2)}.items()):
        for seed in seeds:
            for model in ("clinicians", "guided", *(OTHERS if (stays, seed) == (2000, 1) else ())):
                yield (name, stays, seed, model), partial(small_run, world, stays, model, seed)
    for model in ("bcq", "cql", "ddqn"):
        yield ("icu-sepsis", PAPER_STAYS, 1, f"d3rlpy-{model}"), partial(d3rlpy_value, python, model, 1)
    for model in ("bcq", "cql", "ddqn", "medt"):
        yield ("icu-sepsis", PAPER_STAYS, 1, model), partial(icu_run, PAPER_STAYS, model, 1)


def show(results):
    is_small = results["world"].isin(SMALL_WORLDS)
    if len(icu := results[~is_small]):
        usual, best = (ICU.tabular.exact_value(ICU.tabular.clinicians(skill)) for skill in (0, 1))
        icu = icu.assign(gap_closed=(icu["value"] - usual) / (best - usual))
        print(icu.round(3).to_string(index=False), end="\n\n")
    if len(small := results[is_small]):
        values = small.pivot_table("value", ["world", "stays", "seed"], "policy", sort=False)
        gains = values["guided"] - values["clinicians"]
        print(values[["clinicians", "guided"]].round(3).to_string())
        print(f"Of {len(gains)} runs, {(gains < -0.03).sum()} fall more than 0.03 below the clinicians.\n")
        compared = values.dropna().droplevel(["stays", "seed"]).T
        print(compared.assign(mean=compared.mean(axis=1)).sort_values("mean").round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--python", required=True)
    parser.add_argument("--models", nargs="+", help="only these, such as guided d3rlpy-cql")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", wardround.WardroundWarning)
    jobs, results = Jobs(arguments.out), []
    for labels, work in runs(arguments.python):
        if not arguments.models or labels[-1] in arguments.models:
            run = jobs.tables("-".join(map(str, labels)), {}, lambda work=work: {"run": work()})["run"]
            results.append(run.assign(**dict(zip(("world", "stays", "seed"), labels, strict=False))))
    show(pd.concat(results))


if __name__ == "__main__":
    main()
