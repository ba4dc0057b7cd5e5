"""MIMIC-III and MIMIC-IV as records, by way of a scratch database on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from wardround.clinical import equivalents
from wardround.clinical.variables import MEASURED, STATE
from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.sources.catalogue import ITEM_LISTS, items
from wardround.sources.layout import Source
from wardround.sources.records import INTUBATED, SUPPORT, Records
from wardround.sources.scratch import Connection, check_keys, load_raw, run_script, scratch_database

_CONCEPTS = ("stays", "chart", "labs", "urine", "measurements", "fluids", "vasoactives", "infection", "fates")
_PATIENTS_PER_GROUP = 2000


class RecordStore:
    """A source's records, to be taken a group of patients at a time."""

    def __init__(self, connection: Connection, other_items: dict[str, int]) -> None:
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
    with scratch_database(scratch) as connection:
        other_items = load_raw(connection, source)
        check_keys(connection, source, {"icustays": "stay_id", "patients": "subject_id", "admissions": "hadm_id"})
        if connection.execute("select 1 from icustays where subject_id is null").fetchall():
            stays = dict(source.files)["icustays"]
            raise WardroundError(f"{stays.path}: a stay has no subject_id. Each stay needs one.")
        _load_lookups(connection, source)
        with progress_bar("Converting units", len(_CONCEPTS)) as advance:
            for done, concept in enumerate(_CONCEPTS):
                advance(done, "")
                run_script(connection, concept)
        yield RecordStore(connection, other_items)


def _load_lookups(connection: Connection, source: Source) -> None:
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
