"""Sepsis models to and from their folders."""

from pathlib import Path

import pandas as pd
import torch

from wardround.arrays import Floats
from wardround.files.errors import WardroundError
from wardround.files.folders import Draft
from wardround.learning.devices import choose_device
from wardround.learning.folders import SEPSIS_MODEL, read_model, training_warnings, write_model
from wardround.learning.roster import Roster
from wardround.learning.training import seeded
from wardround.sepsis.networks.model import Card, Model
from wardround.sepsis.networks.settings import Q_LEARNERS
from wardround.sepsis.policies.guided import GuidedPolicy
from wardround.sepsis.policies.imitation import Imitator
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.policies.q_learning import QLearner
from wardround.sepsis.predictor import Predictor

_DONORS = "imputation_donors"


def new_model(card: Card, donors: Floats | None, device: torch.device) -> Policy | Predictor:
    if card.model == "predictor":
        return Predictor(card, donors, device)
    if card.model == "guided":
        return GuidedPolicy(card, donors, device)
    return (QLearner if card.model in Q_LEARNERS else Imitator)(card, donors, device)


def save(model: Model, history: pd.DataFrame, draft: Draft) -> None:
    donors = {} if model.donors is None else {_DONORS: torch.tensor(model.donors)}
    roster = model.roster.arrays() if model.roster else {}
    write_model(
        draft, model.card.model_dump(mode="json"), model.network.state_dict() | donors | roster, history, model.warnings
    )


def load(folder: Path, device: str) -> Policy | Predictor:
    chosen = choose_device(device)
    with read_model(folder, SEPSIS_MODEL) as (stored, arrays), seeded(0, chosen):
        card = Card.model_validate(stored)
        model = new_model(card, arrays.pop(_DONORS).numpy() if card.holds_patient_rows else None, chosen)
        model.roster = Roster.taken_from(arrays)
        model.network.load_state_dict(arrays)
    model.warnings = training_warnings(folder)
    return model


def load_policy(folder: Path, device: str) -> Policy:
    if not isinstance(model := load(folder, device), Policy):
        raise WardroundError(f"{folder} is a state predictor, not a policy. Give a policy, such as medt.")
    return model


def load_predictor(folder: Path, device: str) -> Predictor:
    if not isinstance(model := load(folder, device), Predictor):
        raise WardroundError(f"{folder} is a policy, not a state predictor. Train one with --model predictor.")
    return model
