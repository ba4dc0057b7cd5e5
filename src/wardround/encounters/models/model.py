"""What every model of encounters is, and can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from torch import Tensor

from wardround.arrays import Floats, Indices
from wardround.encounters.bags import Bags
from wardround.encounters.facts import Facts, is_outcome
from wardround.encounters.models.unknown_codes import name_unknown_codes
from wardround.encounters.reading import read_encounters
from wardround.encounters.settings import ModelKind, Task, TrainingSettings
from wardround.encounters.table import Encounters
from wardround.encounters.tasks import TaskExamples
from wardround.encounters.vocabulary import Vocabulary
from wardround.files.errors import WardroundError, recall, warn
from wardround.files.frames import TableLike
from wardround.files.settings import Settings
from wardround.learning.batching import Windows
from wardround.learning.roster import Roster

ProbabilityBatches = Iterator[tuple[Indices, Floats]]
"""Batch by batch: some encounters, and a row of probabilities for each."""

MOST_ROWS = 50_000_000
_NODES_PER_BATCH = 4096


class EncounterCard(Settings):
    model: ModelKind
    task: Task
    settings: TrainingSettings
    data: Facts
    """Its `hours` and `split_seed` are the ones that the model was trained with."""
    training_people: str
    """A checksum."""
    death_rate: float | None
    """The share of training encounters with the outcome, whatever that is."""
    vocabulary: Vocabulary


class Model(ABC):
    def __init__(self, card: EncounterCard, arrays: Mapping[str, Tensor]) -> None:
        self.card, self.vocabulary, self.examples = card, card.vocabulary, TaskExamples(card.task, card.vocabulary)
        self.counted = {name: array for name, array in arrays.items() if not name.startswith("network.")}
        """What was fitted by counting, not by gradients."""
        self.roster: Roster | None = None
        self.warnings: tuple[str, ...] = ()
        """Those of its training."""

    def arrays(self) -> dict[str, Tensor]:
        return self.counted

    @abstractmethod
    def batch_probabilities(self, bags: Bags, chosen: Windows) -> tuple[Indices, Floats]: ...

    @cached_property
    def prevalence(self) -> Floats:
        """Each output's probability, for someone who knows nothing of the encounter."""
        if is_outcome(self.card.task):
            return np.array([self.card.death_rate])
        counts = np.array([each.encounters for each in self.vocabulary.entries], dtype=float)
        held = counts[self.vocabulary.tokens["entry"].to_numpy()[self.examples.targets]]
        return np.asarray(held / (self.vocabulary.encounters + 1 if self.card.task == "medications" else held.sum()))

    def batches(self, bags: Bags, encounters: Indices | None = None) -> Iterator[Windows]:
        return (bags.windows if encounters is None else bags.windows[encounters]).in_order(_NODES_PER_BATCH)

    def probabilities(self, bags: Bags, encounters: Indices | None = None) -> ProbabilityBatches:
        for chosen in self.batches(bags, encounters):
            which, probabilities = self.batch_probabilities(bags, chosen)
            if self.card.task == "diagnosis":
                # Codes are distinct, so one that is in view is not the hidden one.
                held = bags.of(which).presence(len(self.vocabulary.kinds))[:, self.examples.targets]
                probabilities = probabilities * (held.toarray() == 0)
                probabilities /= probabilities.sum(1, keepdims=True).clip(1e-300)
            yield which, probabilities

    def read(self, source: TableLike | Encounters) -> Encounters:
        """New encounters, as the model would have had them."""
        table = (
            source
            if isinstance(source, Encounters)
            else read_encounters(source, labels=False, history=self.vocabulary.reads_history)
        )
        table, hours = table.known_by(self.card.data.hours), self.card.data.hours
        if table.facts.hours not in (None, hours):
            expected = "the whole stay" if hours is None else f"{hours:g} hours"
            warn(f"{table.name} ends at hour {table.facts.hours:g}, and the model learnt from {expected}.")
        if (
            self.card.data.has_prediction_times
            and table.facts.is_retrospective
            and table.facts.origin != Facts().origin
        ):
            warn(f"{table.name} holds whole stays, and the model learnt from what was known at its labels' times.")
        # An encounter that was over by the cut-off has its discharge codes, which the model was never meant to meet.
        is_over = (table.encounters["stay_hours"] <= (hours or -np.inf)).to_numpy()
        if is_over.any():
            warn(f"{table.name}: {is_over.sum():,} encounters were over by hour {hours:g}, so ignore their answers.")
        name_unknown_codes(self.vocabulary, table if is_over.all() else table.take(~is_over))
        recall(self.card.model, self.warnings)
        return self.vocabulary.shown(table)

    def predict(self, table: TableLike | Encounters, top: int | None = None) -> pd.DataFrame:
        """encounter_id and probability; for the code tasks also code, system and description, likeliest first."""
        if self.card.task == "pretraining":
            raise WardroundError("This model is only pretrained. Fine-tune it with --pretrained, or use 'embed'.")
        if top is not None and top < 1:
            raise WardroundError(f"--top cannot be {top}. Give 1 or more.")
        read, each = self.read(table), min(top or self.examples.outputs, self.examples.outputs)
        if len(read) * each > MOST_ROWS:
            raise WardroundError(f"That is {len(read) * each:,} rows, and the limit is {MOST_ROWS:,}. Give --top.")
        outputs, probabilities = np.zeros((len(read), each), np.intp), np.zeros((len(read), each))
        for which, batch in self.probabilities(self.examples.open_questions(self.vocabulary.encode(read))):
            outputs[which] = np.argsort(-batch, kind="stable")[:, :each]
            probabilities[which] = np.take_along_axis(batch, outputs[which], 1)
        ids = read.encounters["encounter_id"].repeat(each).reset_index(drop=True)
        result = pd.DataFrame({"encounter_id": ids, "probability": probabilities.ravel()})
        if is_outcome(self.card.task):
            return result
        entries = (self.vocabulary.entries[at] for at in self.vocabulary.tokens["entry"][self.examples.targets])
        codes = pd.DataFrame(entry.model_dump(include={"code", "system", "description"}) for entry in entries)
        return result.join(codes[["code", "system", "description"]].iloc[outputs.ravel()].reset_index(drop=True))

    def embed(self, table: TableLike) -> pd.DataFrame:
        """encounter_id, and one vector as e_0, e_1, ..."""
        raise WardroundError(
            f"A {self.card.model} model has no vectors. Give a transformer, gct, shallow or deep model."
        )


class PrevalenceBaseline(Model):
    def batch_probabilities(self, bags: Bags, chosen: Windows) -> tuple[Indices, Floats]:
        return bags.owner[chosen.first], np.tile(self.prevalence, (len(chosen), 1))
