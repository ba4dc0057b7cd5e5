"""A folder of long tables."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wardround.clinical.variables import IS_FEMALE
from wardround.files.clock import Clock, is_date_only
from wardround.files.errors import WardroundError, listed, nearest, warn
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.tables import Table
from wardround.sources.long import files
from wardround.sources.long.concepts import BY_TABLE, IGNORED, plain
from wardround.sources.long.parted import GROUP, PartedReader
from wardround.sources.records import DAY

_TIMES = {
    "stays": ("entered", "left", "death_time"),
    "measurements": ("time", "known"),
    "infusions": ("start", "stop", "known"),
    "events": ("time",),
}
_FLAGS = ("same_admission", "plausible", "date_only", "readmission", "has_contradiction")
_COSTS = {
    "infusions": "every dose is zero, so no treatment can be learnt or compared",
    "events": "nobody has an antibiotic, so nobody has suspected infection",
    "measurements": "nobody has a state",
}
WRITTEN, _DAY_FIRST = "long tables", "_day_first"


class LongTables(PartedReader):
    name = "Long tables"

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder, **options)
        self.is_synthetic = stored_kind(folder) == WRITTEN and read_manifest(folder, WRITTEN, "")["synthetic"]

    @staticmethod
    def recognises(folder: Path) -> bool:
        return folder.is_dir() and any(files.find(folder, table) for table in _COSTS) and not (folder / "icu").exists()

    @cached_property
    def paths(self) -> dict[str, Path]:
        found = {table: path for table in files.REQUIRED if (path := files.find(self.folder, table))}
        for table in sorted({"stays", *_COSTS} - found.keys()):
            lack = f"{self.folder} has no table '{table}', with the columns {listed(files.REQUIRED[table])}."
            if table != "infusions":
                raise WardroundError(f"{lack} Without it {_COSTS.get(table, 'there is no stay')}.")
            warn(f"{lack} Without it {_COSTS[table]}.")
        return found

    @property
    def files(self) -> list[Path]:
        return list(self.paths.values())

    @cached_property
    def concepts(self) -> pd.DataFrame:
        """concept and concentration, by the plain form of the site's name."""
        known = [IGNORED, *self.wanted.drugs, *(name for names in BY_TABLE.values() for name in names)]
        ours = pd.DataFrame({"concept": known, "concentration": np.nan}, index=known)
        if "concepts" not in self.paths:
            return ours[~ours.index.duplicated()]
        table = files.whole(self.paths["concepts"], "concepts")
        names, concepts = table.text("name").map(plain), table.text("concept").map(plain)
        if (is_unknown := ~concepts.isin([*known, ""])).any():
            table.refuse(is_unknown, "concept", f"is no concept.{nearest(concepts[is_unknown].iloc[0], known)}")
        given = concepts != ""
        table.refuse(
            given & (concepts.where(given).groupby(names).transform("nunique") > 1), "name", "has two concepts."
        )
        strengths = table.numbers("concentration") if "concentration" in table.cells else np.nan
        theirs = pd.DataFrame({"concept": concepts.array, "concentration": strengths}, index=names.array)[
            given.to_numpy()
        ]
        both = pd.concat([theirs, ours])
        return both[~both.index.duplicated()]

    def stays(self) -> pd.DataFrame:
        self._clock, self._strangers = Clock(self.time_zone), Counter[str]()
        table = files.whole(self.paths["stays"], "stays")
        self._ids = table.identifiers("stay_id")
        table.refuse(self._ids.duplicated(), "stay_id", "comes twice. Give each stay one row.")
        died, sex = table.deaths(), table.text("sex").str.lower()
        table.refuse(~np.isin(died, (0, 1)) & ~np.isnan(died), "died", "is neither 0 nor 1.")
        table.refuse(table.is_numeric("sex") & (sex != ""), "sex", "could mean either sex. Write F or M.")
        self._stay_times = self._times(table, "stays")
        columns = {
            "stay_id": _as_numbers_if_all_are(self._ids),
            "patient_id": _as_numbers_if_all_are(table.identifiers("patient_id")),
            "age": table.numbers("age", is_measurement=True),
            "female": sex.map(IS_FEMALE).astype(float),
            "died_in_hospital": died,
            **{name: table.text(name) for name in ("site", "excluded") if name in table.cells},
        }
        return pd.DataFrame(columns | self._flags(table))

    def pieces(self, stays: pd.DataFrame) -> Mapping[str, Iterator[pa.Table]]:
        self._stays, self._concepts = stays, self.concepts
        return {table: self._pieces_of(table) for table in _COSTS if table in self.paths}

    def finish_reading(self) -> None:
        self._suffix = _DAY_FIRST * self._clock.day_first(self.folder)
        self._clock.check_zones(self.folder)
        stays = self._stays
        entered, left, death = (
            self._stay_times.get(name + self._suffix, np.full(len(stays), np.nan)) for name in _TIMES["stays"]
        )
        is_late = (stays["died_in_hospital"] == 0) & (death < left - DAY)
        stays["entered"], stays["left"] = entered, left
        # A date of death is stamped at midnight, which can lie before the stay's end.
        stays["death_time"] = np.where(self._death_is_dated & (death < left) & (death > left - DAY), left, death)
        stays["has_contradiction"] = (
            (stays.get("has_contradiction", 0) == 1) | (left < entered) | (death < entered - DAY) | is_late
        )
        if lost := +self._strangers:
            counts = listed(f"{count:,} of {table}" for table, count in sorted(lost.items()))
            warn(f"Rows of stays that are not in the table of stays are left out: {counts}.")

    def long_tables(self, stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return {
            table: rows.assign(**{name: rows[name + self._suffix] for name in _TIMES[table] if name in rows})
            for table, rows in tables.items()
        }

    def _pieces_of(self, name: str) -> Iterator[pa.Table]:
        ids, groups = pd.Index(self._ids), self._stays[GROUP].to_numpy()
        for table in files.in_pieces(self.paths[name], name):
            stay, (place, names) = (
                ids.get_indexer(pd.Index(table.identifiers("stay_id"))),
                pd.factorize(table.text("name")),
            )
            found = self._concepts.reindex([plain(each) for each in names])
            concepts = found["concept"].where(found["concept"].isin([*BY_TABLE[name], IGNORED, *self.wanted.drugs]), "")
            columns = {
                "stay_id": stay,
                GROUP: groups[stay],
                "name": names.take(place),
                "concept": concepts.array.take(place),
            }
            columns |= self._times(table, name) | self._flags(table)
            columns["row"] = pd.util.hash_pandas_object(table.cells, index=False).to_numpy()
            if name == "events":
                columns["date_only"] = is_date_only(table, "time") | (columns.get("date_only", 0) == 1)
            else:
                columns |= {"value": table.parse("value", is_measurement=True)[0], "unit": table.text("unit").array}
            if name == "infusions":
                columns["concentration"] = found["concentration"].to_numpy()[place]
            self._strangers[name] += (stay < 0).sum()
            yield pa.table(columns).filter(stay >= 0)

    def _times(self, table: Table, name: str) -> dict[str, np.ndarray]:
        if name == "stays":
            self._death_is_dated = "death_time" in table.cells and is_date_only(table, "death_time")
        return {
            column + suffix: seconds
            for column in _TIMES[name]
            if column in table.cells
            for suffix, seconds in zip(("", _DAY_FIRST), self._clock.readings(table, column), strict=True)
        }

    @staticmethod
    def _flags(table: Table) -> dict[str, np.ndarray]:
        return {name: table.numbers(name) for name in _FLAGS if name in table.cells}


READERS = [LongTables]


def _as_numbers_if_all_are(ids: "pd.Series[str]") -> "pd.Series[str] | pd.Series[int]":
    return ids.astype("int64") if ids.str.fullmatch(r"0|[1-9]\d{0,17}").all() else ids
