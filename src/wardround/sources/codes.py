"""Any database's encounters and their codes, by way of a scratch database."""

from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from wardround.files.errors import WardroundError
from wardround.sources.code_layout import EICU, MEDS
from wardround.sources.layout import Source
from wardround.sources.resources import Resources
from wardround.sources.scratch import Connection, run_script, scratch_database

_KEYS = {
    "mimic": {"admissions": "hadm_id", "patients": "subject_id"},
    "eicu": {"patient": "patientunitstayid"},
    "meds": {},
}
_COLUMNS = (
    *("encounter_id", "patient_id", "kind", "system", "code", "value", "unit", "description", "hours"),
    *("site", "died", "apache", "stay_hours", "prediction_time", "split"),
)


class Codes(NamedTuple):
    """Of a group of people."""

    encounters: pd.DataFrame
    """encounter_id, patient_id, split (if the source has its own), died, and the reason if it is left out."""
    rows: pa.Table
    """The encounter table."""
    fates: pd.DataFrame
    held: pd.DataFrame
    """kind, system, code, and how many encounters have it."""


def read_codes(
    source: Source,
    folder: Path,
    resources: Resources,
    hours: float | None,
    meds_prefixes: Mapping[str, Sequence[str]],
    labels: pa.Table | None,
    splits: Callable[[pd.DataFrame], list[str]],
) -> Generator[Codes, None, None]:
    """`splits` gives the split of each encounter that is kept."""
    script = "meds" if source.database is MEDS else "eicu" if source.database is EICU else "mimic"
    if labels is not None and (hours or script != "meds"):
        raise WardroundError("Labels need a MEDS folder, and have their own times. Give one, and leave out the hours.")

    def of_group(group: Connection) -> Codes:
        run_script(group, f"codes/{script}")
        if source.database is MEDS:
            _check_meds(group, meds_prefixes["start"])
            run_script(group, "codes/no_labels" if labels is None else "codes/labels")
        for step in ("numbering", *["mimic_entries"] * (script == "mimic"), "selection"):
            run_script(group, f"codes/{step}")
        selection = pa.table(group.sql("from selection order by place"))
        everyone = selection.select(["encounter_id", "patient_id", "split", "died", "reason"]).to_pandas()
        is_kept, split = everyone["reason"].isna(), pd.Series(index=everyone.index, dtype="string")
        split[is_kept] = splits(everyone[is_kept])
        unknown = [] if hours is None else ["stay_hours"]
        rows = _in_words(group, selection.drop_columns(["split", *unknown]).append_column("split", pa.array(split)))
        return Codes(everyone, rows, *(group.execute(f"from {name}").df() for name in ("fates", "held")))

    with scratch_database(source, folder, resources) as scratch:
        connection = scratch.connection
        connection.execute(f"create macro cut_off() as {'null' if hours is None else float(hours)}::double")
        connection.execute(f"create macro orders_are_dates() as {source.database.orders_are_dates}")
        run_script(connection, "codes/macros")
        roles = [(role, prefix) for role, prefixes in meds_prefixes.items() for prefix in prefixes]
        connection.from_df(pd.DataFrame(roles, columns=["role", "prefix"])).create("prefixes")
        if labels is not None:
            connection.from_arrow(labels).create("labels")
        scratch.check_keys(_KEYS[script])
        if script == "mimic":
            run_script(connection, "codes/mimic_names")
        yield from scratch.each_group("Gathering codes", of_group)


def _in_words(group: Connection, encounters: pa.Table) -> pa.Table:
    """The kept rows with their text, which stays a dictionary until it is written."""
    rows, terms = (pa.table(group.sql(f"from {name}")) for name in ("coded", "terms"))
    columns = {name: rows[name] for name in ("value", "hours")}
    for table, key in ((terms, "term"), (encounters, "place")):
        for name in set(table.column_names) & set(_COLUMNS):
            is_text = table[name].type in (pa.string(), pa.large_string())
            columns[name] = (table[name].dictionary_encode() if is_text else table[name]).take(rows[key])
    return pa.table({name: columns[name] for name in _COLUMNS if name in columns})


def _check_meds(connection: Connection, starts: Sequence[str]) -> None:
    if not connection.execute("from admissions limit 1").fetchall():
        raise WardroundError(
            f"No MEDS code starts with {' or '.join(starts)}, so there is no encounter. "
            "Name the codes that start and end one in the setting meds_prefixes."
        )
