"""The `sepsis` commands that read a source."""

from typing import Annotated

from typer import Option

import wardround
from wardround.cli import display_sepsis
from wardround.cli.cohort_options import ChartTime, ExcludeStays, FirstStayOnly, IntubatedGcs, MaxSteps, VasopressorDose
from wardround.cli.options import (
    Cache,
    Config,
    Infection,
    Memory,
    Outcome,
    OutFolder,
    ProtocolFile,
    Source,
    SplitSeed,
    TimeZone,
    Window,
    split_list,
)


def cohort(
    source: Source,
    out: OutFolder,
    protocol: ProtocolFile = None,
    outcome: Outcome = None,
    window: Window = None,
    infection: Infection = None,
    time_zone: TimeZone = None,
    step_hours: Annotated[float | None, Option(help="Hours between decisions. Default: 4.")] = None,
    max_steps: MaxSteps = None,
    first_stay_only: FirstStayOnly = None,
    exclude_stays: ExcludeStays = None,
    intubated_gcs: IntubatedGcs = None,
    vasopressor_dose: VasopressorDose = None,
    chart_time: ChartTime = None,
    split_seed: SplitSeed = None,
    memory: Memory = None,
    cache: Cache = None,
    config: Config = None,
) -> None:
    """Build a Sepsis-3 cohort from raw files."""
    built = wardround.sepsis_cohort(
        source,
        out,
        config=config,
        protocol=protocol,
        outcome=outcome,
        window=window,
        infection=infection,
        time_zone=time_zone,
        step_hours=step_hours,
        max_steps=max_steps,
        memory=memory,
        cache=cache,
        first_stay_only=first_stay_only,
        exclude_stays=split_list(exclude_stays),
        intubated_gcs=intubated_gcs,
        vasopressor_dose=vasopressor_dose,
        chart_time=chart_time,
        split_seed=split_seed,
    )
    display_sepsis.cohort(built)


def records(
    source: Source, out: OutFolder, time_zone: TimeZone = None, memory: Memory = None, cache: Cache = None
) -> None:
    """Write a source's records as long tables."""
    print(f"Wrote {wardround.sepsis_records(source, out, time_zone=time_zone, memory=memory, cache=cache)}.")
