"""Which codes give the outcome away."""

import numpy as np
import pandas as pd

from wardround.encounters.scoring.metrics import wilson
from wardround.encounters.table import Encounters
from wardround.files.errors import WardroundError

FEWEST_PEOPLE = 5
_DECISIVE_AUROC = 0.9
_DYING = "cardiac arrest|asystole|scopolamine|glycopyrrolate"
_END_OF_LIFE = (
    r"palliat|comfort (?:care|measures)|do not resuscitate|\bdnr\b|brain death|end of life|hospice|expired|deceased"
    r"|organ donor|withdrawal of (?:care|support)"
)


def audit(table: Encounters) -> pd.DataFrame:
    """A row for each code that several people have, those that tell most first. `finding` is empty for most."""
    known = table.take(table.encounters["died"].notna().to_numpy())
    if (died := known.encounters["died"]).nunique() < 2:
        raise WardroundError(f"{table.name} needs the column died, with both outcomes, for an audit.")
    rows = known.rows.groupby(["code", "encounter"], as_index=False)["hours"].min()
    holders = known.encounters.iloc[rows["encounter"]].set_axis(rows.index)
    rows = rows.join(holders[["patient_id", "died"]]).assign(hours_left=holders["stay_hours"] - rows["hours"])
    codes = rows.groupby("code").agg(
        people=("patient_id", "nunique"),
        encounters=("died", "size"),
        deaths=("died", "sum"),
        hours_before_end=("hours_left", "median"),
    )
    codes = known.codes.join(codes[codes["people"] >= FEWEST_PEOPLE], how="inner").astype({"deaths": int})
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
        "It names the end of life.": names.str.contains(_END_OF_LIFE) & (excess > 0),
        "It names an arrest, or a drug of comfort care.": names.str.contains(_DYING) & (surely > 0),
        "Most who have it die.": (excess > 0.5) & (surely > 0.25),
    }
    codes["finding"] = np.select([each.to_numpy(dtype=bool) for each in findings.values()], list(findings), "")
    order = np.lexsort((-codes["low"], codes["finding"] == ""))
    return codes.iloc[order].reset_index(drop=True)
