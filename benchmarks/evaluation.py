"""Is the evaluation right where the truth is known?

python -m benchmarks.evaluation --out DIR [--logs N] [PART ...]

Each run is a fresh log, scored by `wardround.sepsis_evaluate`. Run again, it carries on where it stopped.
"""

import argparse
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import wardround
from benchmarks import fixed_policies
from wardround.simulators.catalogue import Simulator
from wardround.studies.jobs import Jobs

PAPER_STAYS, SMALL_STAYS = 19_633, 3000
ESTIMATORS = ["fqe", "wdr", "wis", "pdwis"]
ICU, SIMULATOR = "icu-sepsis", "oberst-sontag"


def measure(name, skill, stays, seed, policies, hide=False):
    """Logs of the paper's size are split as usual, so 15% are scored. Small ones are scored whole."""
    world = Simulator(world=name).tabular
    episodes, usual = world.episodes(world.clinicians(skill), stays, seed), world.exact_value(world.clinicians(skill))
    logs = world.table(episodes).drop(columns=list(world.confounders) if hide else [])
    tables = {
        title: episodes[["stay_id", "step"]].join(pd.DataFrame(policy[episodes["state"]]).add_prefix("p_"))
        for title, policy in policies().items()
    }
    evaluation = wardround.sepsis_evaluate(logs, tables, external=stays < PAPER_STAYS)
    truth = np.array([world.exact_value(policy) for policy in policies().values()])
    return {"runs": judged(evaluation, tables).assign(truth=truth, true_gain=(truth - usual).round(9), log=seed)}


def judged(evaluation, names):
    values = evaluation.estimates.pivot(index="policy", columns="estimator", values="value")
    wdr = evaluation.estimates.query("estimator == 'wdr'").set_index("policy")
    runs = evaluation.verdicts.set_index("policy").loc[list(names)].join(values[ESTIMATORS])
    runs = runs.join(wdr[["ess", "gain_low", "gain_high"]].add_prefix("plain_")).reset_index()
    return runs.assign(mean=values.loc["clinicians", "observed"], is_distrusted=bool(evaluation.distrust))


def gather(jobs, title, name, skill, stays, seeds, make_policies, hide=False):
    policies = cache(lambda: make_policies(Simulator(world=name).tabular))
    inputs = {"world": name, "skill": skill, "stays": stays, "hide": hide}
    works = {seed: partial(measure, name, skill, stays, seed, policies, hide) for seed in seeds}
    return pd.concat(jobs.tables(f"{title}-{seed}", inputs, work)["runs"] for seed, work in works.items())


def errors(runs):
    """Where weights give no estimate, the clinicians' mean stands in."""
    guesses = runs[[*ESTIMATORS, "mean"]].apply(lambda column: column.fillna(runs["mean"]))
    return guesses.sub(runs["truth"], axis=0).abs().mean()


def accuracy(jobs, logs):
    half = gather(jobs, "icu-half", ICU, 0.5, PAPER_STAYS, range(101, 104), fixed_policies.icu_sepsis_policies)
    own = gather(jobs, "icu-own", ICU, 0, PAPER_STAYS, [104], fixed_policies.icu_sepsis_policies)
    print(f"{half['policy'].nunique()} policies, true survival {half['truth'].min():.3f} to {half['truth'].max():.3f}")
    return pd.DataFrame(
        {
            title: {**errors(runs), **runs["verdict"].value_counts()}
            for title, runs in (("optimal half the time", half), ("its own clinicians", own))
        }
    )


