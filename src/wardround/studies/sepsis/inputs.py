"""A study's data: a cohort that it builds from raw files, or a table that it is given."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from wardround.arrays import Splits
from wardround.files.errors import WardroundError, listed
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.sources.reader import open_reader
from wardround.studies.checksums import of_raw_files, of_table
from wardround.studies.jobs import Jobs
from wardround.studies.sepsis.plan import SepsisPlan
from wardround.trajectories.reading import COHORT, SIMULATED_LOGS, read_for_training
from wardround.trajectories.returns import decisions
from wardround.trajectories.table import Trajectories


@dataclass(frozen=True)
class SepsisInputs:
    source: TableLike
    table: Trajectories
    splits: Splits
    checksums: dict[str, str]
    """Of each file that the user gave."""
    cohort_folder: Path | None
    was_raw: bool

    def stays_of(self, split: str) -> Trajectories:
        """With the outcome that they are judged on."""
        return self.table.judged.take(np.flatnonzero(self.splits == split))

    def decided(self, split: str) -> Trajectories:
        """The stays with a decision."""
        stays = self.stays_of(split)
        return stays.take(stays.stays[np.isin(stays.stays.first, decisions(stays).first)].rows)

    @cached_property
    def test(self) -> Trajectories:
        return self.decided("test")

    @property
    def description(self) -> str:
        if self.cohort_folder:
            return str(read_manifest(self.cohort_folder, COHORT, "")["description"])
        world = self.table.cohort.get("world")
        origin = f"Synthetic logs of the simulator '{world}'" if world else "A trajectory table"
        return f"{origin}: {len(self.table.stays):,} stays, {decisions(self.table).length.sum():,} decisions."


def open_inputs(source: TableLike, plan: SepsisPlan, jobs: Jobs) -> SepsisInputs:
    path = path_of(source)
    is_raw = path is not None and path.is_dir() and stored_kind(path) not in (COHORT, SIMULATED_LOGS)
    if path and is_raw:
        path, checksums = _cohort(path, plan, jobs)
        source = at_path(source, path)
    elif unused := sorted(plan.cohort.model_fields_set - {"split_seed"}):
        raise WardroundError(f"The setting {listed(unused)} shapes a cohort. Give a raw folder, or leave it out.")
    table = read_for_training(source, plan.overrides.treatments)
    if not is_raw:
        checksums = of_table(path, "steps.parquet", table.fingerprint)
    splits = table.splits(plan.overrides.given_split_seed, plan.overrides.folds, plan.overrides.fold)
    return SepsisInputs(
        source, table, splits, checksums, path if path and stored_kind(path) == COHORT else None, is_raw
    )


def _cohort(folder: Path, plan: SepsisPlan, jobs: Jobs) -> tuple[Path, dict[str, str]]:
    # Imported here, so that a study of a table runs where DuckDB is absent.
    from wardround.cohorts.build import build_cohort

    checksums = of_raw_files(open_reader(folder).files, folder)
    inputs = {"data": checksums, "settings": plan.cohort.model_dump(mode="json")}
    build = partial(build_cohort, folder, settings=plan.cohort, resources=plan.resources)
    return jobs.folder("cohort", inputs, build).path, checksums
