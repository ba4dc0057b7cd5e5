"""The paper's Algorithm 1: a policy and the state predictor take turns, for many patients at once."""

import hashlib

import numpy as np
import pandas as pd
import torch

from wardround.clinical.bands import Floats
from wardround.files.errors import WardroundError, listed, warn
from wardround.learning.batching import Windows
from wardround.sepsis.networks.model import Model
from wardround.sepsis.networks.stepping import Stepper
from wardround.sepsis.policies.sampling import draw_actions
from wardround.sepsis.policies.transformer import Policy, softmax
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.trajectories.goals import Goals
from wardround.sepsis.trajectories.scoring import SCORE_INPUTS, SCORES, score_rows
from wardround.sepsis.trajectories.table import Trajectories

MOST_STEPS = 200
_STAYS_PER_BATCH = 512


def roll_out(
    policy: Policy,
    predictor: Predictor,
    trajectories: Trajectories,
    goals: Goals,
    *,
    steps: int,
    history: int,
    greedy: bool,
    seed: int,
) -> pd.DataFrame:
    """Each stay's course after its first `history` rows: `steps` + 1 states, and the action taken in each."""
    _check_pair(policy, predictor)
    if not 1 <= steps <= MOST_STEPS or history < 1:
        raise WardroundError(f"A rollout takes 1 to {MOST_STEPS} steps, after at least 1 row of history.")
    first = trajectories.stays.first[trajectories.stays.length >= history]
    if not len(first):
        raise WardroundError(f"No stay in {trajectories.name} has {history} rows. Start from a shorter history.")
    if short := len(trajectories.stays) - len(first):
        warn(f"{short} stays have fewer than {history} rows and are left out.")
    courses = []
    for start in range(0, len(first), _STAYS_PER_BATCH):
        batch = first[start : start + _STAYS_PER_BATCH]
        known = trajectories.take(Windows(batch, np.full(len(batch), history)).rows)
        draws = None if greedy else np.array([_draws(stay, seed, steps) for stay in known.rows["stay_id"].unique()])
        courses.append(_courses(policy, predictor, known, goals, steps, draws))
    return pd.concat(courses, ignore_index=True)


def _check_pair(policy: Policy, predictor: Predictor) -> None:
    if policy.encoding.treatments != predictor.encoding.treatments:
        raise WardroundError(
            "The policy and the predictor bin doses differently. Train both on the same data and edges."
        )
    foreseen = {*predictor.columns, *(SCORES if _can_score(predictor) else ())}
    if missing := [name for name in policy.columns if name not in foreseen]:
        raise WardroundError(f"The predictor does not predict {listed(missing)}. Train both with the same preset.")


def _can_score(predictor: Predictor) -> bool:
    return set(SCORE_INPUTS) <= set(predictor.columns)


def _draws(stay: str, seed: int, steps: int) -> Floats:
    """A stay's own random numbers, so that its course does not depend on the other stays."""
    return np.random.default_rng(list(hashlib.sha256(f"{seed}:{stay}".encode()).digest())).random(steps)


def _courses(
    policy: Policy, predictor: Predictor, known: Trajectories, goals: Goals, steps: int, draws: Floats | None
) -> pd.DataFrame:
    stays, history = len(known.stays), int(known.stays.length[0])
    course = _Course(known, predictor, steps)
    choosing, foreseeing = (_stepper(model, known) for model in (policy, predictor))
    organs, unknown = policy.encoding.acuity_names, np.full(stays, policy.encoding.treatments.count)
    actions = np.empty((stays, steps), np.intp)

    for step, now in enumerate(range(history - 1, history - 1 + steps)):
        asked = goals(course.at(now, organs), course.at(0, organs), np.full(stays, now))
        choosing.history.goal[:, -1] = policy.scaled_goals(asked)
        actions[:, step] = chosen = draw_actions(softmax(choosing.answer()), None if draws is None else draws[:, step])
        for stepper in (choosing, foreseeing):
            stepper.history.action[:, -1] = torch.as_tensor(chosen)
        course.extend(now + 1, predictor.next_state(course.at(now, predictor.columns), foreseeing.answer()))

        # In the history, a goal gives way to what came of it, as in training.
        choosing.history.goal[:, -1] = policy.scaled_goals(course.at(now + 1, organs))
        for model, stepper in ((policy, choosing), (predictor, foreseeing)):
            state, scores = (
                course.at(now + 1, names) for names in (model.encoding.state_names, model.encoding.acuity_names)
            )
            stepper.append(model.encode(state, chosen, unknown, scores, scores, np.full(stays, now + 1)))

    horizon = np.tile(np.arange(steps + 1), stays)
    labels = known.labels.iloc[np.repeat(known.stays.ends, steps + 1)].reset_index(drop=True)
    treatments = policy.encoding.treatments.describe(actions.ravel()).astype({"action": "Int64"})
    treatments.index = pd.Index(np.flatnonzero(horizon < steps))
    front = labels.rename(columns={"step": "from_step"}).assign(horizon=horizon)
    return front.join(treatments).join(course.since(history - 1))


def _stepper(model: Model, known: Trajectories) -> Stepper:
    shape = (len(known.stays), int(known.stays.length[0]))
    return Stepper(model.network, model.steps(known).map(lambda part: part.unflatten(0, shape)))


class _Course:
    """Logged and then predicted values in clinical units, each as [stays, steps]."""

    def __init__(self, known: Trajectories, predictor: Predictor, steps: int) -> None:
        self._predicted, self._is_scored = predictor.columns, _can_score(predictor)
        scores = score_rows(known.rows, known.stays.positions) if self._is_scored else {}
        self._values = {
            name: np.pad(
                np.reshape(known.values([name]) if name in known.rows else scores[name], (len(known.stays), -1)),
                ((0, 0), (0, steps)),
                constant_values=np.nan,
            )
            for name in dict.fromkeys([*scores, *self._predicted])
        }
        self._stays = len(known.stays)

    def at(self, step: int, names: list[str]) -> Floats:
        return np.reshape([self._values[name][:, step] for name in names], (len(names), self._stays)).T

    def extend(self, step: int, state: Floats) -> None:
        for name, values in zip(self._predicted, state.T, strict=True):
            self._values[name][:, step] = values
        if self._is_scored:
            so_far = {name: self._values[name][:, : step + 1].ravel() for name in SCORE_INPUTS}
            for name, values in score_rows(so_far, np.tile(np.arange(step + 1), self._stays)).items():
                self._values[name][:, step] = values[step :: step + 1]

    def since(self, step: int) -> pd.DataFrame:
        return pd.DataFrame({name: values[:, step:].ravel() for name, values in self._values.items()})
