"""The `sepsis` commands of a whole study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wardround
from wardround.cli import display_sepsis
from wardround.cli.cohort_options import ChartTime, ExcludeStays, FirstStayOnly, IntubatedGcs, MaxSteps, VasopressorDose
from wardround.cli.options import (
    Cache,
    Cluster,
    Columns,
    Config,
    Device,
    Epochs,
    FluidEdges,
    Ignore,
    Infection,
    Jobs,
    MaxUpdates,
    Memory,
    Outcome,
    OutcomeModel,
    OutFolder,
    PropensityModel,
    ProtocolFile,
    SourceOrData,
    SplitSeed,
    Threads,
    TimeZone,
    Treatments,
    ValidateOn,
    VasopressorEdges,
    Window,
    own,
    parse_models,
    parse_treatments,
    split_list,
)


def study(
    source: SourceOrData,
    out: OutFolder,
    protocol: ProtocolFile = None,
    preset: Annotated[str | None, Option(help="quick, default or paper.")] = None,
    seed: Annotated[int | None, Option(help="The first seed. Default: 0.")] = None,
    seeds: Annotated[int | None, Option(help="How many seeds. Default: 1, 3 or 5, by the preset.")] = None,
    models: Annotated[
        str | None, Option(metavar="M,M,...", help="Our policies' names, or your own files. Default: all of ours.")
    ] = None,
    data_sizes: Annotated[bool | None, Option("--data-sizes", help="Also train on 50% and 75% of the data.")] = None,
    cross_fit_folds: Annotated[
        int | None, Option(help="Folds on which to train again, to score every stay. 1 scores test stays only.")
    ] = None,
    outcome: Outcome = None,
    window: Window = None,
    infection: Infection = None,
    time_zone: TimeZone = None,
    step_hours: Annotated[float | None, Option(help="Hours between a cohort's decisions. Default: 4.")] = None,
    max_steps: MaxSteps = None,
    first_stay_only: FirstStayOnly = None,
    exclude_stays: ExcludeStays = None,
    intubated_gcs: IntubatedGcs = None,
    vasopressor_dose: VasopressorDose = None,
    chart_time: ChartTime = None,
    validate_on: ValidateOn = None,
    split_seed: SplitSeed = None,
    treatment: Treatments = None,
    fluid_edges: FluidEdges = None,
    vasopressor_edges: VasopressorEdges = None,
    epochs: Epochs = None,
    max_updates: MaxUpdates = None,
    device: Device = "auto",
    propensity_model: PropensityModel = None,
    outcome_model: OutcomeModel = None,
    jobs: Jobs = None,
    threads: Threads = 1,
    cluster: Cluster = None,
    memory: Memory = None,
    cache: Cache = None,
    config: Config = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Run the paper's whole study, and write its report. Run it again to resume."""
    result = wardround.sepsis_study(
        own(source, column, ignore),
        out,
        device=device,
        config=config,
        protocol=protocol,
        preset=preset,
        seed=seed,
        seeds=seeds,
        memory=memory,
        cache=cache,
        jobs=jobs,
        threads=threads,
        cluster=cluster,
        models=parse_models(models),
        propensity_model=propensity_model,
        outcome_model=outcome_model,
        data_sizes=data_sizes,
        cross_fit_folds=cross_fit_folds,
        outcome=outcome,
        window=window,
        infection=infection,
        time_zone=time_zone,
        step_hours=step_hours,
        max_steps=max_steps,
        first_stay_only=first_stay_only,
        exclude_stays=split_list(exclude_stays),
        intubated_gcs=intubated_gcs,
        vasopressor_dose=vasopressor_dose,
        chart_time=chart_time,
        validate_on=validate_on,
        split_seed=split_seed,
        treatments=parse_treatments(treatment),
        fluid_edges=split_list(fluid_edges),
        vasopressor_edges=split_list(vasopressor_edges),
        epochs=epochs,
        max_updates=max_updates,
    )
    display_sepsis.study(result)


def review(
    study: Annotated[Path, Argument(help="A sepsis study's folder, or a demo's.")],
    cases: Annotated[int | None, Option(help="Held-out decisions to draw. Default: 60.")] = None,
    policies: Annotated[str | None, Option(metavar="P,P,...", help="Whose doses. Default: medt and guided.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the cases and the order of doses. Default: 0.")] = None,
) -> None:
    """Draw the cases for a blinded review. Run it again to sum up and export the ratings."""
    display_sepsis.review(wardround.sepsis_review(study, cases=cases, policies=parse_models(policies), seed=seed))
