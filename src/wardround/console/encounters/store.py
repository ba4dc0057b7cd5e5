"""An encounter study, opened: its encounters, and each question's first-fold models."""

import numpy as np
import pandas as pd

from wardround.console.folders import StudyFolder
from wardround.console.shapes import NotFoundError
from wardround.encounters.models.model import Model
from wardround.encounters.models.storage import load
from wardround.files.errors import require_one_of


class EncounterStore:
    def __init__(self, study: StudyFolder, device: str) -> None:
        self.manifest, questions = study.manifest, study.manifest["models"]
        self.kinds = [
            kind for kind in next(iter(questions.values())) if all(kind in each for each in questions.values())
        ]
        self._models: dict[str, dict[str, Model]] = {
            kind: {question: load(study.inside(paths[kind]), device) for question, paths in questions.items()}
            for kind in self.kinds
        }
        self.scores = study.table("scores.csv").query("group == 'all'")
        self.encounters, self._codes = (
            study.table(f"results/console/{name}.parquet") for name in ("encounters", "codes")
        )
        self._place = {each: place for place, each in enumerate(self.encounters["encounter_id"])}
        self._starts = np.append(np.flatnonzero(~self._codes["encounter_id"].duplicated()), len(self._codes))

    def models(self, kind: str | None) -> dict[str, Model]:
        """By question."""
        return self._models[require_one_of("model", kind or self.kinds[0], self.kinds)]

    def rows(self, encounter_id: str) -> pd.DataFrame:
        if (place := self._place.get(encounter_id)) is None:
            raise NotFoundError(f"This study has no encounter '{encounter_id}'.")
        return self._codes.iloc[self._starts[place] : self._starts[place + 1]]

    def split(self, encounter_id: str) -> str:
        return str(self.encounters["split"].iloc[self._place[encounter_id]])
