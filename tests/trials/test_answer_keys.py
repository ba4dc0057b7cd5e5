"""The estimator's arithmetic, with the nuisance models that lmtp and Hernán and Robins used."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

from wardround.evaluation.trials.sequential import Step, sdr, weighted_mean, weights

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")


def glm(x, y):
    if set(np.unique(y)) != {0, 1}:
        return LinearRegression().fit(x, y).predict
    fit = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(x, y)
    return lambda rows: fit.predict_proba(rows)[:, 1]


def regression(logged, assigned, z):
    predict = glm(logged, z)
    return predict(logged), predict(assigned)


def step(stays, logged, assigned, follows=None):
    """As lmtp does, by stacking. For a rule that ignores the natural dose, it gives a stay that strays no weight."""
    p = glm(np.vstack([logged, assigned]), np.repeat([0, 1], len(stays)))(logged)
    ratio = p / (1 - p) if follows is None else follows * np.maximum(p, 0.5) / (1 - np.maximum(p, 0.5))
    return Step(stays, ratio, partial(regression, logged, assigned))


def recorded(data, *key):
    results = pd.read_csv(data / "causal-keys" / "lmtp_results.csv").set_index(
        ["data", "policy", "learner", "estimator"]
    )
    return pytest.approx(results.loc[(*key, "sdr"), ["estimate", "se"]].tolist(), abs=1e-4)


def with_error(z):
    return [z.mean(), z.std(ddof=1) / np.sqrt(len(z))]


@pytest.mark.parametrize("policy", ["minus_one", "minus_one_as_factor"])
def test_sim_t4(data, policy):
    table, steps = pd.read_csv(data / "causal-keys" / "sim_t4.csv.gz"), []

    def design(rows):
        doses = rows.filter(like="A_").astype(pd.CategoricalDtype(range(6))) if policy != "minus_one" else None
        return (
            rows if doses is None else rows.filter(like="L_").join(pd.get_dummies(doses, drop_first=True))
        ).to_numpy(float)

    for time in range(1, 5):
        logged, dose = table.loc[:, "L_1" : f"A_{time}"], table[f"A_{time}"]
        steps.append(
            step(np.arange(len(table)), design(logged), design(logged.assign(**{dose.name: dose - (dose >= 2)})))
        )
    assert with_error(sdr(table["Y"].to_numpy(), steps)) == recorded(data, "sim_t4", policy, "SL.glm")


@pytest.mark.parametrize(
    ("policy", "learner"),
    [("always", "SL.glm"), ("never", "SL.glm"), ("if_L", "SL.glm"), ("if_L", "SL.glm.interaction")],
)
def test_three_steps_with_deaths(data, policy, learner):
    table, steps = pd.read_csv(data / "causal-keys" / "three_steps.csv.gz"), []
    design = PolynomialFeatures(1 + (learner != "SL.glm"), interaction_only=True, include_bias=False).fit_transform
    for time in range(1, 4):
        logged = table.loc[:, : f"A{time}"].filter(regex="[WLA]").dropna()
        dose = {"always": 1, "never": 0, "if_L": logged[f"L{time}"]}[policy]
        follows = (logged[f"A{time}"] == dose).to_numpy()
        steps.append(
            step(logged.index.to_numpy(), design(logged), design(logged.assign(**{f"A{time}": dose})), follows)
        )
    assert with_error(sdr(1 - table["Y3"].to_numpy(), steps)) == recorded(data, "three_steps", policy, learner)


def test_nhefs(data):
    table = pd.read_csv(data / "causal-keys" / "nhefs.csv.gz")
    numbers = table[["age", "smokeintensity", "smokeyrs", "wt71"]].pipe(lambda each: (each - each.mean()) / each.std())
    categories = pd.get_dummies(table[["sex", "race", "education", "exercise", "active"]].astype(str), drop_first=True)
    x, outcome, quit = (
        np.hstack([numbers, numbers**2, categories], dtype=float),
        table["wt82_71"].to_numpy(),
        table["qsmk"].to_numpy(),
    )
    known = np.flatnonzero(~np.isnan(outcome))
    p = glm(x[known], quit[known])(x[known])

    def weighted(arm):
        ratio = (quit[known] == arm) / np.where(arm, p, 1 - p)
        return weighted_mean(outcome[known], weights(len(known), [(np.arange(len(known)), ratio)])[-1])

    def standardised(arm):
        logged, assigned = (
            np.column_stack([x, each, each * table["smokeintensity"]]) for each in (quit, 0 * quit + arm)
        )

        def fitted(z):
            predict = glm(logged[known], z[known])
            return predict(logged), predict(assigned)

        return sdr(outcome, [Step(np.arange(len(x)), np.zeros(len(x)), fitted)]).mean()

    assert weighted_mean(outcome[known], quit[known]) - weighted_mean(outcome[known], 1 - quit[known]) == pytest.approx(
        2.540581, abs=1e-3
    )
    assert weighted(1) - weighted(0) == pytest.approx(3.440535, abs=1e-3)
    assert [standardised(1), standardised(0)] == pytest.approx([5.178841, 1.660267], abs=1e-3)
