"""MIMIC-III and MIMIC-IV as records, by way of a scratch database on disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa

from wardround.clinical import equivalents
from wardround.clinical.variables import MEASURED, STATE
from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.sources.catalogue import ITEM_LISTS, items
from wardround.sources.mimic_layout import TABLES, Source
from wardround.sources.records import INTUBATED, SUPPORT, Records
from wardround.sources.scanning import scan

_CONCEPTS = ("stays", "chart", "labs", "urine", "measurements", "fluids", "vasoactives", "infection", "fates")
_MEMORY_LIMIT = "2GB"
_PATIENTS_PER_GROUP = 2000


class RecordStore:
    """A source's records, to be taken a group of patients at a time."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, other_items: dict[str, int]) -> None:
        self._connection = connection
        self._other_items = other_items
        self.stay_count = len(self._select("select stay_id from stays"))

    def groups(self) -> Iterator[Records]:
        patients = self._select("select distinct patient_id from stays order by 1")["patient_id"].tolist()
        for first in range(0, len(patients), _PATIENTS_PER_GROUP):
            group = patients[first : first + _PATIENTS_PER_GROUP]
            chosen = f"select * from stays where patient_id between {group[0]} and {group[-1]}"
            events = {
                table: self._select(f"select * from {table} where stay_id in (select stay_id from ({chosen}))")
                for table in ("measurements", "fluids", "vasoactives", "antibiotics", "cultures")
            }
            yield Records(stays=self._select(f"{chosen} order by stay_id"), **events)

    def row_fates(self) -> pd.DataFrame:
        """What became of every raw row, by table, item and unit."""
        other = pd.DataFrame(self._other_items.items(), columns=["source", "rows"]).assign(fate="item not used")
        fates = pd.concat([self._select("select * from fates"), other[other["rows"] > 0]])
        return fates.sort_values(["source", "itemid", "unit", "fate"], ignore_index=True)

    def _select(self, query: str) -> pd.DataFrame:
        return self._connection.execute(query).df()


@contextmanager
def read_records(source: Source, scratch: Path) -> Iterator[RecordStore]:
    """Read every file once. `scratch` is a new folder for what does not fit in memory; it is removed after."""
    scratch.mkdir()
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": _MEMORY_LIMIT,
        "temp_directory": str(scratch),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(scratch / "records.duckdb", config=config) as connection:
            connection.execute("set enable_progress_bar = false")
            other_items = _load_raw(connection, source)
            _check_keys(connection, source)
            _load_lookups(connection, source)
            with progress_bar("Converting units", len(_CONCEPTS)) as advance:
                for done, concept in enumerate(_CONCEPTS):
                    advance(done, "")
                    connection.execute((files(__package__) / "sql" / f"{concept}.sql").read_text("utf-8"))
            yield RecordStore(connection, other_items)
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    finally:
        shutil.rmtree(scratch)


def _load_raw(connection: duckdb.DuckDBPyConnection, source: Source) -> dict[str, int]:
    for name, table in TABLES.items():
        connection.from_arrow(pa.schema(table.columns).empty_table()).create(name)
    sizes = {name: file.path.stat().st_size for name, file in source.files.items()}
    other_items, done = dict.fromkeys(sizes, 0), 0
    with progress_bar(f"Reading {source.database.name}", sum(sizes.values())) as advance:
        for name, file in source.files.items():
            item_ids = [item for names in TABLES[name].item_lists for item in items(names)["itemid"]]
            for chunk in scan(file, TABLES[name].columns, item_ids):
                connection.from_arrow(chunk.rows).insert_into(name)
                other_items[name] += chunk.skipped
                advance(done + chunk.share_read * sizes[name], file.path.name)
            done += sizes[name]
    return other_items


def _check_keys(connection: duckdb.DuckDBPyConnection, source: Source) -> None:
    for table, key in (("icustays", "stay_id"), ("patients", "subject_id"), ("admissions", "hadm_id")):
        file = source.files[table]
        counts = connection.execute(f"select {key}, count(*) from {table} group by 1 order by 1").fetchall()
        if not counts:
            raise WardroundError(f"{file.path} has no rows. Download it again.")
        for value, count in counts:
            if value is None or count > 1:
                problem = "is empty in a row" if value is None else f"{value} is in {count} rows"
                raise WardroundError(f"{file.path}: {file.columns[key]} {problem}. Each row needs its own.")
    if connection.execute("select 1 from icustays where subject_id is null").fetchall():
        raise WardroundError(f"{source.files['icustays'].path}: a stay has no subject_id. Each stay needs one.")


def _load_lookups(connection: duckdb.DuckDBPyConnection, source: Source) -> None:
    lookups = {f"{name}_items": items(name) for name in ITEM_LISTS}
    lookups["breathing_items"]["level"] = lookups["breathing_items"]["support"].map(SUPPORT)
    lookups["limits"] = pd.DataFrame(
        [(name, STATE[name].low, STATE[name].high) for name in MEASURED], columns=["signal", "low", "high"]
    )
    lookups["fluid_units"] = pd.DataFrame(
        [(*key, ml * equivalents.SALINE_PER_ML[key[0]]) for key, ml in equivalents.ML_PER_UNIT.items()],
        columns=["fluid", "unit", "saline_ml"],
    )
    lookups["drugs"] = pd.DataFrame(equivalents.NOREPINEPHRINE_PER_RATE.items(), columns=["drug", "potency"])
    for name, frame in lookups.items():
        connection.from_df(frame).create(name)
    connection.execute(f"create macro intubated() as {INTUBATED}")
    connection.execute(f"create macro highest_norepinephrine() as {equivalents.HIGHEST_NOREPINEPHRINE}")
    connection.execute(f"create macro orders_are_dates() as {source.database.orders_are_dates}")
