"""What a readable encounter table may still have wrong."""

from collections.abc import Iterator

import numpy as np

from wardround.encounters.scoring.audit import audit
from wardround.encounters.settings import TrainingSettings
from wardround.encounters.table import Encounters
from wardround.files.errors import listed
from wardround.files.findings import Finding

_MOST_CODES, _OLDEST = 10, 125


def findings(table: Encounters, settings: TrainingSettings, *, predicts_death: bool) -> Iterator[Finding]:
    """Of what a model with these settings would read."""
    codes, rows = table.codes, table.rows
    # In what `build` wrote, a test's units are as the database has them, and the user has nothing to mend.
    units = codes[(codes["unit"] != "") & ~codes["system"].isin(("MIMIC item", "eICU"))].groupby(
        ["kind", "system", "code"]
    )["unit"]
    if len(mixed := units.transform("nunique").loc[lambda counts: counts > 1].index):
        names = listed(codes["code"][mixed].unique(), most=5)
        problem = f"{names} come in several units, which count as different tests. Convert them if they are one."
        yield Finding("unit", rows.index[rows["code"].isin(mixed)], problem)
    ages = rows["value"][rows["code"].isin(codes.index[codes["code"].str.lower() == "age"])]
    if (is_odd := (ages < 0) | (ages > _OLDEST)).any():
        yield Finding("value", ages.index[is_odd], "an age is not in years. Convert it.", example=ages[is_odd].iloc[0])
    if not predicts_death or not (outcomes := table.encounters["died"].nunique()):
        return
    if outcomes == 1:
        yield Finding("died", (), "all encounters have the same outcome. Add encounters with the other.", stops=True)
        return
    found = audit(table.under_way_at(settings.hours))
    found = found[(found["finding"] != "") & ~found["code"].isin(settings.ignore_codes)]
    if len(found):
        telling = np.flatnonzero(codes.set_index(["kind", "code"]).index.isin(found.set_index(["kind", "code"]).index))
        names = listed(found["description"], most=_MOST_CODES)
        problem = f"these codes may give the outcome away: {names}. See 'encounters audit'."
        yield Finding("code", rows.index[rows["code"].isin(telling)], problem)
