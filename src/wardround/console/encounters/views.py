"""What the API says of an encounter study."""

from typing import Self

import numpy as np

from wardround.console.encounters.store import EncounterStore
from wardround.console.shapes import Schema, records
from wardround.encounters.settings import ATTENDING


class Score(Schema):
    question: str
    model: str
    metric: str
    value: float | None
    low: float | None
    high: float | None


class EncounterOverview(Schema):
    description: str
    caveats: list[str]
    is_synthetic: bool
    models: list[str]
    attending: list[str]
    scores: list[Score]

    @classmethod
    def of(cls, store: EncounterStore) -> Self:
        plainest = np.where(store.scores["question"].str.startswith("mortality"), "auroc", "accuracy")
        scores = store.scores.loc[store.scores["metric"] == plainest, list(Score.model_fields)]
        return cls(
            **{name: store.manifest[name] for name in ("description", "caveats")},
            is_synthetic=any(model.card.data.synthetic for model in store.models(None).values()),
            models=store.kinds,
            attending=[kind for kind in store.kinds if kind in ATTENDING],
            scores=[Score(**row) for row in records(scores)],
        )


class EncounterRow(Schema):
    encounter_id: str
    split: str
    age: float | None
    sex: str | None
    codes: int
    died: float | None
