"""Small trajectory tables and tiny models."""

import warnings

import numpy as np
import pandas as pd

import wardround

TINY = {"layers": 1, "width": 16, "heads": 2, "max_updates": 3, "device": "cpu"}


def train_tiny(data, model, out, **settings):
    wardround.sepsis_train(data, model, out, **(TINY | settings))
    return wardround.load(out)


def two_steps(stays, seed=0, treated=(0.5, 0.5)):
    """Survival is 0.4, plus 0.2 for treating a frail patient at first, plus 0.3 for then repeating the first action.

    `treated` is how often the clinicians first treat the hale and the frail. The second state does not show the
    first action, so only history does.
    """
    rng = np.random.default_rng(seed)
    frail = rng.integers(0, 2, stays)
    first, second = rng.random(stays) < np.take(treated, frail), rng.random(stays) < 0.5
    died = rng.random(stays) > 0.4 + 0.2 * first * frail + 0.3 * (first == second)
    return pd.DataFrame(
        {
            "stay_id": np.repeat(np.arange(stays), 2),
            "step": np.tile([0, 1], stays),
            "frail": np.repeat(frail, 2),
            "action": np.column_stack([first, second]).ravel().astype(int),
            "died": np.repeat(died, 2).astype(int),
        }
    )


def own_table(stays=40, longest=6, seed=0):
    """Nothing like a cohort: text ids, three numbered actions, rewards, and its own features and score."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, longest + 1, stays)
    rows = lengths.sum()
    return pd.DataFrame(
        {
            "stay_id": np.repeat([f"case {number}" for number in range(stays)], lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
            "sugar": rng.normal(7, 2, rows).round(2),
            "ketones": np.where(rng.random(rows) < 0.3, np.nan, rng.lognormal(0, 1, rows).round(2)),
            "acuity_pain": rng.integers(0, 4, rows),
            "action": rng.integers(0, 3, rows),
            "reward": rng.normal(0, 1, rows).round(2),
        }
    )


def said(work, *arguments, **named):
    """The result, and the Python warnings that came with it as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", wardround.WardroundWarning)
        result = work(*arguments, **named)
    return result, "\n".join(str(each.message) for each in caught)


def so_far(steps, moments):
    """What a cohort knew up to each stay's moment."""
    known = steps[steps["time"] <= steps["stay_id"].map(moments)]
    return known.drop(columns=["fluid_ml", "vasopressor", "died", "end_reason"]).reset_index(drop=True)


def steps_of(folder, out, **settings):
    return pd.read_parquet(wardround.sepsis_cohort(folder, out, **settings).path / "steps.parquet")
