"""Everything that training would say of a table, without training."""

from collections.abc import Iterator

import pandas as pd

from wardround.encounters import table as encounter_table
from wardround.encounters.scoring import checks as encounter_checks
from wardround.encounters.settings import TrainingSettings
from wardround.files.errors import WardroundError, gathered_warnings
from wardround.files.findings import Finding
from wardround.files.folders import stored_kind
from wardround.files.frames import TableLike, path_of
from wardround.files.reading import Form, read_table
from wardround.sepsis.trajectories import checks as sepsis_checks
from wardround.sepsis.trajectories import table as sepsis_table

_EITHER = Form(
    sepsis_table.FORM.required, {**sepsis_table.FORM.others, tuple(encounter_table.FORM.required): lambda table: table}
)


def check(data: TableLike) -> pd.DataFrame:
    """level and finding. What keeps a table from being read hides what else is wrong, so it comes alone."""
    found = []
    with gathered_warnings() as notes:
        try:
            for name, finding in _findings(data):
                found.append(("error" if finding.stops else "warning", finding.words(name)))
        except WardroundError as error:
            found.append(("error", str(error)))
    return pd.DataFrame([*(("note", each) for each in notes), *found], columns=["level", "finding"])


def _findings(data: TableLike) -> Iterator[tuple[str, Finding]]:
    if (path := path_of(data)) and path.is_dir():
        is_of_encounters = stored_kind(path) in (encounter_table.BUILT, encounter_table.WORLD_ENCOUNTERS)
    else:
        is_of_encounters = "stay_id" not in (cells := read_table(data, _EITHER).cells) or "step" not in cells
    if is_of_encounters:
        codes = encounter_table.read_encounters(data)
        return (
            (codes.name, each) for each in encounter_checks.findings(codes, TrainingSettings(), predicts_death=True)
        )
    steps = sepsis_table.read_for_training(data)
    return ((steps.name, each) for each in sepsis_checks.findings(steps))
