"""The options that shape a cohort, for each command that may build one."""

from typing import Annotated

from typer import Option

MaxSteps = Annotated[int | None, Option(help="Decisions in a stay, at most. Default: enough for 80 hours.")]
FirstStayOnly = Annotated[bool | None, Option("--first-stay-only", help="Only a person's first ICU stay.")]
ExcludeStays = Annotated[str | None, Option(metavar="ID,ID,...", help="Stays to leave out.")]
IntubatedGcs = Annotated[str | None, Option(help="GCS while intubated: carry (default), normal or lowest.")]
VasopressorDose = Annotated[str | None, Option(help="A step's peak (default) or time-weighted mean.")]
ChartTime = Annotated[
    str | None, Option(help="Bedside rows are known at their charttime (default), or only from their storetime.")
]
