"""The paper's Algorithm 1: a policy and the state predictor take turns, for many patients at once."""

import hashlib
from functools import partial

import numpy as np
import pandas as pd
import torch

from wardround.arrays import Floats
from wardround.files.errors import WardroundError, listed, warn
from wardround.learning.batching import Windows
from wardround.sepsis.courses import Course
from wardround.sepsis.networks.model import Model
from wardround.sepsis.networks.stepping import Stepper
from wardround.sepsis.policies.policy import Chances, Policy, softmax
from wardround.sepsis.policies.sampling import draw_actions
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.trajectories.goals import Goals
from wardround.sepsis.trajectories.scoring import SCORES
from wardround.sepsis.trajectories.table import Trajectories

MOST_STEPS = 200
_STAYS_PER_BATCH = 512


def roll_out(
    policy: Policy | Chances,
    predictor: Predictor,
    trajectories: Trajectories,
    goals: Goals | None,
    *,
    steps: int,
    history: int,
    greedy: bool,
    seed: int,
) -> pd.DataFrame:
    """Each stay's course after its first `history` rows: `steps` + 1 states, and the action taken in each."""
    if isinstance(policy, Policy):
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
    foreseen = {*predictor.columns, *(SCORES if predictor.can_score else ())}
    if missing := [name for name in policy.columns if name not in foreseen]:
        raise WardroundError(f"The predictor does not predict {listed(missing)}. Train both with the same preset.")


def _draws(stay: str, seed: int, steps: int) -> Floats:
    """A stay's own random numbers, so that its course does not depend on the other stays."""
    return np.random.default_rng(list(hashlib.sha256(f"{seed}:{stay}".encode()).digest())).random(steps)


def _courses(
    policy: Policy | Chances,
    predictor: Predictor,
    known: Trajectories,
    goals: Goals | None,
    steps: int,
    draws: Floats | None,
) -> pd.DataFrame:
    stays, history = len(known.stays), int(known.stays.length[0])
    course, foreseeing = Course(known, predictor, steps), _stepper(predictor, known)
    ask = _Following(policy, goals, known).ask if isinstance(policy, Policy) else partial(_ask_afresh, policy)
    actions = np.empty((stays, steps), np.intp)

    for step, now in enumerate(range(history - 1, history - 1 + steps)):
        if step:
            _advance(predictor, foreseeing, course, now)
        actions[:, step] = chosen = draw_actions(ask(course, now), None if draws is None else draws[:, step])
        foreseeing.history.action[:, -1] = torch.as_tensor(chosen)
        course.extend(now + 1, chosen, predictor.next_state(course.at(now, predictor.columns), foreseeing.answer()))

    horizon = np.tile(np.arange(steps + 1), stays)
    labels = known.labels.iloc[np.repeat(known.stays.ends, steps + 1)].reset_index(drop=True)
    treatments = predictor.encoding.treatments.describe(actions.ravel()).astype({"action": "Int64"})
    treatments.index = pd.Index(np.flatnonzero(horizon < steps))
    front = labels.rename(columns={"step": "from_step"}).assign(horizon=horizon)
    return front.join(treatments).join(course.since(history - 1))


def _stepper(model: Model, known: Trajectories) -> Stepper:
    shape = (len(known.stays), int(known.stays.length[0]))
    return Stepper(model.network, model.steps(known).map(lambda part: part.unflatten(0, shape)))


def _advance(model: Model, stepper: Stepper, course: Course, step: int) -> None:
    state, scores = (course.at(step, names) for names in (model.encoding.state_names, model.encoding.acuity_names))
    unknown = np.full(len(state), model.encoding.treatments.count)
    stepper.append(model.encode(state, course.last_actions, unknown, scores, scores, np.full(len(state), step)))


def _ask_afresh(policy: Chances, course: Course, step: int) -> Floats:
    chances = policy(course.table(step))[step :: step + 1]
    if chances[:, course.treatments.count :].any():
        raise WardroundError(f"The predictor knows {course.treatments.count} actions. Train it with more 'actions'.")
    return chances


class _Following:
    """One of our own policies, which need not read the history again at each step."""

    def __init__(self, policy: Policy, goals: Goals | None, known: Trajectories) -> None:
        self._policy, self._goals, self._stepper = policy, goals or policy.goals(), _stepper(policy, known)

    def ask(self, course: Course, step: int) -> Floats:
        policy, stepper = self._policy, self._stepper
        first, scores = (course.at(each, policy.encoding.acuity_names) for each in (0, step))
        if step == stepper.history.action.shape[1]:
            # In the history, a goal gives way to what came of it, as in training.
            stepper.history.goal[:, -1] = policy.scaled_goals(scores)
            stepper.history.action[:, -1] = torch.as_tensor(course.last_actions)
            _advance(policy, stepper, course, step)
        stepper.history.goal[:, -1] = policy.scaled_goals(self._goals(scores, first, np.full(len(scores), step)))
        return softmax(stepper.answer())
