"""Which files and columns of a MIMIC folder are read, and finding them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from wardround.files.errors import WardroundError, listed
from wardround.files.outputs import stored_kind
from wardround.sources.scanning import SUFFIXES, RawFile, header

SYNTHETIC = "synthetic hospital"
ID, NUMBER, TEXT, TIME = pa.int64(), pa.float64(), pa.string(), pa.timestamp("us")


@dataclass(frozen=True)
class RawTable:
    columns: Mapping[str, pa.DataType]
    item_lists: tuple[str, ...] = ()
    """Only rows with an item id on these lists are read."""


def _table(*item_lists: str, **columns: pa.DataType) -> RawTable:
    return RawTable({**columns, "itemid": ID} if item_lists else columns, item_lists)


_INPUT = {"stay_id": ID, "amount": NUMBER, "amountuom": TEXT, "rate": NUMBER, "rateuom": TEXT}

# Both databases' columns together, under MIMIC-IV's names.
TABLES = {
    "icustays": _table(stay_id=ID, subject_id=ID, hadm_id=ID, intime=TIME, outtime=TIME),
    "patients": _table(subject_id=ID, gender=TEXT, dob=TIME, anchor_age=ID, anchor_year=ID, dod=TIME),
    "admissions": _table(hadm_id=ID, admittime=TIME, dischtime=TIME, deathtime=TIME, hospital_expire_flag=ID),
    "prescriptions": _table(hadm_id=ID, starttime=TIME, drug=TEXT, drug_type=TEXT, route=TEXT),
    "microbiologyevents": _table(subject_id=ID, chartdate=TIME, charttime=TIME, spec_type_desc=TEXT),
    "outputevents": _table("urine", stay_id=ID, charttime=TIME, value=NUMBER, iserror=ID),
    "inputevents": _table(
        "fluids",
        "vasoactives",
        **_INPUT,
        starttime=TIME,
        endtime=TIME,
        patientweight=NUMBER,
        statusdescription=TEXT,
        cancelreason=ID,
    ),
    "inputevents_cv": _table("fluids", "vasoactives", **_INPUT, charttime=TIME, stopped=TEXT),
    "labevents": _table(
        "labs",
        subject_id=ID,
        hadm_id=ID,
        specimen_id=ID,
        charttime=TIME,
        storetime=TIME,
        value=TEXT,
        valuenum=NUMBER,
    ),
    "chartevents": _table("chart", stay_id=ID, charttime=TIME, value=TEXT, valuenum=NUMBER, error=ID),
}


@dataclass(frozen=True)
class Database:
    name: str
    lacks: frozenset[str]
    """Tables and columns of `TABLES` that it does not have."""
    own_names: Mapping[str, str] = field(default_factory=dict)
    """Its names for a table, a column or a `table.column`, where they differ."""
    orders_are_dates: bool = False

    def column(self, table: str, column: str) -> str:
        return self.own_names.get(f"{table}.{column}") or self.own_names.get(column, column)


MIMIC_III = Database(
    "MIMIC-III",
    lacks=frozenset({"anchor_age", "anchor_year", "specimen_id", "storetime"}),
    own_names={
        "stay_id": "icustay_id",
        "inputevents": "inputevents_mv",
        "prescriptions.starttime": "startdate",
    },
    orders_are_dates=True,
)
MIMIC_IV = Database("MIMIC-IV", lacks=frozenset({"inputevents_cv", "dob", "error", "iserror", "cancelreason"}))


@dataclass(frozen=True)
class Source:
    database: Database
    files: Mapping[str, RawFile]
    is_synthetic: bool


def recognise(folder: Path) -> Source:
    """Find every table and check its header, which takes no time however large the files are."""
    if not folder.is_dir():
        raise WardroundError(f"{folder} is not a folder. Give the MIMIC-III or MIMIC-IV folder as downloaded.")
    paths = sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth) if path.is_file())
    stays = _find(folder, paths, "icustays", "MIMIC-III or MIMIC-IV")
    database = MIMIC_III if "icustay_id" in header(stays) else MIMIC_IV
    files = {}
    for name, table in TABLES.items():
        if name in database.lacks:
            continue
        path = _find(folder, paths, database.own_names.get(name, name), database.name)
        spelled = header(path)
        wanted = {ours: database.column(name, ours) for ours in table.columns if ours not in database.lacks}
        if missing := [theirs for theirs in wanted.values() if theirs not in spelled]:
            raise WardroundError(
                f"{path} lacks the column {listed(missing)}, which {database.name} has. "
                "Use the file as it was downloaded."
            )
        files[name] = RawFile(path, {ours: spelled[theirs] for ours, theirs in wanted.items()})
    return Source(database, files, is_synthetic=stored_kind(stays.parent.parent) == SYNTHETIC)


def _find(folder: Path, paths: list[Path], table: str, database: str) -> Path:
    found = [path for suffix in SUFFIXES for path in paths if path.name.lower() == table + suffix]
    if not found:
        raise WardroundError(
            f"{folder} has no table '{table}' ({listed(SUFFIXES)}). Give a complete {database} folder."
        )
    if len({path.parent for path in found}) > 1:
        raise WardroundError(f"{folder} has '{table}' more than once: {listed(found)}. Give one database.")
    return found[0]
