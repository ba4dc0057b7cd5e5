"""A trial's eligible stays, from raw files or a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.clinical.optional import LIMITS_OF_CARE
from wardround.clinical.outcomes import OUTCOME_WORDS
from wardround.cohorts.protocol.applying import time_zero
from wardround.cohorts.protocol.protocol import Protocol
from wardround.cohorts.settings import CohortSettings
from wardround.files.errors import WardroundError, note, warn
from wardround.files.findings import act_on
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.sources.resources import Resources
from wardround.studies.checksums import of_table
from wardround.studies.jobs import Jobs
from wardround.studies.sepsis.inputs import built_cohort, is_raw_folder
from wardround.trajectories.checks import findings
from wardround.trajectories.reading import COHORT, read_unchecked
from wardround.trajectories.table import Trajectories


@dataclass(frozen=True)
class Enrolment:
    table: Trajectories
    """Each stay's first row is its time zero."""
    step_hours: float
    attrition: list[tuple[str, int]]
    """The stays that were screened, and then those that each rule removed."""
    source: str
    checksums: dict[str, str]
    folder: Path | None

    @property
    def outcome(self) -> str:
        if "died" not in self.table.rows:
            return "the sum of the table's rewards"
        return OUTCOME_WORDS.get(self.table.cohort.get("outcome", ""), "death, as the table gives it")


def enrol(
    data: TableLike,
    protocol: Protocol | None,
    treatments: tuple[str, ...],
    cohort: Mapping[str, Any],
    resources: Resources,
    jobs: Jobs,
) -> Enrolment:
    settings, checksums = CohortSettings.gather(cohort, defaults=protocol.settings if protocol else None), None
    if (path := path_of(data)) and is_raw_folder(path):
        path, checksums = built_cohort(path, settings, resources, protocol, jobs)
        data = at_path(data, path)
    table = read_unchecked(data, treatments, allows_unknown_outcomes=True).judged
    checksums = checksums or of_table(path, "steps.parquet", table.fingerprint)
    if table.cohort.get("window") == "paper":
        raise WardroundError(f"{table.name} starts with hindsight, in the paper's window. Build it without that.")
    _check(table)
    source, attrition = _origin(path, table)
    step_hours = table.step_hours or settings.step_hours
    if protocol:
        if not table.step_hours:
            note(f"{table.name} does not say how long a step is, so it is taken to be {step_hours:g} hours.")
        table = _eligible(table, protocol, settings, step_hours, attrition)
    if not table.is_treated.any():
        removed = "; ".join(f"{rule}: {count:,}" for rule, count in attrition if count)
        raise WardroundError(f"No eligible stay has a decision. {removed[0].upper()}{removed[1:]}.")
    return Enrolment(table, step_hours, attrition, source, checksums, path)


def _check(table: Trajectories) -> None:
    if len(known := np.flatnonzero(table.rows["died"].notna() if "died" in table.rows else table.stays.rows + 1)):
        act_on(table.name, findings(table.take(known), needs_outcomes=False))


def _origin(path: Path | None, table: Trajectories) -> tuple[str, list[tuple[str, int]]]:
    if not path or stored_kind(path) != COHORT:
        world = table.cohort.get("world")
        return f"The simulator '{world}'" if world else "A trajectory table", [("stays in the table", len(table.stays))]
    manifest, rules = read_manifest(path, COHORT, ""), pd.read_csv(path / "attrition.csv")
    removed = [(str(rule), int(count)) for rule, count in zip(rules["rule"][1:], rules["removed"][1:], strict=True)]
    name = "The synthetic hospital" if manifest["synthetic"] else manifest["database"]
    rule = ", with infection suspected at any antibiotic" * (manifest["settings"].get("infection") == "antibiotics")
    return f"{name}'s adults who met Sepsis-3{rule}", [("ICU stays", int(rules["remaining"][0])), *removed]


def _eligible(
    table: Trajectories,
    protocol: Protocol,
    settings: CohortSettings,
    step_hours: float,
    attrition: list[tuple[str, int]],
) -> Trajectories:
    """It adds to `attrition`."""
    if table.cohort.get("synthetic"):
        # A simulator limits nobody's care.
        absent = [name for name in protocol.variables if name in LIMITS_OF_CARE and name not in table.rows]
        table = replace(
            table, rows=table.rows.assign(**dict.fromkeys(absent, 0.0)), features=(*table.features, *absent)
        )
    state = [*table.features, *table.acuities, *table.rows.columns.intersection(["saps2"])]
    protocol.require(state, table.treatments)
    for name in protocol.variables.keys() - set(state):
        protocol.file.refuse(
            ("variables", name), f"{table.name} lacks '{name}'. Give the raw folder, or add the column."
        )
    own = {**table.cohort, "step_hours": step_hours}
    for name in ("outcome", "step_hours"):
        if name in protocol.settings and own.get(name) != getattr(settings, name):
            theirs = f", '{own[name]}'," if name in own else ""
            warn(f"The table's own {name}{theirs} is used, and not the protocol's '{getattr(settings, name)}'.")
    if table.cohort.get("protocol") == protocol.cohort_part:
        return table
    found = time_zero(protocol, table.rows.reset_index(drop=True), step_hours)
    attrition += [(rule, int((found["reason"] == rule).sum())) for rule in protocol.exclusions]
    return table.take(np.flatnonzero(table.stays.positions >= found["steps"].to_numpy().repeat(table.stays.length)))
