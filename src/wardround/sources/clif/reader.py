"""A CLIF folder's stays, and its other tables in pieces."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardround.clinical.variables import IS_FEMALE
from wardround.files.errors import WardroundError, warn
from wardround.sources.clif import categories
from wardround.sources.clif.rows import long_tables
from wardround.sources.long.parted import GROUP, PartedReader
from wardround.sources.raw.layout import NUMBER, TEXT, TIME, Database, Download, raw_file
from wardround.sources.raw.scanning import scan
from wardround.sources.records import DAY, HOUR

_DOSES = "admin_dttm med_category med_dose med_dose_unit mar_action_category"
# Beside its key: each table's columns, and what its absence costs. With no cost, it is required.
_TABLES: dict[str, tuple[str, str | None]] = {
    "patient": ("sex_category death_dttm", None),
    "hospitalization": ("patient_id admission_dttm discharge_dttm age_at_admission discharge_category", None),
    "adt": ("in_dttm out_dttm location_category hospital_id", None),
    "vitals": ("recorded_dttm vital_category vital_value", None),
    "labs": ("lab_collect_dttm lab_result_dttm lab_category lab_value_numeric reference_unit", None),
    "medication_admin_intermittent": (f"{_DOSES} med_group", None),
    "medication_admin_continuous": (f"{_DOSES} med_order_id", "nobody has a vasopressor or a drip of fluid"),
    "patient_assessments": (
        "recorded_dttm assessment_category numerical_value",
        "the coma scale is unknown, and adds nothing to SOFA",
    ),
    "respiratory_support": (
        "recorded_dttm device_category fio2_set",
        "nobody is ventilated, and breathing adds nothing to SOFA",
    ),
    "output": ("recorded_dttm output_group output_volume", "urine is unknown, and only creatinine scores the kidneys"),
    "code_status": ("start_dttm code_status_category", "nobody's care is known to be limited"),
    "microbiology_culture": ("collect_dttm", "infection is suspected at any antibiotic, which admits prophylaxis too"),
    "input": ("recorded_dttm input_group input_category input_volume", ""),
}
_NUMBERS = {
    "age_at_admission",
    "vital_value",
    "lab_value_numeric",
    "med_dose",
    "numerical_value",
    "fio2_set",
    "output_volume",
    "input_volume",
}
_OF_STAYS, _SAME_STAY_WITHIN = ("patient", "hospitalization", "adt"), HOUR


class Clif(PartedReader):
    name = "CLIF"

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder, **options)
        download, self._files = Download(folder, self.name), {}
        for table, (columns, cost) in _TABLES.items():
            if cost is None or download.copies(f"clif_{table}"):
                wanted = {name: name for name in (_key(table), *columns.split())}
                self._files[table] = raw_file(
                    download.find(f"clif_{table}"), wanted, Database(self.name), ["hospital_id"]
                )
            elif cost:
                warn(f"The CLIF folder has no table clif_{table}, so {cost}.")
        self.infection = "culture" if "microbiology_culture" in self._files else "antibiotics"
        self._seen = set[str]()

    @staticmethod
    def recognises(folder: Path) -> bool:
        return folder.is_dir() and any(
            path.name.lower().startswith("clif_") and path.is_file() for path in folder.iterdir()
        )

    @property
    def files(self) -> list[Path]:
        return [file.path for file in self._files.values()]

    @property
    def version(self) -> str:
        """Version 3.0 spells its categories in lower case."""
        sexes = next(self._scan("patient"))["sex_category"].to_pandas().dropna()
        return "3.0" if sexes.str.islower().all() else "2.1"

    def stays(self) -> pd.DataFrame:
        """A stay is a run of ICU locations, and its id is the hospitalization's, with its number there."""
        patients, admissions, moves = (pa.concat_tables(self._scan(table)).to_pandas() for table in _OF_STAYS)
        moves = moves[categories.plain(moves["location_category"]) == "icu"].sort_values(
            ["hospitalization_id", "in_dttm"]
        )
        last_out = moves.groupby("hospitalization_id")["out_dttm"].cummax().groupby(moves["hospitalization_id"]).shift()
        run = (~(moves["in_dttm"] <= last_out + _SAME_STAY_WITHIN)).cumsum()
        stays: pd.DataFrame = moves.groupby(run).agg(
            hospitalization_id=("hospitalization_id", "first"),
            entered=("in_dttm", "min"),
            left=("out_dttm", "max"),
            site=("hospital_id", "first"),
        )
        admissions = admissions[admissions["hospitalization_id"].isin(stays["hospitalization_id"])].drop_duplicates(
            "hospitalization_id"
        )
        admissions = admissions.sort_values("admission_dttm")
        admissions["readmission"] = (
            admissions["admission_dttm"] <= admissions.groupby("patient_id")["discharge_dttm"].shift() + 30 * DAY
        )
        stays = stays.merge(admissions, how="left").merge(
            patients.drop_duplicates("patient_id"), how="left", on="patient_id"
        )
        ending = categories.plain(stays["discharge_category"])
        died = (ending == "expired").astype(float).mask(stays["discharge_dttm"].isna())
        # A date of death is stamped at midnight, which can lie before the discharge.
        death = stays["death_dttm"].clip(lower=stays["discharge_dttm"].where(died == 0, stays["entered"]))
        return stays.assign(
            stay_id=stays["hospitalization_id"]
            + "-"
            + (stays.groupby("hospitalization_id").cumcount() + 1).astype(str),
            patient_id=stays["patient_id"].fillna(stays["hospitalization_id"]),
            site=stays["site"].fillna(""),
            age=stays["age_at_admission"],
            female=categories.plain(stays["sex_category"]).map(IS_FEMALE).astype(float),
            readmission=stays["readmission"].astype(float),
            died_in_hospital=died,
            death_time=death.mask((died == 1) & death.isna(), stays["discharge_dttm"]),
            has_contradiction=stays["left"] < stays["entered"],
        )

    def pieces(self, stays: pd.DataFrame) -> Mapping[str, Iterator[pa.Table]]:
        return {table: self._pieces_of(table, stays) for table in self._files if table not in _OF_STAYS}

    def finish_reading(self) -> None:
        if not self._seen & {*categories.BALANCED, *categories.INTAKE}:
            warn("The CLIF folder has no lactated Ringer's or Plasma-Lyte. If they are given, fluid doses are too low.")

    def long_tables(self, stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return long_tables(stays, tables, self.wanted.drugs, has_intake="iv_crystalloid" in self._seen)

    def _pieces_of(self, table: str, stays: pd.DataFrame) -> Iterator[pa.Table]:
        owners = stays.drop_duplicates(key := _key(table))
        ids, groups = pa.array(owners[key], pa.string()), pa.array(owners[GROUP])
        for rows in self._scan(table):
            rows = rows.append_column(GROUP, groups.take(pc.index_in(rows[key], ids)))
            for name in {"med_category", "input_group", "input_category"} & set(rows.column_names):
                self._seen |= set(categories.plain(pc.unique(rows[name]).to_pandas()))
            yield rows.filter(pc.is_valid(rows[GROUP]))

    def _scan(self, table: str) -> Iterator[pa.Table]:
        """With times as seconds. CLIF's are in UTC."""
        file, names = self._files[table], (_key(table), *_TABLES[table][0].split())
        time = TIME if file.path.suffix.lower() == ".parquet" else TEXT
        types = {name: time if name.endswith("_dttm") else NUMBER if name in _NUMBERS else TEXT for name in names}
        for chunk in scan(file, types):
            yield pa.table(
                {
                    name: _seconds(chunk.rows[name], file.path) if name.endswith("_dttm") else chunk.rows[name]
                    for name in names
                }
            )


READERS = [Clif]


def _key(table: str) -> str:
    return "patient_id" if table in ("patient", "code_status") else "hospitalization_id"


def _seconds(times: pa.ChunkedArray, path: Path) -> pa.Array:
    try:
        parsed = pd.to_datetime(times.to_pandas(), utc=True, format="ISO8601")
    except ValueError:
        raise WardroundError(f"{path} has a time that is not written like 2024-03-31 08:00:00+00:00.") from None
    return pa.array((parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), pa.float64())
