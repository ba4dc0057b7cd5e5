"""Several sources' cohorts side by side. The first is the one that the others validate."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.clinical.outcomes import OUTCOME_WORDS
from wardround.files.folders import read_manifest, stored_kind
from wardround.learning.split import FEWEST_TO_REPORT, is_small
from wardround.studies.overlap import overlap
from wardround.trajectories.reading import COHORT
from wardround.trajectories.table import Trajectories

_RULES = {"culture": "Sepsis-3, by an antibiotic with a culture", "antibiotics": "Sepsis-3, by antibiotics alone"}
_SELDOM_KNOWN = 0.2
"""Of the share of rows where the first source knows a variable."""


def about_sources(sources: Sequence[tuple[Trajectories, Path | None]]) -> list[dict[str, Any]]:
    """Of each table and its folder. `overlap` says why a further source is no external validation, if it is none."""
    main = sources[0][0]
    return [
        about_source(table, folder) | {"overlap": overlap(main, table) if place else ""}
        for place, (table, folder) in enumerate(sources)
    ]


def about_source(table: Trajectories, folder: Path | None) -> dict[str, Any]:
    manifest = read_manifest(folder, COHORT, "") if folder and stored_kind(folder) == COHORT else {}
    first, cohort = table.rows.iloc[table.stays.first], table.cohort
    return {
        "source": "A simulator" if cohort.get("synthetic") else manifest.get("database", "A table"),
        "version": manifest.get("version") or "not stated",
        "rule": _RULES[cohort.get("infection") or "culture"] if manifest else "the table's own",
        "outcome": OUTCOME_WORDS.get(cohort.get("outcome", ""), "the table's own"),
        "stays": len(first),
        "people": first["patient_id"].nunique(),
        "hospitals": first["site"].nunique() if "site" in first else 1,
    }


def compared(tables: Sequence[Trajectories]) -> pd.DataFrame:
    """source (its place), variable, known, mean, standardised_difference.

    A variable's mean is at the first decision, and a dose's over all of them. `known` is a share of all rows.
    """
    own, rows = tables[0], []
    for name in (*own.rows.columns.intersection(["died"]), *own.treatments, *own.features, *own.acuities):
        for place, table in enumerate(tables):
            values = (
                table.rows[name]
                if name in table.rows and name not in table.categories
                else pd.Series(np.nan, index=table.rows.index)
            )
            is_dose = name in own.treatments
            given = values[table.is_treated] if is_dose else values
            known = (given if is_dose else values.iloc[table.stays.first]).dropna()
            is_shown = table.rows["patient_id"][known.index].nunique() >= FEWEST_TO_REPORT
            is_shown &= not (known.isin((0, 1)).all() and is_small(known.sum(), len(known) - known.sum()))
            rows.append(
                (place, name, given.notna().mean(), *((known.mean(), known.var()) if is_shown else (np.nan,) * 2))
            )
    found = pd.DataFrame(rows, columns=["source", "variable", "known", "mean", "variance"])
    mean, variance = (
        found["variable"].map(found[found["source"] == 0].set_index("variable")[each]) for each in ("mean", "variance")
    )
    spread = np.sqrt((found.pop("variance") + variance) / 2)
    return found.assign(
        standardised_difference=((found["mean"] - mean) / spread.where(spread > 0)).where(found["source"] > 0)
    )


def lacking(comparison: pd.DataFrame, place: int) -> list[str]:
    """The first source's variables that this one lacks, or seldom knows."""
    known = comparison.pivot_table("known", "variable", "source", sort=False)
    return list(known.index[known[place] < _SELDOM_KNOWN * known[0]])


def further_source(place: int) -> str:
    """What its warnings are said to be about."""
    return f"Validation source {place}"


def own_warnings(messages: Iterable[str], folder: Path) -> tuple[str, ...]:
    """Without the further sources', which are in their own sections. A page does not say where its folder lies."""
    return tuple(
        each.replace(f"{folder}{os.sep}", "") for each in messages if not re.match(r"Validation source \d", each)
    )


def warnings_of(place: int, messages: Iterable[str], folder: Path) -> list[str]:
    """A further source's."""
    said = (each.partition(": ")[2] for each in messages if each.startswith(f"{further_source(place)}: "))
    return list(own_warnings(said, folder))
