"""From a trajectory table to a model folder. Test patients are set aside before anything is fitted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wardround.arrays import Flags
from wardround.files.errors import WardroundError, warn
from wardround.files.folders import stored_folder
from wardround.learning.batching import Windows
from wardround.learning.checkpoints import Checkpoint
from wardround.learning.devices import choose_device
from wardround.learning.folders import SEPSIS_MODEL
from wardround.learning.split import checksum, split_of
from wardround.learning.training import Training, fit, seeded
from wardround.sepsis.models.storage import new_model, save
from wardround.sepsis.networks.encoding import Encoding
from wardround.sepsis.networks.model import Card, Split
from wardround.sepsis.networks.settings import ModelKind, TrainingSettings, sized
from wardround.sepsis.split import FEWEST_STAYS
from wardround.sepsis.trajectories.imputation import choose_donors
from wardround.sepsis.trajectories.scaling import scale
from wardround.sepsis.trajectories.table import Trajectories

_COHORT_FACTS = ("database", "outcome", "window", "synthetic")


def train(everyone: Trajectories, kind: ModelKind, out: Path, settings: TrainingSettings, device_name: str) -> Training:
    device = choose_device(device_name)
    with stored_folder(out, SEPSIS_MODEL) as draft, seeded(settings.seed, device):
        splits = everyone.splits(settings.given_split_seed)
        known = everyone.take(np.flatnonzero(splits != "test"))
        is_training = splits[splits != "test"] == "train"
        training = everyone.treated_training(splits)

        settings = sized(settings, kind, len(training.stays), len(training.rows))
        card = _card(training, kind, settings)
        donors = None
        if card.holds_patient_rows:
            donors = choose_donors(scale(card.encoding.state, training.values(card.encoding.state_names)))
            warn(f"The model's folder holds {len(donors):,} rows of training patients. Guard it like the data.")
        model = new_model(card, donors, device)

        if settings.training_share < 1:
            known, is_training = _share_of(known, is_training, settings.training_share)
        model.roster, model.warnings = model.roster_of(known), everyone.warnings
        stays, loss = model.lessons(known)
        taught, checked = (stays[(stays.length > 0) & (is_training[stays.first] == side)] for side in (True, False))
        if not len(taught):
            raise WardroundError(f"{everyone.name} has no training stay with a step to learn from. Add longer stays.")
        if len(taught) < FEWEST_STAYS:
            warn(f"Only {len(taught)} training stays: too few to learn from. Do not trust this model's answers.")
        validation, judged_on = known.take(np.flatnonzero(~is_training)), "validation"
        if not len(checked):
            warn("No stay can validate the model, so it is judged on its training stays, which flatters it.")
            checked, validation, judged_on = taught, training, "training"

        def epoch(random: np.random.Generator) -> Iterator[Windows]:
            model.begin_epoch()
            return taught.cut(settings.context, random).shuffled(settings.batch_size, random)

        remark = model.prepare(known, taught, checked)
        checks = list(model.scoring_batches(checked.cut(settings.context)))
        checkpoint = Checkpoint(draft.checkpoint, __name__, card.model_dump_json(), known.fingerprint, device.type)
        history = fit(f"Training {kind}", model.learner, loss, epoch, checks, settings, checkpoint)
        kept, baseline = settings.kept_loss(history), model.baseline(training, validation)
        if baseline and kept >= baseline[1]:
            warn(f"The {kind} model does no better than '{baseline[0]}'.")
        save(model, history, draft)

    description = f"{kind}, trained on {len(taught):,} stays."
    if not baseline:
        return Training(out, f"{description} Only 'sepsis evaluate' can say how good it is.", history, kept, None)
    measure = "squared error" if kind == "predictor" else "log loss"
    hindsight = ", told the true outcome" + (" and next scores" if card.encoding.organs else "")
    description += (
        f" On {len(checked):,} {judged_on} stays{hindsight if card.encoding.returns else ''}, "
        f"its {measure} is {kept:.3f}; '{baseline[0]}' gives {baseline[1]:.3f}."
    )
    return Training(out, f"{description} {remark}".strip(), history, kept, baseline[1])


def _share_of(known: Trajectories, is_training: Flags, share: float) -> tuple[Trajectories, Flags]:
    """Without some training people. A smaller share is part of every larger one."""
    people = "share of " + known.rows["patient_id"]
    is_kept = ~is_training | (split_of(people, 0, {"in": share, "out": 1 - share}) == "in")
    return known.take(np.flatnonzero(is_kept)), is_training[is_kept]


def _card(training: Trajectories, kind: ModelKind, settings: TrainingSettings) -> Card:
    seed = training.cohort.get("split_seed") if "split" in training.rows else settings.split_seed
    return Card(
        model=kind,
        settings=settings,
        split=Split(seed=seed, training_people=checksum(training.rows["patient_id"])),
        cohort={name: value for name, value in training.cohort.items() if name in _COHORT_FACTS}
        | ({"step_hours": training.step_hours} if training.step_hours else {}),
        holds_patient_rows=settings.imputation == "neighbours",
        encoding=Encoding.fit(training, kind, settings),
    )
