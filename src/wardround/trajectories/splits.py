"""How people are divided, and how few are too few."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wardround.arrays import Splits
from wardround.files.settings import Settings
from wardround.learning.split import split_of

SHARES = {"train": 0.70, "validation": 0.15, "test": 0.15}
FEWEST_STAYS = 200


class SplitSettings(Settings):
    split_seed: int = 0
    """A person's split is a hash of their id and this seed, unless the table has its own."""
    folds: int | None = Field(default=None, ge=2, le=20)
    """Divide the people into this many folds, in place of the 70/15/15 split."""
    fold: int = Field(default=0, ge=0)
    """With `folds`: the one that is the test split, counted from 0. Of the other people, 15% validate."""

    @model_validator(mode="after")
    def _is_one_of_the_folds(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold ({self.fold}) must be less than folds ({self.folds})")
        return self

    @property
    def given_split_seed(self) -> int | None:
        return self.split_seed if "split_seed" in self.model_fields_set else None


def fold_splits(people: Iterable[str], seed: int, folds: int, fold: int) -> Splits:
    """Each person is tested in one fold."""
    people = list(people)
    is_tested = split_of(people, seed, {str(each): 1 / folds for each in range(folds)}) == str(fold)
    others = {"validation": SHARES["validation"], "train": 1 - SHARES["validation"]}
    return np.where(is_tested, "test", split_of((f"fold {fold}:{each}" for each in people), seed, others))
