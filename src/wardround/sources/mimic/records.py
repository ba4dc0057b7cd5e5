"""MIMIC-III and MIMIC-IV as records, by way of a scratch database."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.files.errors import WardroundError, listed, warn
from wardround.sources.mimic.dictionaries import check_item_ids
from wardround.sources.mimic.layout import BEDSIDE_TABLES, recognise
from wardround.sources.mimic.lookups import item_lists, load_lookups
from wardround.sources.raw.layout import Source
from wardround.sources.raw.scratch import Connection, run_script, scratch_database
from wardround.sources.reader import DISPOSITION_COLUMNS, Reader, Result
from wardround.sources.records import Records
from wardround.sources.resources import Resources

_CONCEPTS = ("stays", "chart", "labs", "urine", "measurements", "fluids", "vasoactives", "infection", "dispositions")
_EVENTS = ("measurements", "fluids", "vasoactives", "antibiotics", "cultures")


class MimicReader(Reader):
    is_fallback = True

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder, **options)
        self._source = recognise(folder, self.wanted, reads_storetime=self.reads_storetime)
        self._items = item_lists(self.wanted)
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
            load_lookups(database.connection, source, self._items)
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
