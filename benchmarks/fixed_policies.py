"""Cheap policies for the simulators with exact answers, each as [state, action]."""

import numpy as np
import pandas as pd


def softmax(scores):
    probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def greedy(values):
    return np.eye(values.shape[1])[values.argmax(axis=1)]


def among_the_usual(world, usual):
    """The best, the worst and the commonest of the actions that are at least a quarter as likely as the commonest."""
    is_usual = usual >= usual.max(axis=1, keepdims=True) / 4
    return {
        "best usual dose": greedy(np.where(is_usual, world.optimal_values, -np.inf)),
        "worst usual dose": greedy(np.where(is_usual, -world.optimal_values, -np.inf)),
        "commonest dose": greedy(usual),
    }


def of_varied_skill(world, usual):
    optimal, uniform = world.clinicians(1), np.full_like(usual, 1 / world.actions)
    return {
        "a fifth optimal": 0.8 * usual + 0.2 * optimal,
        "a fifth random": 0.8 * usual + 0.2 * uniform,
        "softly optimal": softmax(world.optimal_values / 0.1),
        "optimal": optimal,
    }


def overdosing(world, usual):
    highest = np.eye(world.actions)[-1]
    return {f"highest dose in {share:.0%}": (1 - share) * usual + share * highest for share in (0.12, 0.3, 0.6)} | {
        "middle dose": 0 * usual + np.eye(world.actions)[1]
    }


def blind(world, usual):
    """Policies that read none of the confounders, so that they can be valued from logs that lack them."""
    seen = [world.chart[name] for name in world.chart if name not in world.confounders]
    visits = np.bincount(world.episodes(usual, 20_000, 0)["state"], minlength=len(world.start)) + 1e-9

    def averaged(by_state):
        totals = pd.DataFrame(by_state * visits[:, None]).groupby(seen).transform("sum")
        return totals.div(pd.Series(visits).groupby(seen).transform("sum"), axis=0).to_numpy()

    copy, best = averaged(usual), greedy(averaged(world.optimal_values))
    return {"copy": copy, "bolder copy": softmax(1.5 * np.log(copy)), "part optimal": 0.8 * copy + 0.2 * best}
