"""Records as a trajectory table: each state beside the dose of the window that follows it."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.cohorts.optional import optional_states, ordered
from wardround.cohorts.protocol.applying import rewards, steps_to_enrol, time_zero
from wardround.cohorts.protocol.protocol import Protocol
from wardround.cohorts.selection import CUT_SHORT, INCLUDED, died, select
from wardround.cohorts.settings import CohortSettings
from wardround.cohorts.states import states
from wardround.cohorts.timeline import Timeline, floats
from wardround.learning.split import split_of
from wardround.sources.records import HOUR, Records
from wardround.trajectories.splits import SHARES


def cohort_tables(
    records: Records, settings: CohortSettings, protocol: Protocol | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The steps of the included stays, and a row for every stay."""
    timeline = Timeline(records)
    selected = select(timeline, settings).join(timeline.stays.filter(["stay_id", "patient_id", "site"]))
    if protocol and protocol.rules:
        selected = _enrolled(timeline, selected, settings, protocol)
    selected["died"] = died(timeline.stays, settings.outcome, floats(selected["start"]))
    stays = selected[["stay_id", "patient_id"]].assign(
        sepsis3=selected["suspicion"].notna(),
        suspicion_time=timeline.clock(floats(selected["suspicion"])),
        included=selected["reason"] == INCLUDED,
        reason=selected["reason"],
        died_after_discharge=timeline.stays["death_time"].notna() & (timeline.stays["died_in_hospital"] == 0),
    )
    return _steps(timeline, selected[stays["included"]], settings, protocol), stays


def known_at(timeline: Timeline, moments: Floats, settings: CohortSettings, protocol: Protocol | None) -> pd.DataFrame:
    more = optional_states(timeline, moments, settings.step_hours, protocol) if protocol else {}
    return states(timeline, moments, settings).assign(**more)


def _enrolled(timeline: Timeline, selected: pd.DataFrame, settings: CohortSettings, protocol: Protocol) -> pd.DataFrame:
    """With each stay's start moved to its time zero, or the reason that it has none."""
    length, most = round(settings.step_hours * HOUR), steps_to_enrol(protocol, settings.step_hours)
    rows, moments = _rows(selected[selected["reason"] == INCLUDED], length, most)
    known = known_at(timeline, moments, settings, protocol).assign(stay_id=rows["stay_id"])
    found = time_zero(protocol, known, settings.step_hours).reindex(selected["stay_id"]).set_axis(selected.index)
    return selected.assign(
        start=selected["start"] + floats(found["steps"]) * length,
        reason=selected["reason"].mask(found["reason"].fillna("") != "", found["reason"]),
    )


def _rows(stays: pd.DataFrame, length: int, most: int) -> tuple[pd.DataFrame, Floats]:
    """A row for each step that a stay begins, with its moment."""
    windows = np.ceil(floats(stays["end"] - stays["start"]) / length).astype(int)
    rows = stays.loc[stays.index.repeat(np.minimum(windows, most))].reset_index(drop=True)
    rows["step"] = rows.groupby("stay_id").cumcount()
    return rows, floats(rows["start"] + rows["step"] * length)


def _steps(
    timeline: Timeline, stays: pd.DataFrame, settings: CohortSettings, protocol: Protocol | None
) -> pd.DataFrame:
    length = round(settings.step_hours * HOUR)
    is_cut = stays["end"] - stays["start"] > settings.max_steps * length
    stays = stays.assign(
        split=split_of([str(person) for person in stays["patient_id"]], settings.split_seed, SHARES),
        end_reason=np.select(
            [is_cut, stays["has_unknown_dose"], stays["died_in_icu"]], ["step limit", CUT_SHORT, "death"], "discharge"
        ),
    )
    rows, moments = _rows(stays, length, settings.max_steps + 1)
    step, until = rows["step"].to_numpy(), moments + length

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
        **{
            name: np.where(is_closing, np.nan, ordered(timeline, name, moments, until))
            for name in (protocol.drugs if protocol else ())
        },
        "died": rows["died"],
        "end_reason": rows["end_reason"],
        **({"site": rows["site"]} if "site" in rows else {}),
    }
    if settings.window == "paper":
        # Text, so that it never becomes a state: it is hindsight.
        front["phase"] = np.where(moments < floats(rows["onset"]), "before onset", "after onset")
    steps = pd.DataFrame(front).join(known_at(timeline, moments, settings, protocol))
    return steps.assign(reward=rewards(protocol, steps)) if protocol and protocol.sections.reward else steps
