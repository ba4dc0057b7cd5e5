"""Any database's encounters and their codes, by way of a scratch database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from wardround.files.errors import WardroundError
from wardround.sources.code_layout import EICU, MEDS
from wardround.sources.layout import Source
from wardround.sources.scratch import Connection, check_keys, load_raw, run_script, scratch_database


class CodeStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def encounters(self) -> pd.DataFrame:
        """encounter_id, patient_id, split (if the source has its own), died, and the reason if it is left out."""
        return self._select("select encounter_id, patient_id, split, died, reason from selection order by 1")

    def row_fates(self) -> pd.DataFrame:
        return self._select("from fates order by all")

    def kinds(self) -> pd.DataFrame:
        """For each kind: its distinct codes, and how often an encounter has one."""
        distinct = "select distinct encounter_id, kind, system, code from kept"
        counts = "count(distinct (system, code)) as codes, count(*) as held"
        return self._select(f"select kind, {counts} from ({distinct}) group by 1")

    def write(self, splits: pd.DataFrame, path: Path) -> None:
        """The encounter table. `splits` has each encounter's."""
        self._connection.from_df(splits).create("splits")
        query = "from coded join splits using (encounter_id) order by encounter_id, kind, system, code, unit, value"
        self._connection.sql(query).write_parquet(str(path))

    def _select(self, query: str) -> pd.DataFrame:
        return self._connection.execute(query).df()


@contextmanager
def read_codes(
    source: Source, scratch: Path, hours: float | None, meds_prefixes: Mapping[str, Sequence[str]]
) -> Iterator[CodeStore]:
    with scratch_database(scratch) as connection:
        load_raw(connection, source)
        connection.execute(f"create macro cut_off() as {'null' if hours is None else float(hours)}::double")
        connection.execute(f"create macro orders_are_dates() as {source.database.orders_are_dates}")
        run_script(connection, "codes/macros")
        if source.database is MEDS:
            roles = [(role, prefix) for role, prefixes in meds_prefixes.items() for prefix in prefixes]
            connection.from_df(pd.DataFrame(roles, columns=["role", "prefix"])).create("prefixes")
            run_script(connection, "codes/meds")
            _check_meds(connection, meds_prefixes["start"])
        elif source.database is EICU:
            check_keys(connection, source, {"patient": "patientunitstayid"})
            run_script(connection, "codes/eicu")
        else:
            check_keys(connection, source, {"admissions": "hadm_id", "patients": "subject_id"})
            run_script(connection, "codes/mimic")
        run_script(connection, "codes/selection")
        yield CodeStore(connection)


def _check_meds(connection: Connection, starts: Sequence[str]) -> None:
    if not connection.execute("from encounters limit 1").fetchall():
        raise WardroundError(
            f"No MEDS code starts with {' or '.join(starts)}, so there is no encounter. "
            "Name the codes that start and end one in the setting meds_prefixes."
        )
