"""What a site's own names stand for."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.files.errors import nearest
from wardround.files.tables import plain_name
from wardround.sources.concepts import BY_TABLE, IGNORED, UNMAPPED
from wardround.sources.long import files


class Names:
    """One name may be in several tables, and mean something else in each."""

    def __init__(self, path: Path | None, drugs: Collection[str]) -> None:
        self._concepts = BY_TABLE | {"infusions": (*BY_TABLE["infusions"], *drugs)}
        self._theirs = self._read(path) if path else {}

    def meanings(self, table: str, names: "pd.Series[str]") -> pd.DataFrame:
        """concept and concentration."""
        found = [self._meaning(table, name) for name in names]
        return pd.DataFrame(found, names.index, ["concept", "concentration"]).astype({"concentration": float})

    def _meaning(self, table: str, name: str) -> tuple[str, float]:
        plain = plain_name(name)
        ours = (plain if plain in (IGNORED, *self._concepts[table]) else UNMAPPED, np.nan)
        spellings = self._theirs.get((table, plain), {})
        if name in spellings:
            return spellings[name]
        # Letter case matters only where the site itself tells two names apart by it, as Na and NA.
        return next(iter(spellings.values())) if len({concept for concept, _ in spellings.values()}) == 1 else ours

    def _read(self, path: Path) -> dict[tuple[str, str], dict[str, tuple[str, float]]]:
        """By table and plain name: each spelling's meaning."""
        file = files.whole(path, "concepts")
        cells = file.cells
        rows = pd.DataFrame(
            {
                "name": file.as_written("name"),
                "concept": file.text("concept").map(plain_name),
                "concentration": file.numbers("concentration") if "concentration" in cells else np.nan,
                "table": file.choices("table", ["", *BY_TABLE]) if "table" in cells else "",
            }
        )
        known = [IGNORED, *(concept for concepts in self._concepts.values() for concept in concepts)]
        if (is_unknown := ~rows["concept"].isin([*known, UNMAPPED])).any():
            file.refuse(is_unknown, "concept", f"is no concept.{nearest(rows['concept'][is_unknown].iloc[0], known)}")
        file.refuse(
            rows["concentration"] <= 0, "concentration", "is no concentration. Leave it empty if it is unknown."
        )

        theirs: dict[tuple[str, str], dict[str, tuple[str, float]]] = {}
        is_used = rows["concept"] == UNMAPPED
        for table, concepts in self._concepts.items():
            here = rows[rows["table"].isin(["", table]) & rows["concept"].isin([IGNORED, *concepts])]
            is_used[here.index] = True
            # An `ignore` that names no table is for those in which the name has no other concept.
            has_concept = (here["concept"] != IGNORED).groupby(here["name"]).transform("any")
            here = here[~(has_concept & (here["concept"] == IGNORED) & (here["table"] == ""))]
            for column in ("concept", "concentration"):
                has_two = here.groupby("name")[column].transform("nunique") > 1
                file.refuse(has_two.reindex(rows.index, fill_value=False), "name", f"has two of '{column}' in {table}.")
            for name, concept, concentration in here.groupby("name").first().iloc[:, :2].itertuples():
                theirs.setdefault((table, plain_name(name)), {})[name] = (concept, concentration)
        file.refuse(~is_used, "concept", "is not a concept of that row's table.")
        return theirs
