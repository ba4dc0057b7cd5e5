"""From a trajectory table to a model folder. Test patients are set aside before anything is fitted."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.files.errors import WardroundError, warn
from wardround.files.outputs import stored_folder
from wardround.learning.devices import choose_device
from wardround.learning.folders import KIND
from wardround.learning.split import split_of
from wardround.learning.training import fit, seeded
from wardround.sepsis.models.storage import new_model, save
from wardround.sepsis.networks.encoding import Encoding
from wardround.sepsis.networks.model import Card, Split
from wardround.sepsis.networks.settings import ModelKind, TrainingSettings
from wardround.sepsis.split import FEWEST_STAYS, SHARES
from wardround.sepsis.trajectories.imputation import choose_donors
from wardround.sepsis.trajectories.scaling import scale
from wardround.sepsis.trajectories.table import TableLike, Trajectories, read_for_training


@dataclass(frozen=True)
class Training:
    """Where a model was written, and how training went."""

    path: Path
    description: str
    history: pd.DataFrame
    """epoch, updates, training_loss, validation_loss"""
    validation_loss: float
    baseline_loss: float
    """The same loss for the actions' frequencies, or for a predictor that says "no change"."""


def train(data: TableLike, kind: ModelKind, out: Path, settings: TrainingSettings, device_name: str) -> Training:
    device = choose_device(device_name)
    with stored_folder(out, KIND) as draft, seeded(settings.seed, device):
        everyone = read_for_training(data)
        splits = _splits(everyone, settings)
        known = everyone.take(np.flatnonzero(splits != "test"))
        is_training = splits[splits != "test"] == "train"
        training = known.take(np.flatnonzero(is_training))
        if training.rows.filter(["action", "fluid_ml"]).isna().all(axis=None):
            raise WardroundError(f"{everyone.name} has no treated stay in the training split. Add stays.")

        card = _card(training, kind, settings)
        donors = None
        if card.holds_patient_rows:
            donors = choose_donors(scale(card.encoding.state, training.values(card.encoding.state_names)))
            warn(f"{out} will hold {len(donors):,} rows of training patients, to impute from. Guard it like the data.")
        model = new_model(card, donors, device)

        stays, loss = model.lessons(known)
        taught, checked = (stays[(stays.length > 0) & (is_training[stays.first] == side)] for side in (True, False))
        if not len(taught):
            raise WardroundError(f"{everyone.name} has no training stay with two rows, so no next state to learn.")
        if len(taught) < FEWEST_STAYS:
            warn(f"Only {len(taught)} training stays: too few to learn from. Do not trust this model's answers.")
        validation, judged_on = known.take(np.flatnonzero(~is_training)), "validation"
        if not len(checked):
            warn("No stay can validate the model, so it is judged on its training stays, which flatters it.")
            checked, validation, judged_on = taught, training, "training"

        history = fit(
            f"Training {kind}",
            model.network,
            loss,
            lambda random: taught.cut(settings.context, random).shuffled(settings.batch_size, random),
            list(model.scoring_batches(checked.cut(settings.context))),
            settings,
        )
        save(model, history, draft)

    best, (baseline, baseline_loss) = history["validation_loss"].min(), model.baseline(training, validation)
    measure = "squared error" if kind == "predictor" else "log loss"
    hindsight = ", told the true outcome" + (" and next scores" if kind == "medt" else "")
    description = (
        f"{kind}, trained on {len(taught):,} stays. On {len(checked):,} {judged_on} stays"
        f"{hindsight if card.encoding.returns else ''}, its {measure} is {best:.3f}; "
        f"'{baseline}' gives {baseline_loss:.3f}."
    )
    if best >= baseline_loss:
        warn(f"The model does no better than '{baseline}'.")
    return Training(out, description, history, best, baseline_loss)


def _splits(trajectories: Trajectories, settings: TrainingSettings) -> np.typing.NDArray[np.str_]:
    rows = trajectories.rows
    if "split" not in rows:
        return split_of(rows["patient_id"], settings.split_seed, SHARES)
    if "split_seed" in settings.model_fields_set and settings.split_seed != trajectories.cohort.get("split_seed"):
        warn(
            f"{trajectories.name} has a split column, which overrides the split seed. Set the seed in 'sepsis cohort'."
        )
    return rows["split"].to_numpy(dtype=str)


def _card(training: Trajectories, kind: ModelKind, settings: TrainingSettings) -> Card:
    people = "\n".join(sorted(set(training.rows["patient_id"])))
    seed = training.cohort.get("split_seed") if "split" in training.rows else settings.split_seed
    return Card(
        model=kind,
        settings=settings,
        split=Split(seed=seed, training_people=hashlib.sha256(people.encode()).hexdigest()),
        cohort={
            name: training.cohort[name] for name in ("outcome", "window", "step_hours", "synthetic") if training.cohort
        },
        holds_patient_rows=settings.imputation == "neighbours",
        encoding=Encoding.fit(training, kind, settings),
    )
