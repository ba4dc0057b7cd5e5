"""The `world` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import wardround
from wardround.cli import display
from wardround.cli.options import Device, GoalRule, GoalValues, Greedy, Seed, parse_goals

app = Typer(no_args_is_help=True, help="Simulators, where the truth is known.")

Name = Annotated[
    str, Argument(help="hospital, icu-sepsis, oberst-sontag or slow-harm; for logs, also linked-encounters.")
]
Stays = Annotated[int, Option(help="How many stays to simulate.")]
Skill = Annotated[float | None, Option(help="How often the clinicians act optimally, 0 to 1. Default: as published.")]
Placebo = Annotated[bool, Option("--placebo", help="No treatment does anything.")]


@app.command()
def logs(
    name: Name,
    out: Annotated[Path, Option(help="A folder, or a .csv or .parquet file. A study of a folder shows the truth.")],
    stays: Stays = 2000,
    skill: Skill = None,
    hide_confounder: Annotated[
        bool, Option("--hide-confounder", help="Leave diabetes and glucose out of oberst-sontag's logs.")
    ] = False,
    placebo: Placebo = False,
    seed: Seed = 0,
) -> None:
    """Write what a simulator's clinicians did, as a trajectory table or an encounter table."""
    display.logs(
        wardround.world_logs(
            name, out, stays=stays, skill=skill, hide_confounder=hide_confounder, placebo=placebo, seed=seed
        ),
        out,
    )


@app.command()
def value(
    name: Name,
    models: Annotated[
        list[Path] | None, Argument(help="Policies' folders, or Python files with probabilities(table).")
    ] = None,
    stays: Stays = 2000,
    skill: Skill = None,
    placebo: Placebo = False,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    greedy: Greedy = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Policies' true values, beside the clinicians'."""
    values = wardround.world_value(
        name,
        models or None,
        stays=stays,
        skill=skill,
        placebo=placebo,
        goals=parse_goals(goal),
        goal_rule=goal_rule,
        greedy=greedy,
        seed=seed,
        device=device,
    )
    display.true_values(name, values)
