"""A study's blinded review: drawn once, and summed up whenever it is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.files.errors import WardroundError, recorded_warnings
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.outputs import write_csv
from wardround.studies.opening import StudyFolder, find_studies
from wardround.studies.review.cases import FOLDER, KIND, ReviewSettings, draw_cases
from wardround.studies.review.ratings import Ratings
from wardround.studies.review.summary import agreement, rates

_COLUMNS = [
    *("rater", "case", "stay_id", "step", "stratum", "source", "action", "dose"),
    *("is_safe", "is_preferred", "own_action", "own_dose", "rated_at"),
]


@dataclass(frozen=True)
class Review:
    path: Path
    cases: pd.DataFrame
    """case, stay_id, step, stratum, source, action, dose. It unblinds the review."""
    ratings: pd.DataFrame
    """A row for each rater, case and source."""
    summary: pd.DataFrame
    """source, cases, ratings; and preferred, unsafe and same_as_own, each with _low and _high"""
    agreement: pd.DataFrame
    """question, items, agreement, alpha"""
    warnings: tuple[str, ...] = field(default_factory=recorded_warnings)


def open_review(study: StudyFolder) -> tuple[StudyFolder, Ratings] | None:
    if stored_kind(path := study.inside(FOLDER)) != KIND:
        return None
    return StudyFolder(path, read_manifest(path, KIND, "")), Ratings(path / "ratings.sqlite")


def run_review(folder: Path, given: Mapping[str, Any]) -> Review:
    """Other settings draw the cases again, unless someone has begun."""
    if not (study := find_studies(folder)[0]):
        raise WardroundError(f"{folder} holds no sepsis study. Give a folder that 'demo' or 'sepsis study' wrote.")
    drawn = ReviewSettings.gather(found[0].manifest["settings"]) if (found := open_review(study)) else None
    settings = ReviewSettings.gather(given, defaults=drawn.model_dump() if drawn else None)
    if settings != drawn:
        if found and found[1].has_answers():
            raise WardroundError(f"{found[0].path} has ratings of other cases. Move that folder away to start again.")
        draw_cases(study, settings, study.inside(FOLDER))
        found = open_review(study)
    assert found
    review, answers = found
    cases = review.table("doses.parquet")
    ratings = cases.merge(answers.table(), on=["case", "action"])
    ratings = ratings.assign(own_dose=ratings["own_action"].map(review.manifest["actions"].__getitem__))[_COLUMNS]
    tables = {"ratings": ratings, "summary": rates(ratings), "agreement": agreement(ratings)}
    for name, table in tables.items():
        write_csv(table, review.path / f"{name}.csv")
    return Review(review.path, cases, ratings, tables["summary"], tables["agreement"])
