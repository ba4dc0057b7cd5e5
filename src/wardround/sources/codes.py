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
    times = "" if labels is None else ", prediction_time"

    def of_group(group: Connection) -> Codes:
        run_script(group, f"codes/{script}")
        if source.database is MEDS:
            _check_meds(group, meds_prefixes["start"])
            run_script(group, "codes/no_labels" if labels is None else "codes/labels")
        run_script(group, "codes/selection")
        everyone = group.execute(f"select encounter_id, patient_id, split, died, reason{times} from selection").df()
        kept = everyone[everyone["reason"].isna()]
        group.register(
            "splits",
            kept.filter(["encounter_id", "prediction_time"]).assign(split=pd.array(splits(kept), dtype="string")),
        )
        order = "encounter_id, kind, system, code, unit, value"
        rows = pa.table(group.sql(f"from coded join splits using (encounter_id) order by {order}"))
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


def _check_meds(connection: Connection, starts: Sequence[str]) -> None:
    if not connection.execute("from admissions limit 1").fetchall():
        raise WardroundError(
            f"No MEDS code starts with {' or '.join(starts)}, so there is no encounter. "
            "Name the codes that start and end one in the setting meds_prefixes."
        )
