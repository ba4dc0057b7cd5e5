"""Cheap policies for the worlds with exact answers, each as [state, action]."""

import numpy as np
import pandas as pd


def softmax(scores):
    probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def greedy(values):
    return np.eye(values.shape[1])[values.argmax(axis=1)]


def patchy(world, share, elsewhere, rng):
    """Optimal in a random share of the states."""
    return np.where(rng.random((len(world.start), 1)) < share, world.clinicians(1), elsewhere)


def icu_sepsis_policies(world):
    """Three families, with true survival from 0.79 to 0.86."""
    rng, usual = np.random.default_rng(0), world.clinicians(0)
    policies = {f"skill {skill}": world.clinicians(skill) for skill in (0.11, 0.35, 0.65, 0.87)}
    policies |= {f"patchy {share}": patchy(world, share, usual, rng) for share in (0.2, 0.4, 0.6, 0.8)}
    for sharpness in (10, 25, 50, 100):
        policies[f"tilted {sharpness}"] = softmax(np.log(usual + 1e-300) + sharpness * world.optimal_values)
    return {name: policy for name, policy in policies.items() if 0.79 <= world.exact_value(policy) <= 0.86}


def oberst_sontag_policies(world):
    """Four families of six."""
    rng, values, policies = np.random.default_rng(0), world.optimal_values, {}
    for skill in (0.1, 0.3, 0.5, 0.7, 0.8, 0.9):
        policies[f"skill {skill}"] = world.clinicians(skill)
    for temperature in (0.01, 0.02, 0.04, 0.08, 0.15, 0.3):
        policies[f"softmax {temperature}"] = softmax(values / temperature)
    for noise in (0.02, 0.05, 0.1, 0.15, 0.25, 0.5):
        policies[f"mistaken {noise}"] = greedy(values + rng.normal(0, noise, values.shape))
    for share in (0.2, 0.4, 0.6, 0.7, 0.8, 0.9):
        policies[f"patchy {share}"] = patchy(world, share, world.untrained, rng)
    return policies


def near_the_clinicians(world, skill, gain):
    """Policies whose true gain over clinicians of this skill is known by construction."""
    rng, usual = np.random.default_rng(0), world.clinicians(skill)
    value, is_bolder = world.exact_value(usual), rng.random((len(world.start), 1)) < 0.5

    def first_to_gain(family, least):
        """The amounts just below and just above where a rising family gains `least`."""
        low, high = 0.0, 1.0
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if world.exact_value(family(middle)) - value < least else (low, middle)
        return family(low), family(high)

    def uneven(amount):
        return np.where(is_bolder, world.clinicians(amount), world.clinicians(skill - 0.1))

    def tilted(amount):
        return softmax(np.log(usual + 1e-300) + 30 * amount * world.optimal_values)

    return {
        "the same": usual,
        "a little worse": world.clinicians(skill - 0.01),
        "different, no better": first_to_gain(uneven, 0)[0],
        "more skilled": first_to_gain(world.clinicians, gain)[1],
        "tilted": first_to_gain(tilted, gain)[1],
        "far": world.clinicians(0.9),
    }


def blind_policies(world, skill):
    """Policies that read none of the confounders, so that they can be valued from logs that lack them."""
    seen = [world.chart[name] for name in world.chart if name not in world.confounders]
    visits = np.bincount(world.episodes(world.clinicians(skill), 20_000, 0)["state"], minlength=len(world.start)) + 1e-9

    def averaged(by_state):
        totals = pd.DataFrame(by_state * visits[:, None]).groupby(seen).transform("sum")
        return totals.div(pd.Series(visits).groupby(seen).transform("sum"), axis=0).to_numpy()

    copy, best = averaged(world.clinicians(skill)), greedy(averaged(world.optimal_values))
    return {"copy": copy, "bolder copy": softmax(1.5 * np.log(copy)), "part optimal": 0.8 * copy + 0.2 * best}