def ranking(jobs, logs):
    rows = {}
    for skill, seeds in ((0, range(201, 206)), (0.5, range(206, 209))):
        runs = gather(jobs, "ranking", SIMULATOR, skill, PAPER_STAYS, seeds, fixed_policies.oberst_sontag_policies)
        for name in ESTIMATORS:
            by_log = [log for _, log in runs.groupby("log")]
            ranks = pd.Series([log[name].corr(log["truth"], method="spearman") for log in by_log])
            regrets = pd.Series([log["truth"].max() - log.set_index("truth")[name].idxmax() for log in by_log])
            rows[f"skill {skill}", name] = {
                "error": errors(runs)[name],
                "rank correlation": ranks.mean(),
                "lowest": ranks.min(),
                "median regret": regrets.median(),
                "worst regret": regrets.max(),
            }
    print(f"{runs['policy'].nunique()} policies, true values {runs['truth'].min():.2f} to {runs['truth'].max():.2f}")
    return pd.DataFrame(rows).T


def verdict_rates(runs):
    runs = runs.reset_index(drop=True)
    given, gain = ~runs["is_withheld"], runs["true_gain"]
    rates = {
        "true gain": gain,
        "estimated": runs["gain"],
        "effective sample": runs["plain_ess"],
        "withheld": ~given,
        "holds the truth": gain.between(runs["gain_low"], runs["gain_high"]).where(given),
        "uncorrected": gain.between(runs["plain_gain_low"], runs["plain_gain_high"]).where(given),
        "better": runs["verdict"] == "better",
        "worse": runs["verdict"] == "worse",
        "distrusted": runs["is_distrusted"],
    }
    table = pd.DataFrame(rates).astype(float)
    return pd.concat([table.groupby(runs["policy"], sort=False).mean(), table.mean().to_frame("all").T])


def verdicts(jobs, logs):
    policies = partial(fixed_policies.near_the_clinicians, skill=0.5, gain=0.1)
    return verdict_rates(gather(jobs, "verdicts", SIMULATOR, 0.5, SMALL_STAYS, range(5000, 5000 + logs), policies))


def icu_verdicts(jobs, logs):
    policies = partial(fixed_policies.near_the_clinicians, skill=0.5, gain=0.01)
    return verdict_rates(gather(jobs, "icu-verdicts", ICU, 0.5, SMALL_STAYS, range(2000, 2000 + logs // 10), policies))


def hospital(jobs, logs):
    """Continuous states, and policies that read history: models are frozen, and scored on other cohorts."""
    training = cache(lambda: wardround.world_logs("hospital", stays=SMALL_STAYS, seed=3000))
    models = {
        name: jobs.folder(
            name, {}, lambda out, name=name: wardround.sepsis_train(training(), name, out, preset="quick")
        ).path
        for name in ("bc", "dt", "medt")
    }
    truth = jobs.tables(
        "truth", {}, lambda: {"truth": wardround.world_value("hospital", models, stays=10_000, seed=2999)}
    )

    def score(seed):
        logs = wardround.world_logs("hospital", stays=SMALL_STAYS, seed=seed)
        return {"runs": judged(wardround.sepsis_evaluate(logs, models, external=True), models)}

    runs = pd.concat(
        jobs.tables(f"hospital-{seed}", {}, partial(score, seed))["runs"] for seed in range(3001, 3001 + logs // 10)
    )
    return verdict_rates(runs.assign(true_gain=runs["policy"].map(truth["truth"].set_index("policy")["gain"])))


def confounding(jobs, logs):
    parts, policies = {}, partial(fixed_policies.blind_policies, skill=0.8)
    for title in ("recorded", "hidden"):
        runs = gather(jobs, title, SIMULATOR, 0.8, SMALL_STAYS, range(301, 306), policies, hide=title == "hidden")
        figures = runs[["policy", "truth", "mean", *ESTIMATORS[:3]]].assign(
            **{verdict: runs["verdict"] == verdict for verdict in ("better", "worse")},
            distrusted=runs["is_distrusted"],
        )
        parts[title] = figures.groupby("policy").mean()
    return pd.concat(parts)


PARTS = {part.__name__: part for part in (accuracy, ranking, verdicts, icu_verdicts, hospital, confounding)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--logs", type=int, default=100, help="fresh logs for the verdicts")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", wardround.WardroundWarning)
    jobs = Jobs(arguments.out)
    for name in arguments.parts:
        print(f"\n{name}")
        print(PARTS[name](jobs, arguments.logs).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
