"""From an encounter table to a model. Test people are set aside before anything is fitted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wardround.encounters.links.em import fit_links
from wardround.encounters.models import pretrained as pretraining
from wardround.encounters.models.baselines import Trees, fit_logistic
from wardround.encounters.models.model import EncounterCard, PrevalenceBaseline
from wardround.encounters.models.neural import ExampleBatch, Neural
from wardround.encounters.models.storage import new_model, save
from wardround.encounters.networks.gct import count_pairs
from wardround.encounters.reading import read_encounters
from wardround.encounters.settings import (
    ATTENDING,
    MODEL_KINDS,
    NETWORKS,
    TASKS,
    ModelKind,
    Task,
    TrainingSettings,
    training_settings,
)
from wardround.encounters.table import Encounters
from wardround.encounters.tasks import LEFT_OUT, Examples, TaskExamples
from wardround.encounters.vocabulary import Bags, Vocabulary
from wardround.files.errors import WardroundError, listed, require_one_of, warn
from wardround.files.folders import stored_folder
from wardround.files.frames import TableLike
from wardround.learning.checkpoints import Checkpoint
from wardround.learning.devices import choose_device
from wardround.learning.folders import ENCOUNTER_MODEL
from wardround.learning.split import checksum
from wardround.learning.training import Training, fit, seeded

FEWEST_ENCOUNTERS = 500


@dataclass(frozen=True)
class Job:
    task: Task
    kind: ModelKind
    settings: TrainingSettings
    pretrained: Neural | None = None

    def __post_init__(self) -> None:
        if self.kind == "trees" and self.task != "mortality":
            raise WardroundError(f"trees predict only mortality. For {self.task}, the plain baseline is linear.")
        if self.kind not in NETWORKS and self.task == "pretraining":
            raise WardroundError(f"Only a network can be pretrained: {listed(NETWORKS)}.")

    @classmethod
    def gather(
        cls,
        data: TableLike,
        task: str,
        model: str,
        preset: str,
        given: Mapping[str, Any],
        file: str | PathLike[str] | None,
        pretrained: str | PathLike[str] | None,
        device: str,
    ) -> tuple[Encounters, Self]:
        """From what a user gave. The settings are checked before the table is read."""
        chosen, kind = require_one_of("task", task, TASKS), require_one_of("model", model, MODEL_KINDS)
        start = pretraining.open_pretrained(Path(pretrained), kind, device) if pretrained else None
        own = TrainingSettings.gather(given, file, pretraining.inherited(start.card) if start else None).model_dump(
            exclude_unset=True
        )
        cls(chosen, kind, training_settings(preset, chosen, kind, 0, own))
        table = read_encounters(data)
        return table, cls(chosen, kind, training_settings(preset, chosen, kind, len(table), own), start)


def train(table: Encounters, job: Job, out: Path, device: str, *, quiet: bool = False) -> Training:
    with stored_folder(out, ENCOUNTER_MODEL) as draft:
        model, report = learn(table, job, device, quiet=quiet, checkpoint=draft.checkpoint)
        save(model, report.history, draft)
    return replace(report, path=out)


def learn(
    table: Encounters, job: Job, device_name: str, *, quiet: bool = False, checkpoint: Path | None = None
) -> tuple[Neural | Trees, Training]:
    settings, device = job.settings, choose_device(device_name)
    timely = table.cut(settings.hours)
    splits = timely.splits(settings.split_seed, settings.test_sites)
    training, validation = (timely.take(splits == name) for name in ("train", "validation"))
    card, roster = _card(training, job), timely.take(np.isin(splits, ("train", "validation"))).roster()
    if job.pretrained:
        pretraining.check_agreement(job.pretrained, card, timely, splits)
        roster = roster + job.pretrained.roster if job.pretrained.roster else roster
    examples, bags = TaskExamples(job.task, card.vocabulary), card.vocabulary.encode(training)
    train = examples.for_scoring(bags, training)
    _require_answers(table.name, job.task, train)
    validation_examples, judged_on = examples.for_scoring(card.vocabulary.encode(validation), validation), "validation"
    if not (len(validation_examples.asked) if job.task == "mortality" else validation_examples.answers.nnz):
        warn("No encounter can validate the model, so it is judged on its training encounters, which flatters it.")
        validation_examples, judged_on = train, "training"
    if len(train.asked) < FEWEST_ENCOUNTERS and not quiet:
        warn(f"Only {len(train.asked)} training encounters: too few to learn from. Do not trust this model's answers.")

    counted = count_pairs(examples.visible(bags), card.vocabulary) if job.kind == "gct" else {}
    if job.kind in ATTENDING and settings.learn_links:
        counted |= fit_links(bags, card.vocabulary)
    with seeded(settings.seed, device):
        model = new_model(card, counted, device)
        if isinstance(model, Trees):
            history = model.fit(train, validation_examples)
        elif (job.kind, job.task) == ("linear", "mortality"):
            history = fit_logistic(model, train, validation_examples, training.encounters["patient_id"])
        else:
            model.start_from(examples.visible(bags))
            if job.pretrained:
                pretraining.copy_weights(job.pretrained, model)
            title = None if quiet else f"Training {job.kind}"
            kept_at = (
                Checkpoint(checkpoint, __name__, card.model_dump_json(), table.fingerprint, device.type)
                if checkpoint
                else None
            )
            history = descend(title, model, training, bags, validation_examples, kept_at)

    model.roster, model.warnings, kept = roster, table.warnings, settings.kept_loss(history)
    baseline = _prevalence_loss(PrevalenceBaseline(card, {}), validation_examples)
    description = (
        f"{job.kind} for {job.task}, trained on {len(train.asked):,} encounters. On {len(validation_examples.asked):,} "
        f"{judged_on} encounters its log loss is {kept:.3f}; the prevalence baseline gives {baseline:.3f}."
    )
    if job.task in LEFT_OUT and (unasked := len(training) - len(train.asked)):
        description += f" {unasked:,} training encounters with {LEFT_OUT[job.task]} were left out."
    if over := len(table) - len(timely):
        description += f" {over:,} encounters were over by hour {settings.hours:g}, and were left out."
    if job.task == "mortality" and card.data.is_retrospective:
        description += " It reads the whole stay, so it is retrospective, and no early warning."
    if kept >= baseline and not quiet:
        warn(f"The {job.kind} model does no better than the prevalence baseline.")
    return model, Training(Path(), description, history, kept, baseline)


def descend(
    title: str | None,
    model: Neural,
    training: Encounters,
    bags: Bags,
    validation_examples: Examples,
    checkpoint: Checkpoint | None = None,
) -> pd.DataFrame:
    settings = model.card.settings

    def epoch(rng: np.random.Generator) -> Iterator[ExampleBatch]:
        sampled = model.examples.for_training(bags, training, rng).sampled(settings.sampled_codes, model.is_read, rng)
        batches = sampled.bags.windows[sampled.asked].shuffled(settings.batch_size, rng)
        return ((sampled, chosen) for chosen in batches)

    checks = [
        (validation_examples, chosen) for chosen in model.batches(validation_examples.bags, validation_examples.asked)
    ]
    return fit(title, model.network, model.loss, epoch, checks, settings, checkpoint)


def _card(training: Encounters, job: Job) -> EncounterCard:
    if not len(training):
        raise WardroundError(f"{training.name} has no encounter in the training split. Add encounters.")
    died, settings = training.encounters["died"], job.settings
    return EncounterCard(
        model=job.kind,
        task=job.task,
        settings=settings,
        data=training.facts.model_copy(update={"split_seed": training.split_seed(settings.split_seed)}),
        training_people=checksum(training.encounters["patient_id"]),
        death_rate=died.mean() if job.task == "mortality" and died.notna().any() else None,
        vocabulary=job.pretrained.vocabulary if job.pretrained else Vocabulary.fit(training, settings),
    )


def _require_answers(name: str, task: Task, train: Examples) -> None:
    if task == "mortality" and not len(train.asked):
        raise WardroundError(f"{name} needs the column died, with 0 or 1, to learn mortality from.")
    if task == "mortality" and train.answers.nnz in (0, len(train.asked)):
        raise WardroundError(f"{name}: all training encounters have the same outcome. Add encounters with the other.")
    if not train.answers.nnz:
        raise WardroundError(
            f"{name} has no code for the task '{task}' that several training people share. "
            "Add encounters; or, if they are cut before such codes are known, use the whole stay."
        )


def _prevalence_loss(model: PrevalenceBaseline, validation_examples: Examples) -> float:
    probabilities, hits = model.prevalence.clip(1e-6, 1 - 1e-6), validation_examples.answers.sum(0)
    if model.card.task in ("diagnosis", "pretraining"):
        return float(-(hits @ np.log(probabilities)) / hits.sum())
    shares = hits / len(validation_examples.asked)
    return float(-(shares @ np.log(probabilities) + (1 - shares) @ np.log1p(-probabilities)))
