"""Records as a trajectory table: each state beside the dose of the window that follows it."""

import numpy as np
import pandas as pd

from wardround.cohorts.selection import INCLUDED, select
from wardround.cohorts.settings import CohortSettings
from wardround.cohorts.states import states
from wardround.cohorts.timeline import Timeline, floats
from wardround.learning.split import split_of
from wardround.sources.records import HOUR, Records
from wardround.trajectories.splits import SHARES


def cohort_tables(records: Records, settings: CohortSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The steps of the included stays, and a row for every stay."""
    timeline = Timeline(records)
    selected = select(timeline, settings).join(timeline.stays[["stay_id", "patient_id"]])
    stays = selected[["stay_id", "patient_id"]].assign(
        sepsis3=selected["suspicion"].notna(),
        suspicion_time=timeline.clock(floats(selected["suspicion"])),
        included=selected["reason"] == INCLUDED,
        reason=selected["reason"],
    )
    return _steps(timeline, selected[stays["included"]], settings), stays


def _steps(timeline: Timeline, stays: pd.DataFrame, settings: CohortSettings) -> pd.DataFrame:
    length = round(settings.step_hours * HOUR)
    windows = np.ceil(floats(stays["end"] - stays["start"]) / length).astype(int)
    is_cut = windows > settings.max_steps
    stays = stays.assign(
        split=split_of([str(person) for person in stays["patient_id"]], settings.split_seed, SHARES),
        end_reason=np.select([is_cut, stays["died_in_icu"]], ["step limit", "death"], "discharge"),
    )
    rows = stays.loc[stays.index.repeat(np.minimum(windows, settings.max_steps + 1))].reset_index(drop=True)
    step = rows.groupby("stay_id").cumcount().to_numpy()
    moments = floats(rows["start"]) + step * length
    until = moments + length

    drips = timeline.norepinephrine_equivalent()
    if settings.vasopressor_dose == "peak":
        vasopressor = drips.peak(moments, until)
    else:
        vasopressor = drips.given(moments, until) / length
    # A step that the stay's end cuts short has no dose: a smaller one would give away that end.
    is_closing = (step == settings.max_steps) | (until > floats(rows["end"]))
    front = {
        "stay_id": rows["stay_id"],
        "step": step,
        "patient_id": rows["patient_id"],
        "split": rows["split"],
        "time": timeline.clock(moments),
        "fluid_ml": np.where(is_closing, np.nan, timeline.fluid_given(moments, until)),
        "vasopressor": np.where(is_closing, np.nan, np.round(vasopressor, 6)),
        "died": rows["died"],
        "end_reason": rows["end_reason"],
    }
    if settings.window == "paper":
        # Text, so that it never becomes a state: it is hindsight.
        front["phase"] = np.where(moments < floats(rows["onset"]), "before onset", "after onset")
    return pd.DataFrame(front).join(states(timeline, moments, settings))
