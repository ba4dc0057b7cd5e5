"""What a readable encounter table may still have wrong."""

from collections.abc import Iterator

import pandas as pd

from wardround.encounters.facts import outcome_column
from wardround.encounters.scoring.audit import audit
from wardround.encounters.settings import Task, TrainingSettings
from wardround.encounters.table import Encounters
from wardround.files.errors import listed
from wardround.files.findings import Finding

_MOST_CODES, _OLDEST = 10, 125


def findings(table: Encounters, settings: TrainingSettings, task: Task | None) -> Iterator[Finding]:
    """Of what a model with these settings would read. With no `task`, no outcome is looked at."""
    codes = table.codes
    # In what `build` wrote, a test's units are as the database has them, and the user has nothing to mend.
    units = codes[(codes["unit"] != "") & ~codes["system"].isin(("MIMIC item", "eICU"))].groupby(
        ["kind", "system", "code"]
    )["unit"]
    if len(mixed := units.transform("nunique").loc[lambda counts: counts > 1].index):
        names = listed(codes["code"][mixed].unique(), most=5)
        problem = f"{names} come in several units, which count as different tests. Convert them if they are one."
        yield Finding("unit", table.rows_of(codes.index.to_series().isin(mixed)).index, problem)
    ages = table.rows_of(codes["code"].str.lower() == "age")["value"]
    if (is_odd := (ages < 0) | (ages > _OLDEST)).any():
        yield Finding("value", ages.index[is_odd], "an age is not in years. Convert it.", example=ages[is_odd].iloc[0])
    if not task or not (outcomes := table.predicting(task).encounters["outcome"].nunique()):
        return
    if outcomes == 1:
        yield Finding(
            outcome_column(task), (), "all encounters have the same outcome. Add encounters with the other.", stops=True
        )
        return
    found = audit(table.under_way_at(settings.hours), task)
    found = found[(found["finding"] != "") & ~found["code"].isin(settings.ignore_codes)]
    if len(found):
        telling = pd.Series(codes.set_index(["kind", "code"]).index.isin(found.set_index(["kind", "code"]).index))
        names = listed(found["description"], most=_MOST_CODES)
        problem = f"these codes may give the outcome away: {names}. See 'encounters audit'."
        yield Finding("code", table.rows_of(telling).index, problem)
