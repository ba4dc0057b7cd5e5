"""MIMIC-III and MIMIC-IV as records, by way of a scratch database."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pandas as pd

from wardround.clinical import equivalents
from wardround.clinical.variables import MEASURED, STATE
from wardround.files.errors import WardroundError, warn
from wardround.sources.catalogue import ITEM_LISTS, items
from wardround.sources.dictionaries import check_item_ids
from wardround.sources.layout import Source
from wardround.sources.mimic_layout import BEDSIDE_TABLES
from wardround.sources.records import INTUBATED, SUPPORT, Records
from wardround.sources.resources import Resources
from wardround.sources.scratch import Connection, run_script, scratch_database

_CONCEPTS = ("stays", "chart", "labs", "urine", "measurements", "fluids", "vasoactives", "infection", "fates")
_EVENTS = ("measurements", "fluids", "vasoactives", "antibiotics", "cultures")
Result = TypeVar("Result")


def read_records(
    source: Source, folder: Path, resources: Resources, title: str, work: Callable[[Records], Result]
) -> tuple[list[Result], pd.DataFrame]:
    """What `work` makes of each group of ICU patients; and what became of every raw row, by table, item and unit."""

    def of_group(group: Connection) -> tuple[list[Result], pd.DataFrame]:
        for table in BEDSIDE_TABLES:
            time = "greatest(charttime, storetime)" if "storetime" in source.tables[table].columns else "charttime"
            group.execute(f"create view timed_{table} as select * replace ({time} as charttime) from {table}")
        for concept in _CONCEPTS:
            run_script(group, concept)
        stays = group.execute("from stays order by stay_id").df()
        events = {table: group.execute(f"from {table}").df() for table in _EVENTS}
        return [work(Records(stays=stays, **events))] if len(stays) else [], group.execute("from fates").df()

    check_item_ids(source)
    with scratch_database(source, folder, resources) as scratch:
        scratch.check_keys({"icustays": "stay_id", "patients": "subject_id", "admissions": "hadm_id"})
        if scratch.connection.execute("select 1 from icustays where subject_id is null").fetchall():
            stays = dict(source.files)["icustays"]
            raise WardroundError(f"{stays.path}: a stay has no subject_id. Each stay needs one.")
        _check_storetimes(scratch.connection, source)
        _load_lookups(scratch.connection, source)
        results, fates = zip(*scratch.each_group(title, of_group), strict=True)
    unused = pd.DataFrame(scratch.other_items.items(), columns=["source", "rows"]).assign(fate="item not used")
    keys = ["source", "itemid", "label", "unit", "fate"]
    summed = pd.concat([*fates, unused]).groupby(keys, dropna=False, as_index=False)[["rows"]].sum()
    return [each for group in results for each in group], summed.query("rows > 0").reset_index(drop=True)


def _check_storetimes(connection: Connection, source: Source) -> None:
    for table in (name for name in BEDSIDE_TABLES if "storetime" in source.tables[name].columns):
        ((rows, stored),) = connection.execute(f"select count(*), count(storetime) from {table}").fetchall()
        if stored < rows:
            warn(f"{rows - stored:,} of the {rows:,} rows used of {table} have no storetime, and keep their charttime.")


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
