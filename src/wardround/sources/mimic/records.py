"""MIMIC-III and MIMIC-IV as records, by way of a scratch database."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.clinical import equivalents
from wardround.clinical.optional import CODE_STATUS, LABORATORY
from wardround.clinical.variables import MEASURED, STATE
from wardround.files.errors import WardroundError, listed, warn
from wardround.sources.mimic.catalogue import ITEM_LISTS, items
from wardround.sources.mimic.dictionaries import check_item_ids
from wardround.sources.mimic.layout import BEDSIDE_TABLES, is_laboratory, recognise
from wardround.sources.raw.layout import Source
from wardround.sources.raw.scratch import Connection, run_script, scratch_database
from wardround.sources.reader import DISPOSITION_COLUMNS, Reader, Result
from wardround.sources.records import INTUBATED, SUPPORT, Records, Wanted
from wardround.sources.resources import Resources

_CONCEPTS = ("stays", "chart", "labs", "urine", "measurements", "fluids", "vasoactives", "infection", "dispositions")
_EVENTS = ("measurements", "fluids", "vasoactives", "antibiotics", "cultures")


class MimicReader(Reader):
    is_fallback = True

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder, **options)
        self._source = recognise(folder, self.wanted, reads_storetime=self.reads_storetime)
        self._items = _item_lists(self.wanted)
        self.name, self.is_synthetic = self._source.database.name, self._source.is_synthetic

    @property
    def files(self) -> list[Path]:
        return self._source.paths

    def map(
        self, work: Callable[[Records], Result], scratch: Path, resources: Resources
    ) -> tuple[list[Result], pd.DataFrame]:
        source = self._source
        check_item_ids(source)
        if self.wanted.drugs and source.database.orders_are_dates:
            warn(f"{self.name}'s orders have no times, so {listed(self.wanted.drugs)} counts from the next midnight.")
        with scratch_database(source, scratch, resources) as database:
            database.check_keys({"icustays": "stay_id", "patients": "subject_id", "admissions": "hadm_id"})
            if database.connection.execute("select 1 from icustays where subject_id is null").fetchall():
                stays = dict(source.files)["icustays"]
                raise WardroundError(f"{stays.path}: a stay has no subject_id. Each stay needs one.")
            _check_storetimes(database.connection, source)
            _load_lookups(database.connection, source, self._items)
            results, counts = zip(*database.each_group("Building steps", partial(self._of_group, work)), strict=True)
        unused = pd.DataFrame(database.other_items.items(), columns=["source", "rows"]).assign(fate="item not used")
        summed = (
            pd.concat([*counts, unused]).groupby(DISPOSITION_COLUMNS[:-1], dropna=False, as_index=False)[["rows"]].sum()
        )
        return [each for group in results for each in group], summed.query("rows > 0").reset_index(drop=True)

    def _of_group(self, work: Callable[[Records], Result], group: Connection) -> tuple[list[Result], pd.DataFrame]:
        for table in BEDSIDE_TABLES:
            time = (
                "greatest(charttime, storetime)" if "storetime" in self._source.tables[table].columns else "charttime"
            )
            group.execute(f"create view timed_{table} as select * replace ({time} as charttime) from {table}")
        asked = {"orders": self.wanted.drugs, "diagnoses": self.wanted.diagnoses}
        more = [table for table, is_wanted in asked.items() if is_wanted]
        for concept in (*_CONCEPTS, *more):
            run_script(group, f"mimic/sql/{concept}")
        stays = group.execute("from stays order by stay_id").df()
        events = {table: group.execute(f"from {table}").df() for table in (*_EVENTS, *more)}
        return [work(Records(stays=stays, **events))] if len(stays) else [], group.execute("from dispositions").df()


READERS = [MimicReader]


def _check_storetimes(connection: Connection, source: Source) -> None:
    for table in (name for name in BEDSIDE_TABLES if "storetime" in source.tables[name].columns):
        ((rows, stored),) = connection.execute(f"select count(*), count(storetime) from {table}").fetchall()
        if stored < rows:
            warn(f"{rows - stored:,} of the {rows:,} rows used of {table} have no storetime, and keep their charttime.")


def _item_lists(wanted: Wanted) -> dict[str, pd.DataFrame]:
    lists = {f"{name}_items": items(name) for name in ITEM_LISTS}
    optional = items("optional_labs")
    lists["labs_items"] = pd.concat([lists["labs_items"], optional[optional["signal"].isin(wanted.concepts)]])
    for signal, ids in wanted.items.items():
        for item in ids:
            name, rest = ("labs_items", {"units": ""}) if is_laboratory(item) else ("chart_items", {"scale": 1.0})
            if len(known := lists[name]["signal"][lists[name]["itemid"] == item]):
                raise WardroundError(f"Item {item} is already read as {known.iloc[0]}. Leave it out of '{signal}'.")
            row = pd.DataFrame([{"itemid": item, "label": signal, "signal": signal, **rest}])
            lists[name] = pd.concat([lists[name], row])
    breathing, status = lists.pop("breathing_items"), items("code_status")
    levels = [
        breathing.assign(level=breathing["support"].map(SUPPORT)),
        status.assign(level=status["status"].map(CODE_STATUS)),
    ]
    lists["worded_items"] = pd.concat(levels)[["itemid", "text", "level"]]
    if wanted.drugs:
        lists["wanted_drugs"] = pd.DataFrame(wanted.drugs.items(), columns=["treatment", "name_part"])
    return lists


def _load_lookups(connection: Connection, source: Source, item_lists: dict[str, pd.DataFrame]) -> None:
    lookups, limited = dict(item_lists), {name: STATE[name] for name in MEASURED} | LABORATORY
    lookups["limits"] = pd.DataFrame(
        [(name, each.low, each.high) for name, each in limited.items()], columns=["signal", "low", "high"]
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
