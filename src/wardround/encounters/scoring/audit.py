"""Which codes give the outcome away."""

import numpy as np
import pandas as pd

from wardround.encounters.facts import MORTALITY, outcome_column
from wardround.encounters.settings import Task
from wardround.encounters.table import Encounters
from wardround.files.errors import WardroundError
from wardround.learning.resampling import wilson

FEWEST_PEOPLE = 5
_DECISIVE_AUROC, _MOST_TIMED = 0.9, 200
_DYING = "cardiac arrest|asystole|scopolamine|glycopyrrolate"
_END_OF_LIFE = (
    r"palliat|comfort (?:care|measures)|do not resuscitate|\bdnr\b|brain death|end of life|hospice|expired|deceased"
    r"|organ donor|withdrawal of (?:care|support)"
)


def audit(table: Encounters, task: Task = MORTALITY) -> pd.DataFrame:
    """A row for each code that several people have, those that tell most first. `finding` is empty for most.

    `deaths` and `death_rate` are of the task's outcome, whatever it is.
    """
    table = table.predicting(task)
    is_death = table.facts.is_about_death
    known = table.take(table.encounters["outcome"].notna().to_numpy())
    if (died := known.encounters["outcome"]).nunique() < 2:
        raise WardroundError(f"{table.name} needs the column {outcome_column(task)}, with both outcomes, for an audit.")
    codes = _counted(known)
    codes = known.codes.join(codes[codes["people"] >= FEWEST_PEOPLE], how="inner")
    codes["death_rate"] = codes["deaths"] / codes["encounters"]
    codes["low"], codes["high"] = wilson(codes["deaths"], codes["encounters"])
    codes["auroc"] = (
        0.5 + (codes["deaths"] / died.sum() - (codes["encounters"] - codes["deaths"]) / (1 - died).sum()) / 2
    )
    # How far from the usual death rate to certainty: over half the way, and surely over a quarter.
    excess, surely = ((codes[name] - died.mean()) / (1 - died.mean()) for name in ("death_rate", "low"))
    names = (codes["code"] + " " + codes["description"]).str.lower().str.replace("_", " ")
    findings = {
        "It alone nearly tells the outcomes apart.": (codes["auroc"] - 0.5).abs() >= _DECISIVE_AUROC - 0.5,
        "It names the end of life.": names.str.contains(_END_OF_LIFE) & (excess > 0) & is_death,
        "It names an arrest, or a drug of comfort care.": names.str.contains(_DYING) & (surely > 0) & is_death,
        "Most who have it die." if is_death else "Most who have it have the outcome.": (excess > 0.5) & (surely > 0.25),
    }
    codes["finding"] = np.select([each.to_numpy(dtype=bool) for each in findings.values()], list(findings), "")
    order = np.lexsort((-codes["low"], codes["finding"] == ""))
    return codes.iloc[order].reset_index(drop=True)


def _counted(table: Encounters) -> pd.DataFrame:
    """Of a large table, the median time is that of a sample."""
    counts, times = [], []
    for part in table.parts(by_person=True):
        rows = part.rows.groupby(["code", "encounter"], as_index=False)["hours"].min()
        people = part.encounters[["outcome", "stay_hours"]].assign(
            person=pd.factorize(part.encounters["patient_id"])[0]
        )
        rows = rows.join(people.reset_index(drop=True), "encounter")
        by_code = rows.groupby("code")
        counts.append(
            by_code.agg(people=("person", "nunique"), encounters=("outcome", "size"), deaths=("outcome", "sum"))
        )
        rows = rows if len(part) == len(table) else by_code.head(_MOST_TIMED)
        times.append((rows["stay_hours"] - rows["hours"]).set_axis(rows["code"]))
    summed: pd.DataFrame = pd.concat(counts).groupby(level=0).sum().astype(int)
    return summed.assign(hours_before_end=pd.concat(times).groupby(level=0).median())
