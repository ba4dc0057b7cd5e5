"""The `wardround` command: parse, call, show."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import wardround
from wardround import api
from wardround.cli import display, sepsis
from wardround.cli.options import Device, GoalRule, GoalValues, Greedy, Seed, parse_goals

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
world = typer.Typer(no_args_is_help=True, help="Simulators, where the truth is known.")
app.add_typer(sepsis.app, name="sepsis")
app.add_typer(world, name="world")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"wardround {wardround.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw ICU records to dose recommendations. Research software, not a medical device."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("wardround-demo"),
    stays: Annotated[int, typer.Option(help="The synthetic hospital's ICU stays.")] = 2500,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Try everything on a synthetic hospital. Nothing is downloaded."""
    display.demo(api.demo(out, stays=stays, seed=seed, device=device))


@world.command()
def value(
    name: Annotated[str, typer.Argument(help="The world: hospital.")],
    model: Annotated[Path | None, typer.Argument(help="A policy's folder. Without one, only the clinicians.")] = None,
    stays: Annotated[int, typer.Option(help="How many septic patients to simulate.")] = 2000,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    greedy: Greedy = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """A policy's true survival, beside the clinicians'."""
    display.survival(
        api.world_value(
            name,
            model,
            stays=stays,
            goals=parse_goals(goal),
            goal_rule=goal_rule,
            greedy=greedy,
            seed=seed,
            device=device,
        )
    )


def main() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("default", wardround.WardroundWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(prog_name="wardround")
        except wardround.WardroundError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
