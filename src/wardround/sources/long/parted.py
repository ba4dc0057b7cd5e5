"""A source whose rows are sorted to disk by groups of people, and then read as long tables a group at a time."""

import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardround.files.errors import WardroundError, listed, warn
from wardround.files.progress import progress_bar
from wardround.sources.long.concepts import LIKE_A_VASOPRESSOR
from wardround.sources.long.converting import UNKNOWN_UNIT, UNMAPPED, to_records
from wardround.sources.reader import DISPOSITION_COLUMNS, Reader, Result
from wardround.sources.records import Records
from wardround.sources.resources import Resources

GROUP = "group"
_PEOPLE_IN_A_GROUP, _ROWS_IN_MEMORY = 500, 1_000_000


class PartedReader(Reader):
    """Within it, a stay's `stay_id` is its row in the stays."""

    def stays(self) -> pd.DataFrame:
        """The records' table of stays, with the source's own ids."""
        raise NotImplementedError

    def pieces(self, stays: pd.DataFrame) -> Mapping[str, Iterator[pa.Table]]:
        """By table, its rows in pieces. Each has the column `GROUP`, as `stays` has."""
        raise NotImplementedError

    def long_tables(self, stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """From one group's rows: its measurements, infusions and events."""
        raise NotImplementedError

    def finish_reading(self) -> None:
        """Once every piece has been read. It may still change the stays that `pieces` was given."""

    def map(
        self, work: Callable[[Records], Result], scratch: Path, resources: Resources
    ) -> tuple[list[Result], pd.DataFrame]:
        if self.wanted.items or self.wanted.diagnoses:
            raise WardroundError(
                f"Item ids and earlier diagnoses are read only from MIMIC. Leave them out for {self.name}."
            )
        stays = self.stays().reset_index(drop=True)
        stays[GROUP] = pd.factorize(stays["patient_id"], sort=True)[0] // _PEOPLE_IN_A_GROUP
        spill, results, counts = _Spill(scratch), [], []

        def one_group(group: pd.DataFrame) -> tuple[Result, pd.DataFrame]:
            numbered = group.assign(stay_id=group.index)
            records, dispositions = to_records(
                numbered, self.long_tables(numbered, spill.read(group[GROUP].iloc[0])), self.wanted
            )
            named = {
                name: each.assign(stay_id=stays["stay_id"].array.take(each["stay_id"].to_numpy(dtype=int)))
                for name, each in vars(records).items()
            }
            return work(Records(**named)), dispositions

        try:
            with ThreadPoolExecutor(2) as threads:
                pieces = self.pieces(stays)
                with progress_bar(f"Reading {self.name}", len(pieces)) as advance:
                    # Each thread keeps its warnings with the result.
                    writing = [
                        threads.submit(copy_context().run, partial(spill.write, *each)) for each in pieces.items()
                    ]
                    for done, each in enumerate(writing, start=1):
                        each.result()
                        advance(done, "")
                self.finish_reading()
                groups = [each for _, each in stays.groupby(GROUP)]
                with progress_bar("Building steps", len(groups)) as advance:
                    for result, dispositions in threads.map(one_group, groups):
                        results.append(result)
                        counts.append(dispositions)
                        advance(len(results), "")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        rows = pd.concat(counts).groupby(DISPOSITION_COLUMNS[:-1], dropna=False, as_index=False)[["rows"]].sum()
        _warn_of_losses(rows)
        return results, rows


class _Spill:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._places: dict[int, list[tuple[str, Path, int]]] = defaultdict(list)
        folder.mkdir(parents=True)

    def write(self, name: str, pieces: Iterator[pa.Table]) -> None:
        waiting, files = list[pa.Table](), 0
        for piece in pieces:
            waiting.append(piece)
            if sum(map(len, waiting)) >= _ROWS_IN_MEMORY:
                self._flush(name, waiting, files := files + 1)
        self._flush(name, waiting, 0)

    def read(self, group: int) -> dict[str, pd.DataFrame]:
        parts = defaultdict(list)
        for name, path, place in self._places.get(group, ()):
            with pq.ParquetFile(path) as file:
                parts[name].append(file.read_row_group(place))
        return {name: pa.concat_tables(each, promote_options="permissive").to_pandas() for name, each in parts.items()}

    def _flush(self, name: str, waiting: list[pa.Table], number: int) -> None:
        if not sum(map(len, waiting)):
            return
        rows, path = (
            pa.concat_tables(waiting, promote_options="permissive").sort_by(GROUP),
            self._folder / f"{name}-{number}",
        )
        waiting.clear()
        groups, starts, sizes = np.unique(rows[GROUP].to_numpy(), return_index=True, return_counts=True)
        with pq.ParquetWriter(path, rows.schema, write_statistics=False) as writer, self._lock:
            for place, (group, start, size) in enumerate(zip(groups.tolist(), starts, sizes, strict=True)):
                writer.write_table(rows.slice(start, size), row_group_size=size)
                self._places[group].append((name, path, place))


def _warn_of_losses(rows: pd.DataFrame) -> None:
    unknown, unmapped = (
        rows[rows["fate"] == fate].sort_values("rows", ascending=False) for fate in (UNKNOWN_UNIT, UNMAPPED)
    )
    if len(unknown):
        named = listed(
            f"{label} in '{unit}' ({count:,})" for label, unit, count in unknown[["label", "unit", "rows"]].to_numpy()
        )
        warn(f"Rows in a unit that cannot be converted are left out: {named}.")
    infused = unmapped[unmapped["source"] == "infusions"]
    if pressors := [label for label in infused["label"].unique() if LIKE_A_VASOPRESSOR.search(label)]:
        warn(
            f"These look like vasopressors, and are not mapped to one: {listed(pressors)}. Their patients seem to have "
            "had none, which lowers their SOFA and makes no vasopressor look deadly."
        )
    if len(unmapped):
        names = listed(unmapped["label"].unique())
        warn(f"{unmapped['rows'].sum():,} rows have names with no concept, and are left out: {names}.")
