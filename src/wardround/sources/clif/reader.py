"""A CLIF folder's stays, and its other tables in pieces."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardround.clinical.variables import IS_FEMALE
from wardround.files.clock import Clock, is_date_only
from wardround.files.errors import WardroundError, warn
from wardround.files.tables import Table
from wardround.sources.clif import categories
from wardround.sources.clif.layout import CONTINUOUS, INTERMITTENT, NUMBERS, OF_STAYS, TABLES, VALUES, key_of
from wardround.sources.clif.rows import clif_rows
from wardround.sources.parted import GROUP, PartedReader
from wardround.sources.raw.layout import NUMBER, TEXT, Database, Download, raw_file
from wardround.sources.raw.scanning import scan
from wardround.sources.records import DAY, FLUID, HOUR, VASOPRESSOR, VENTILATED
from wardround.sources.rows import Rows
from wardround.sources.rules.stays import has_follow_up

_SAME_STAY_WITHIN = HOUR
_BLANKS = ("", "NA", "NULL", "null", "None", "nan", "NaN")
"""Each site writes its own files, often with R."""
_FEWEST_STARTS_TO_JUDGE, _LEAST_STOPPED = 20, 0.5


class Clif(PartedReader):
    name = "CLIF"
    has_every_dose = False

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__(folder, **options)
        if self.reads_storetime:
            raise WardroundError(
                "CLIF does not say when a bedside row was stored, so the chart time cannot be storetime."
            )
        download, self._files = Download(folder, self.name), {}
        for name, table in TABLES.items():
            if table.cost is None or download.copies(f"clif_{name}"):
                path = download.find(f"clif_{name}")
                wanted = {column: column for column in _columns(name)}
                self._files[name] = raw_file(path, wanted, Database(self.name), table.optional.split())
                if name in VALUES and not self._files[name].columns.keys() & VALUES[name]:
                    raise WardroundError(f"{path} lacks the column {' or '.join(VALUES[name])}, which CLIF has.")
            elif table.cost:
                warn(f"The CLIF folder has no table clif_{name}, so {table.cost}.")
        for name, what in ((CONTINUOUS, VASOPRESSOR), ("respiratory_support", VENTILATED)):
            if name not in self._files:
                self.unrecorded[what] = f"it has no table clif_{name}"
        self.infection = "culture" if "microbiology_culture" in self._files else "antibiotics"
        self._clock = Clock(self.time_zone)
        self._seen = {name: Counter[str]() for name in self._files}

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
        patients, admissions, moves = (self._whole(table) for table in OF_STAYS)
        ending = categories.plain(admissions["discharge_category"])
        admissions = admissions.assign(
            admitted=admissions["admission_dttm"],
            discharged=admissions["discharge_dttm"],
            age=admissions["age_at_admission"],
            died_in_hospital=(ending == "expired").astype(float).mask(ending.isin(categories.NO_OUTCOME)),
        ).merge(patients.rename(columns={"death_dttm": "death_time"}), how="left", on="patient_id")
        # Some sites file a death under Other.
        admissions.loc[admissions["death_time"].notna() & (ending == "other").to_numpy(), "died_in_hospital"] = np.nan
        in_hospital = (admissions["died_in_hospital"] == 1) | (admissions["death_time"] <= admissions["discharged"])
        self.follows_up = has_follow_up(admissions.assign(died_in_hospital=in_hospital))

        stays = _icu_stays(moves).merge(admissions, how="left")
        # A date of death is stored as a local midnight, which is a whole hour in UTC.
        could_be_a_date = (stays["death_time"] % HOUR == 0) & (stays["discharged"] - stays["death_time"] < DAY)
        number = stays.groupby("hospitalization_id").cumcount() + 1
        return stays.assign(
            stay_id=stays["hospitalization_id"] + "-" + number.astype(str),
            patient_id=stays["patient_id"].fillna(stays["hospitalization_id"]),
            female=categories.plain(stays["sex_category"]).map(IS_FEMALE).astype(float),
            death_time_is_date=stays["death_dttm_is_date"].fillna(False).astype(bool)
            | (could_be_a_date & (stays["death_time"] < stays["discharged"])),
        )

    def pieces(self, stays: pd.DataFrame) -> Mapping[str, Iterator[pa.Table]]:
        return {table: self._pieces_of(table, stays) for table in self._files if table not in OF_STAYS}

    def finish_reading(self) -> None:
        self._clock.check_zones(self.folder)
        drips, boluses, intake = (self._seen.get(name, Counter()) for name in (CONTINUOUS, INTERMITTENT, "input"))
        if drips["start"] >= _FEWEST_STARTS_TO_JUDGE and drips["ends"] < _LEAST_STOPPED * drips["start"]:
            raise WardroundError(
                f"{self._files[CONTINUOUS].path} starts {drips['start']:,} drips and stops {drips['ends']:,}, so how "
                "long most of them ran is unknown. Add the rows whose mar_action_category is stop."
            )
        self._has_intake = intake["iv_crystalloid"] > 0
        if self._has_intake:
            return
        if not boluses.keys() & categories.CRYSTALLOIDS.keys() or CONTINUOUS not in self._files:
            self.unrecorded[FLUID] = (
                "it has no iv_crystalloid in clif_input, nor both drips and boluses of fluid among its medications"
            )
        elif not (drips | boluses).keys() & categories.BALANCED:
            warn("The CLIF folder has no lactated Ringer's or Plasma-Lyte. If they are given, fluid doses are too low.")

    def rows(self, stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Rows:
        return clif_rows(stays, tables, self.wanted.drugs, has_intake=self._has_intake)

    def _whole(self, table: str) -> pd.DataFrame:
        pieces = list(self._scan(table))
        if not sum(map(len, pieces)):
            raise WardroundError(f"{self._files[table].path} has no rows.")
        rows: pd.DataFrame = pa.concat_tables(pieces).to_pandas().drop_duplicates()
        if table != "adt" and (repeated := rows[key_of(table)][rows.duplicated(key_of(table))]).size:
            raise WardroundError(
                f"{self._files[table].path}: {key_of(table)} {repeated.iloc[0]} has rows that differ. Keep one."
            )
        return rows

    def _pieces_of(self, table: str, stays: pd.DataFrame) -> Iterator[pa.Table]:
        key = key_of(table)
        owners = stays.drop_duplicates(key)
        ids, groups = pa.array(owners[key], pa.string()), pa.array(owners[GROUP])
        for rows in self._scan(table):
            rows = rows.append_column(GROUP, groups.take(pc.index_in(rows[key], ids)))
            self._count_categories(table, rows)
            yield rows.filter(pc.is_valid(rows[GROUP]))

    def _count_categories(self, table: str, rows: pa.Table) -> None:
        names = {"med_category", "mar_action_category", "input_group", "input_category"} & set(rows.column_names)
        words = {name: categories.plain(rows[name].to_pandas()) for name in names}
        for column in words.values():
            self._seen[table].update({str(word): count for word, count in column.value_counts().items()})
        if table == CONTINUOUS:
            has_ended = (words["mar_action_category"] == "stop") | (rows["med_dose"].to_pandas() == 0)
            self._seen[table]["ends"] += int(has_ended.sum())

    def _scan(self, table: str) -> Iterator[pa.Table]:
        """With times as seconds, each beside whether it is only a date."""
        file = self._files[table]
        types = {name: NUMBER if name in NUMBERS else TEXT for name in _columns(table)}
        times = [name for name in types if name.endswith("_dttm")]
        if file.path.suffix.lower() == ".parquet":
            stored = pq.read_schema(file.path)
            stamps = {name: stored.field(file.columns[name]).type for name in times}
            types |= {name: kind for name, kind in stamps.items() if pa.types.is_timestamp(kind)}
        done = 1
        for chunk in scan(replace(file, blanks=_BLANKS), types):
            cells = chunk.rows.select(times).to_pandas()
            written = Table(str(file.path), cells.set_axis(cells.index + done))
            columns = {name: chunk.rows[name] for name in types}
            for name in times:
                columns[name], day_first = self._clock.readings(written, name)
                if not np.array_equal(columns[name], day_first, equal_nan=True):
                    raise WardroundError(f"{file.path} has a time that is not written like 2024-03-31 08:00:00+00:00.")
                kinds = None if table in OF_STAYS else np.zeros(len(cells), np.intp)
                is_death = name == "death_dttm"
                columns[f"{name}_is_date"] = (
                    is_date_only(written, name) if is_death else self._clock.dates(written, name, kinds)
                )
            done += len(cells)
            yield pa.table(columns)


READERS = [Clif]


def _columns(table: str) -> list[str]:
    return [key_of(table), *TABLES[table].columns.split(), *TABLES[table].optional.split()]


def _icu_stays(moves: pd.DataFrame) -> pd.DataFrame:
    moves = moves.sort_values(["hospitalization_id", "in_dttm", "out_dttm"], ignore_index=True)
    # A location with no end lasted until the next began.
    moves["out_dttm"] = moves["out_dttm"].fillna(moves.groupby("hospitalization_id")["in_dttm"].shift(-1))
    moves = moves[categories.plain(moves["location_category"]) == "icu"]
    admission = moves["hospitalization_id"]
    ends = moves["out_dttm"].fillna(np.inf)
    run = (
        ~(moves["in_dttm"] <= ends.groupby(admission).cummax().groupby(admission).shift() + _SAME_STAY_WITHIN)
    ).cumsum()
    stays = (
        moves.assign(out_dttm=ends)
        .groupby(run)
        .agg(
            hospitalization_id=("hospitalization_id", "first"),
            entered=("in_dttm", "min"),
            entered_is_date=("in_dttm_is_date", "first"),
            left=("out_dttm", "max"),
            left_is_date=("out_dttm_is_date", "last"),
            site=("hospital_id", "first"),
        )
    )
    return stays.assign(left=stays["left"].replace(np.inf, np.nan), site=stays["site"].fillna(""))
