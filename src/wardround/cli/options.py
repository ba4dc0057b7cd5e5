"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wardround.files.errors import WardroundError
from wardround.files.frames import OwnTable

Data = Annotated[Path, Argument(help="A cohort folder, or a trajectory table as CSV, xlsx or Parquet.")]
PolicyFolder = Annotated[Path, Argument(help="A policy's folder.")]
OutFolder = Annotated[Path, Option(help="The folder to write.")]
OutFile = Annotated[Path, Option(help="The CSV file to write.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings. Flags override it.")]
Device = Annotated[str, Option(help="cpu, cuda, or auto for CUDA when present.")]
Seed = Annotated[int, Option(help="Seeds everything random.")]
Jobs = Annotated[int | None, Option(help="Processes to work in. Default: one for each core, up to 8; one for a GPU.")]
Threads = Annotated[int, Option(help="Threads for each job.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")]
Memory = Annotated[str | None, Option(help="The most that DuckDB may take, such as 500MB. Default: 2GB.")]
Cache = Annotated[Path | None, Option(help="Where raw rows are kept for the next time, or none. Default: your cache.")]
Columns = Annotated[
    list[str] | None, Option(metavar="OURS=THEIRS", help="Such as died=Outcome; died=Status:D makes D a 1. Repeatable.")
]
Ignore = Annotated[list[str] | None, Option(metavar="NAME", help="A column to leave out. Repeatable.")]
Stay = Annotated[str | None, Option(help="Only this stay.")]
Greedy = Annotated[bool, Option("--greedy", help="Always take the most likely action, instead of drawing one.")]
GoalValues = Annotated[
    list[str] | None,
    Option(metavar="ORGAN=SCORE", help="An organ's next score, such as cardiovascular=0. Repeatable."),
]
GoalRule = Annotated[
    str | None, Option(help="For the other organs: hold, improve, ramp or none. Default: the model's.")
]
FluidEdges = Annotated[str | None, Option(metavar="A,B,C", help="In mL, such as 500,1000,2000.")]
VasopressorEdges = Annotated[str | None, Option(metavar="A,B,C", help="In mcg/kg/min. Default: quartiles.")]
Treatments = Annotated[
    list[str] | None,
    Option(metavar="NAME[=EDGE,...]", help="A column of doses, in place of fluid_ml and vasopressor. Repeatable."),
]
Folds = Annotated[int | None, Option(help="Divide the people into this many folds, in place of one split.")]
Fold = Annotated[int | None, Option(help="The fold to hold out, from 0.")]
PropensityModel = Annotated[Path | None, Option(help="A Python file that sets propensity_model to a classifier.")]
OutcomeModel = Annotated[Path | None, Option(help="A Python file that sets outcome_model to a regressor.")]
SplitSeed = Annotated[int | None, Option(help="Decides who is in which split, unless the table does. Default: 0.")]
Outcome = Annotated[str | None, Option(help="Death by when: hospital (default), icu-48h, 28d or 90d.")]
ProtocolFile = Annotated[
    str | None, Option(metavar="FILE", help="A protocol: a TOML file, or a ready one, clovers or classic.")
]
Source = Annotated[Path, Argument(help="A folder of MIMIC-III, MIMIC-IV, eICU, CLIF or long tables.")]
SourceOrData = Annotated[Path, Argument(help="A source's raw folder, a cohort folder, or a trajectory table.")]
Infection = Annotated[str | None, Option(help="Suspected by an antibiotic with a culture, or by antibiotics alone.")]
TimeZone = Annotated[str | None, Option(help="Of long tables' times that state none, such as Europe/Paris.")]
ValidateOn = Annotated[list[Path] | None, Option(help="A further source to validate on. Repeat it for each.")]
Window = Annotated[str | None, Option(help="onset (default), or paper, which is retrospective.")]
Epochs = Annotated[int | None, Option(help="Passes over the training stays, at most.")]
MaxUpdates = Annotated[int | None, Option(help="Stop training after this many batches.")]


def _pairs(flag: str, given: list[str] | None, form: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or []:
        name, _, value = text.partition("=")
        if not name or not value:
            raise WardroundError(f"{flag} {text} is not {form}. Write it like {example}.")
        if name in pairs:
            raise WardroundError(f"{flag} names {name} twice. Keep one.")
        pairs[name] = value
    return pairs


def parse_goals(given: list[str] | None) -> dict[str, float]:
    pairs = _pairs("--goal", given, "ORGAN=SCORE", "cardiovascular=0")
    try:
        return {organ: float(score) for organ, score in pairs.items()}
    except ValueError as error:
        raise WardroundError(f"--goal is not ORGAN=SCORE: {error}.") from None


def parse_treatments(given: list[str] | None) -> dict[str, list[str] | None] | None:
    parts = (text.partition("=") for text in given or [])
    return {name: split_list(edges) for name, _, edges in parts} or None


def parse_models(text: str | None) -> list[str] | None:
    """A file's name may have spaces."""
    return [each.strip() for each in text.split(",")] if text and "." in text else split_list(text)


def own(data: Path, column: list[str] | None, ignore: list[str] | None) -> OwnTable:
    left_out = [name for names in ignore or [] for name in names.split(",")]
    return OwnTable(data, _pairs("--column", column, "OURS=THEIRS", "died=Outcome"), left_out)


def split_list(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()
