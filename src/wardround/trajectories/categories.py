"""Text columns with few values, as one 0/1 indicator for each level."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wardround.files.tables import TRUTH, UNKNOWN

Categories = Mapping[str, tuple[str, ...]]
"""Each column's levels."""


def indicator(column: str, level: str) -> str:
    return f"{column}={level}"


def indicators(categories: Categories) -> list[str]:
    return [indicator(column, level) for column, levels in categories.items() for level in levels]


def level_key(text: str) -> str:
    """Spellings that differ only in letter case or spaces are one level. So are Y, yes and 1."""
    plain = " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".0")
    return TRUTH.get(plain, plain)


def levels_in(text: "pd.Series[str]") -> tuple[str, ...]:
    """Each in its commonest spelling, in alphabetical order."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings: dict[str, str] = {}
    for spelling in counts.index:
        spellings.setdefault(level_key(spelling), " ".join(spelling.split()))
    return tuple(sorted((level for key, level in spellings.items() if key not in UNKNOWN), key=str.casefold))


def as_levels(text: "pd.Series[str]", levels: Sequence[str]) -> "pd.Series[str]":
    """Spelt as the levels are, and empty where it is none of them."""
    spelt = {level_key(level): level for level in levels}
    place, distinct = pd.factorize(text.astype("string").fillna(""))
    known = pd.array([spelt.get(level_key(spelling), "") for spelling in distinct], dtype="string")
    return pd.Series(known.take(place), text.index)


def encoded(text: "pd.Series[str]", column: str, levels: Sequence[str]) -> pd.DataFrame:
    """The column's text, and its indicators. They are all NaN where the level is unknown."""
    known = as_levels(text, levels)
    place = pd.Index(list(levels), dtype="string").get_indexer(pd.Index(known))
    # An unknown level has the place -1.
    values = np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])[place]
    names = [indicator(column, level) for level in levels]
    return pd.concat([known.rename(column), pd.DataFrame(values, text.index, names)], axis=1)


def with_text(rows: pd.DataFrame, categories: Categories) -> pd.DataFrame:
    """Each category's text, from its indicators."""
    texts = {}
    for column, levels in categories.items():
        is_level = rows[[indicator(column, level) for level in levels]].to_numpy(dtype=float) == 1
        texts[column] = np.select(list(is_level.T), levels, "") if levels else ""
    return rows.assign(**texts)
