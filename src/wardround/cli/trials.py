"""The commands `sepsis trial` and `sepsis protocol`, and a trial on the terminal."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import wardround
from wardround.cli.cohort_options import ChartTime, ExcludeStays, FirstStayOnly, IntubatedGcs, MaxSteps, VasopressorDose
from wardround.cli.display import print_table
from wardround.cli.options import (
    Cache,
    Columns,
    Ignore,
    Infection,
    Memory,
    OutcomeModel,
    OutFolder,
    PropensityModel,
    ProtocolFile,
    Seed,
    SourceOrData,
    TimeZone,
    ValidateOn,
    own,
    split_list,
)

if TYPE_CHECKING:
    from wardround.studies.trial.trial import Trial


def trial(
    source: SourceOrData,
    out: OutFolder,
    protocol: ProtocolFile = None,
    feasibility_only: Annotated[bool, Option("--feasibility-only", help="Stop before any outcome is used.")] = False,
    treatment: Annotated[list[str] | None, Option(help="A table's treatment column. Repeat it for each.")] = None,
    outcome: Annotated[
        str | None, Option(help="hospital, icu-48h, 28d or 90d, in place of the protocol's; or a table's column.")
    ] = None,
    steps: Annotated[int, Option(help="With no protocol, the decisions for which a treatment is given or not.")] = 6,
    validate_on: ValidateOn = None,
    infection: Infection = None,
    time_zone: TimeZone = None,
    step_hours: Annotated[float | None, Option(help="Hours between decisions, in a cohort or in your table.")] = None,
    max_steps: MaxSteps = None,
    first_stay_only: FirstStayOnly = None,
    exclude_stays: ExcludeStays = None,
    intubated_gcs: IntubatedGcs = None,
    vasopressor_dose: VasopressorDose = None,
    chart_time: ChartTime = None,
    seed: Seed = 0,
    propensity_model: PropensityModel = None,
    outcome_model: OutcomeModel = None,
    memory: Memory = None,
    cache: Cache = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Emulate a trial between treatment strategies, and write its report.

    With no protocol, a yes-or-no treatment compares everyone treated with nobody treated.
    """
    result = wardround.sepsis_trial(
        own(source, column, ignore),
        out=out,
        protocol=protocol,
        feasibility_only=feasibility_only,
        treatments=treatment,
        outcome=outcome,
        steps=steps,
        validate_on=validate_on,
        infection=infection,
        time_zone=time_zone,
        step_hours=step_hours,
        max_steps=max_steps,
        first_stay_only=first_stay_only,
        exclude_stays=split_list(exclude_stays),
        intubated_gcs=intubated_gcs,
        vasopressor_dose=vasopressor_dose,
        chart_time=chart_time,
        seed=seed,
        propensity_model=propensity_model,
        outcome_model=outcome_model,
        memory=memory,
        cache=cache,
    )
    show(result)


def protocol(
    name: Annotated[str, Argument(help="clovers or classic.")], out: Annotated[Path, Option(help="A new TOML file.")]
) -> None:
    """Copy a ready protocol, to edit it."""
    print(f"Wrote {wardround.sepsis_protocol(name, out)}.")


def show(result: "Trial") -> None:
    from wardround.evaluation.scale import Scale

    scale = Scale(result.is_survival, 0, 1)
    print(f"{result.description} The outcome is {result.outcome}.\nBefore any outcome is used:")
    rows = (
        (
            name,
            "-" if math.isnan(followers) else f"{followers:,.0f}",
            f"{int(ess):,}",
            "-" if math.isnan(smallest) or (smallest >= 1 and scale.is_survival) else scale.gain(smallest)[1:],
        )
        for name, followers, ess, smallest in result.feasibility[
            ["strategy", "followers", "ess", "detectable"]
        ].to_numpy()
    )
    unit = "points" if scale.is_survival else "SDs"
    print_table(("Strategy", ">Followed by", ">Effective sample", f">Detectable, {unit}"), rows)
    if not result.contrasts.empty:
        contrasts, has_truth = result.contrasts.to_dict("records"), "true_difference" in result.contrasts
        print_table(
            (
                "Strategy",
                "Against",
                ">Survival, points" if scale.is_survival else ">Return",
                *[">Truth"] * has_truth,
                "Verdict",
            ),
            (
                (
                    row["strategy"],
                    row["versus"],
                    scale.interval(row["difference"], row["low"], row["high"]),
                    *([scale.gain(row["true_difference"])] if has_truth else []),
                    row["verdict"],
                )
                for row in contrasts
            ),
        )
        reasons = dict.fromkeys(row["why"] for row in contrasts if math.isnan(row["difference"]))
        for why in reasons:
            if not any(other != why and other.startswith(why) for other in reasons):
                print(why)
    else:
        for why in filter(None, result.feasibility["why"]):
            print(why)
    print(f"The report is {Path(result.path or '') / 'report.html'}")
    for place, each in enumerate(result.validations, start=1):
        print(f"\nValidation source {place}.")
        show(each)
