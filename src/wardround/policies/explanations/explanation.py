"""The tables that explain one recommendation."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.clinical.outcomes import OUTCOME_WORDS
from wardround.clinical.variables import label_of, reading
from wardround.files.errors import WardroundError, recorded_warnings
from wardround.policies.card import ModelCard
from wardround.policies.explanations.attention import token_relevance
from wardround.policies.explanations.decision import Decision, Input, Variable
from wardround.policies.policy import Policy
from wardround.trajectories.actions import ActionSpace
from wardround.trajectories.categories import indicator, indicators
from wardround.trajectories.goals import Goals
from wardround.trajectories.table import Trajectories


@dataclass(frozen=True)
class Explanation:
    stay_id: str
    step: float
    about_model: str
    recommendation: str
    actions: pd.DataFrame
    """action, its doses, probability"""
    goals: pd.DataFrame
    """organ, current, goal"""
    relevance: pd.DataFrame
    """step, input, method, relevance, shift"""
    variables: pd.DataFrame
    """variable, label, reading, value, typical, shift, effect; the most important first"""
    action_space: ActionSpace
    is_guided: bool = False
    warnings: tuple[str, ...] = field(default_factory=recorded_warnings)


def explain(policy: Policy, stay: Trajectories, step: float | None, goals: Goals) -> Explanation:
    """Explain the decision at `step` of one stay, or at its last row."""
    if not policy.is_explainable:
        raise WardroundError(
            f"A {policy.card.model} model has no attention to explain. Give a medt, guided, dt or bc model."
        )
    steps, stay_id = stay.rows["step"].to_numpy(), stay.rows["stay_id"].iloc[0]
    if step is not None and step not in steps:
        raise WardroundError(f"Stay {stay_id} has no step {step:g}. Its steps run from {steps[0]:g} to {steps[-1]:g}.")
    step = steps[-1] if step is None else step
    so_far = policy.in_own_levels(stay.take(np.flatnonzero(steps <= step)))
    so_far.require_an_answer(so_far.stays.ends)
    decision = Decision(policy, so_far, goals)
    encoding = policy.encoding
    goal_table = {
        "organ": [organ.name for organ in encoding.organs],
        "current": decision.window.values(encoding.acuity_names)[-1],
        "goal": decision.goals,
    }
    actions = encoding.action_space.describe(np.arange(encoding.action_space.count)).assign(
        probability=decision.probabilities
    )
    tables = actions, pd.DataFrame(goal_table), _relevance(decision), _variables(decision)
    words, is_guided = _in_words(decision), policy.network.temperature > 1
    if overruled := policy.overruled(so_far, goals, decision.action):
        alone = policy.action_space.words(overruled.action)
        words += f" The critic overruled the policy's own transformer, which prefers {alone}."
    return Explanation(stay_id, float(step), _about(policy.card), words, *tables, policy.action_space, is_guided)


def _about(card: ModelCard) -> str:
    text = f"Model: {card.model}"
    if "synthetic" in card.cohort:
        text += ", trained on synthetic patients" if card.cohort["synthetic"] else ", trained on a cohort"
    if "outcome" in card.cohort:
        hindsight = ", chosen retrospectively" if card.cohort["window"] == "paper" else ""
        text += f"{hindsight}. Outcome: {OUTCOME_WORDS[card.cohort['outcome']]}"
    return f"{text}."


def _in_words(decision: Decision) -> str:
    hours = decision.policy.card.cohort.get("step_hours")
    period = f" for the next {hours:g} hours" if hours else ""
    what = decision.policy.action_space.words(decision.action)
    probability = f"{decision.probabilities[decision.action]:.0%}".replace("100%", "over 99%")
    return f"Recommendation{period}: {what} (probability {probability})."


def _relevance(decision: Decision) -> pd.DataFrame:
    inputs, network = decision.inputs(), decision.policy.network
    shift = decision.shift(decision.without([[each] for each in inputs]))
    shares = token_relevance(decision)

    def token(each: Input) -> int:
        """The token that carries an input, or -1 for one that joins after the transformer."""
        if each.name in network.tokens:
            return each.place * len(network.tokens) + network.tokens.index(each.name)
        return each.place + 1 if each.name == "dose" else -1

    # Inputs that share a token, or have none, divide their relevance by what removing each one does.
    tokens = np.array([token(each) for each in inputs])
    part = pd.Series(shift + 1e-12).groupby(tokens).transform(lambda among: among / among.sum())
    columns = {
        "step": decision.window.labels["step"].to_numpy()[[each.place for each in inputs]],
        "input": [each.name for each in inputs],
        "method": np.where(tokens < 0, "attribution", "attention"),
        "relevance": part * np.append(shares, 1.0)[tokens],
        "shift": shift,
    }
    return pd.DataFrame(columns)


def _variables(decision: Decision) -> pd.DataFrame:
    """A category is one variable. Its `value` is 1 if it is at its commonest level, and otherwise 0."""
    encoding, now = decision.policy.encoding, decision.window.rows.iloc[-1]
    coded = set(indicators(encoding.categories))
    rows, removals = [], []
    for column in encoding.state:
        if column.name not in coded:
            value = float(now[column.name])
            rows.append((column.name, reading(column.name, value), value, column.median))
            removals.append([Variable(column.name)])
    for name, level in encoding.commonest_levels.items():
        rows.append((name, now[name] or "unknown", float(now[indicator(name, level)]), 1.0))
        removals.append([Variable(coded_name) for coded_name in indicators({name: encoding.categories[name]})])
    probabilities: Floats = decision.without(removals)
    variables = pd.DataFrame(rows, columns=["variable", "reading", "value", "typical"])
    variables.insert(1, "label", variables["variable"].map(label_of))
    variables["shift"] = decision.shift(probabilities)
    variables["effect"] = decision.tempered[decision.action] - probabilities[:, decision.action]
    return variables.sort_values("shift", ascending=False, kind="stable", ignore_index=True)
