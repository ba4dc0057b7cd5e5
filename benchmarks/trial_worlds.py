"""Two small simulators with time-varying confounding: severity prompts treatment, which changes later severity."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

DECISIONS = 3


def simulate(stays, seed, *, is_dose, effect, strategy=None, unknown=False):
    """A trajectory table. The treatment helps the sick and harms the well, by `effect`; with 0 it is a placebo."""
    rng, column = np.random.default_rng(seed), "dose" if is_dose else "action"
    age, severity, before = rng.normal(size=stays), rng.normal(size=stays), np.zeros(stays)
    is_in, died, rows = np.ones(stays, bool), np.zeros(stays, bool), []
    for step in range(DECISIONS):
        marker = 0.6 * severity + rng.normal(0, 0.8, stays)
        urge = 0.9 * severity + 0.4 * (marker > 0.5) - 0.3 * age + 0.6 * np.minimum(before, 1)
        given = (rng.logistic(size=stays) < urge + (1.2 if is_dose else -0.3)) * 1.0
        given *= np.exp(0.3 * urge + rng.normal(0, 0.5, stays)) if is_dose else 1
        now = pd.DataFrame(
            {"stay_id": range(stays), "step": step, "years": age, "severity": severity, "marker": marker}
        )
        now[column] = given
        if strategy:
            now = now.assign(**strategy(now))
        rows.append(now[is_in])
        before = now[column].to_numpy()
        help_given = effect * np.tanh(before) / np.tanh(1) * np.tanh(2 * severity)
        dies = is_in & (rng.logistic(size=stays) < -3 + 0.8 * severity + 0.15 * marker**2 + 0.3 * age - help_given)
        severity = 0.7 * severity + 0.1 * age - 0.5 * help_given + rng.normal(0, 0.6, stays)
        died |= dies
        is_in &= ~dies & (rng.logistic(size=stays) > -2.5 - severity)
    died |= is_in & (rng.logistic(size=stays) < -2.3 + severity)
    table = pd.concat(rows).sort_values(["stay_id", "step"], ignore_index=True)
    is_lost = unknown & (rng.logistic(size=stays) < table.groupby("stay_id")["severity"].last() - 2)
    return table.assign(died=np.where(is_lost, np.nan, died)[table["stay_id"]])


def true_survival(strategy, stays=1_000_000, **world):
    return 1 - simulate(stays, 0, strategy=strategy, **world).groupby("stay_id")["died"].first().mean()


ACTION_STRATEGIES = {
    "if severe": lambda rows: {"action": (rows["severity"] > 0) * 1},
    "never": lambda rows: {"action": 0},
}
DOSE_STRATEGIES = {
    "half": lambda rows: {"dose": rows["dose"] / 2},
    "nine tenths": lambda rows: {"dose": 0.9 * rows["dose"]},
    "cap": lambda rows: {"dose": rows["dose"].clip(upper=1)},
    "floor if severe": lambda rows: {"dose": np.where(rows["severity"] > 0, rows["dose"].clip(lower=1), rows["dose"])},
}


def rare_outcome(stays, seed, *, mortality, followers, decisions=1, odds_ratio=1):
    """About `followers` stays are treated at every decision, the sick more often. Only they get the `odds_ratio`."""
    rng = np.random.default_rng(seed)
    severity, share = rng.normal(size=stays), (followers / stays) ** (1 / decisions)
    chance = expit(logit(share) + 0.3 * severity)
    treated = rng.random((stays, decisions)) < chance[:, None]
    # The spread of severity raises the mean risk, by about this much on the log odds.
    risk = expit(logit(mortality) - 0.125 + 0.5 * severity + np.log(odds_ratio) * treated.all(axis=1))
    first = pd.DataFrame({"stay_id": range(stays), "severity": severity, "died": (rng.random(stays) < risk) * 1})
    table = first.loc[first.index.repeat(decisions)].reset_index(drop=True)
    return table.assign(step=np.tile(range(decisions), stays), action=treated.ravel() * 1)


def by_hospital(stays, seed, *, hospitals):
    """One row a person, and a placebo. The hospitals that give it most have the fewest deaths."""
    rng = np.random.default_rng(seed)
    site, age = rng.integers(hospitals, size=stays), rng.normal(size=stays)
    quality = rng.permutation(np.linspace(-1.5, 1.5, hospitals))[site]
    treated, died = (rng.logistic(size=stays) < odds for odds in (quality, -1 + 0.5 * age - quality))
    return pd.DataFrame(
        {"site": [f"H{number}" for number in site], "years": age, "drug": treated * 1, "died": died * 1}
    )
