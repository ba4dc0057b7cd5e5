"""The `wardround` command: parse, call, show."""

import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import wardround
from wardround.cli import display, display_encounters, display_sepsis, encounters, sepsis, simulators, trials
from wardround.cli.options import Columns, Device, Ignore, Seed, Treatments, own, parse_treatments
from wardround.files.processes import collect_garbage_seldom

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(sepsis.app, name="sepsis")
app.add_typer(encounters.app, name="encounters")
app.add_typer(simulators.app, name="world")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"wardround {wardround.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw ICU records to sepsis doses and models of encounters. Research software, not a medical device."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("wardround-demo"),
    stays: Annotated[int, typer.Option(help="The synthetic hospital's ICU stays.")] = 4000,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Try everything on a synthetic hospital. Nothing is downloaded."""
    result = wardround.demo(out, stays=stays, seed=seed, device=device)
    display_encounters.study(result.encounters)
    print(f"\nEverything is in {result.path}. Here is a held-out patient with low blood pressure.")
    display_sepsis.explanation(result.explanation, result.path / "explanation")
    print("\nAn emulated trial, after CLOVERS.")
    trials.show(result.trial)
    print()
    display_sepsis.study(result.sepsis)
    print(f"To look at the patients and steer the policy: wardround serve {result.path}")


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="mimic-iii-demo, mimic-iv-demo or eicu-demo.")],
    folder: Annotated[Path, typer.Argument(help="The folder to write.")],
    mirror: Annotated[str | None, typer.Option(help="An address to use in place of physionet.org/files.")] = None,
) -> None:
    """Download an open PhysioNet demo, and verify its checksums. Run it again to resume."""
    print(f"Wrote {wardround.fetch(name, folder, mirror=mirror)}. Its LICENSE.txt says how it may be used.")


@app.command()
def check(
    data: Annotated[Path, typer.Argument(help="A trajectory table or an encounter table, or a folder of one.")],
    treatment: Treatments = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Say what is wrong or suspicious in a table."""
    display.findings(found := wardround.check(own(data, column, ignore), treatments=parse_treatments(treatment) or ()))
    if (found["level"] == "error").any():
        raise typer.Exit(2)


@app.command()
def serve(
    folder: Annotated[Path, typer.Argument(help="A demo's or a study's folder.")],
    port: Annotated[int, typer.Option(help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(help="A secret that every visitor must give. Default: WARDROUND_TOKEN, or a new one.")
    ] = None,
    review: Annotated[bool, typer.Option("--review", help="Serve the blinded review, and nothing else.")] = False,
    device: Device = "auto",
) -> None:
    """Open the console: review a patient, set a goal, see the dose and why."""
    wardround.serve(folder, host=host, port=port, token=token, device=device, review=review)


def main() -> None:
    collect_garbage_seldom()
    # Ours are private in any case. This is for what a library writes, or a user's learner that is handed the rows.
    os.umask(0o077)
    # Torch's idle threads spin for so long that, on a machine with other work, training all but stops.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", wardround.WardroundWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(prog_name="wardround")
        except wardround.WardroundError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except PermissionError as error:
            print(f"Error: {error.filename} is not open to you. Its owner can share it with chmod.", file=sys.stderr)
            sys.exit(2)
