"""The `sepsis` commands. A flag that is left out is None, so that a TOML file or a preset can supply it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import wardround
from wardround.cli import cohorts, display, display_sepsis, studies, trials
from wardround.cli.options import (
    Columns,
    Config,
    Data,
    Device,
    Epochs,
    FluidEdges,
    Fold,
    Folds,
    GoalRule,
    GoalValues,
    Greedy,
    Ignore,
    Infection,
    MaxUpdates,
    OutcomeModel,
    OutFile,
    OutFolder,
    PolicyFolder,
    PropensityModel,
    Seed,
    SplitSeed,
    Stay,
    TimeZone,
    Treatments,
    VasopressorEdges,
    own,
    parse_goals,
    parse_treatments,
    split_list,
)

app = Typer(no_args_is_help=True, help="Cohorts, dosing policies, recommendations, explanations and evaluation.")
app.command()(cohorts.cohort)
app.command()(cohorts.records)


@app.command()
def train(
    data: Data,
    model: Annotated[
        str, Option(help="medt, dt, bc, guided, bcq, cql, ddqn, nfqi, predictor, or a learner's .py file.")
    ],
    out: OutFolder,
    preset: Annotated[str, Option(help="quick, default or paper.")] = "default",
    seed: Annotated[int | None, Option(help="Seeds weights and batches, never the split. Default: 0.")] = None,
    split_seed: SplitSeed = None,
    device: Device = "auto",
    folds: Folds = None,
    fold: Fold = None,
    treatment: Treatments = None,
    fluid_edges: FluidEdges = None,
    vasopressor_edges: VasopressorEdges = None,
    imputation: Annotated[
        str | None, Option(help="median (default), or neighbours, which stores patient rows.")
    ] = None,
    goal_rule: Annotated[str | None, Option(help="The rule to save: hold, improve, ramp or none.")] = None,
    guidance: Annotated[float | None, Option(help="How much guided's critic counts, from 0 to 1 (default).")] = None,
    epochs: Epochs = None,
    max_updates: MaxUpdates = None,
    batch_size: Annotated[int | None, Option(help="Stays in a batch.")] = None,
    learning_rate: Annotated[float | None, Option(help="AdamW's starting rate.")] = None,
    layers: Annotated[int | None, Option(help="Transformer blocks.")] = None,
    width: Annotated[int | None, Option(help="Numbers in a token.")] = None,
    heads: Annotated[int | None, Option(help="Attention heads.")] = None,
    context: Annotated[int | None, Option(help="Steps that the network reads.")] = None,
    config: Config = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Train a policy or the state predictor."""
    trained = wardround.sepsis_train(
        own(data, column, ignore),
        model,
        out,
        preset=preset,
        device=device,
        config=config,
        seed=seed,
        split_seed=split_seed,
        folds=folds,
        fold=fold,
        treatments=parse_treatments(treatment),
        fluid_edges=split_list(fluid_edges),
        vasopressor_edges=split_list(vasopressor_edges),
        imputation=imputation,
        goal_rule=goal_rule,
        guidance=guidance,
        epochs=epochs,
        max_updates=max_updates,
        batch_size=batch_size,
        learning_rate=learning_rate,
        layers=layers,
        width=width,
        heads=heads,
        context=context,
    )
    display.training(trained)


@app.command()
def recommend(
    model: PolicyFolder,
    data: Data,
    out: OutFile,
    stay: Stay = None,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Recommend a treatment for every row."""
    table = wardround.sepsis_recommend(
        model, own(data, column, ignore), out, stay=stay, goals=parse_goals(goal), goal_rule=goal_rule, device=device
    )
    display_sepsis.recommendations(table, out)


@app.command()
def explain(
    model: PolicyFolder,
    data: Data,
    stay: Annotated[str, Option(help="The stay to explain.")],
    out: OutFolder,
    step: Annotated[float | None, Option(help="Default: the stay's last.")] = None,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Show which steps, goals and variables a recommendation rests on."""
    goals = parse_goals(goal)
    why = wardround.sepsis_explain(
        model, own(data, column, ignore), out, stay=stay, step=step, goals=goals, goal_rule=goal_rule, device=device
    )
    display_sepsis.explanation(why, out)


@app.command()
def rollout(
    model: PolicyFolder,
    predictor: Annotated[Path, Argument(help="A state predictor's folder.")],
    data: Data,
    out: OutFile,
    stay: Stay = None,
    steps: Annotated[int, Option(help="Steps to predict.")] = 10,
    history: Annotated[int, Option(help="Logged rows to start from.")] = 1,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    greedy: Greedy = False,
    seed: Seed = 0,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Predict each stay's next states under a policy."""
    rollouts = wardround.sepsis_rollout(
        model,
        predictor,
        own(data, column, ignore),
        out,
        stay=stay,
        steps=steps,
        history=history,
        goals=parse_goals(goal),
        goal_rule=goal_rule,
        greedy=greedy,
        seed=seed,
        device=device,
    )
    display_sepsis.rollouts(rollouts, out)


@app.command()
def evaluate(
    data: Data,
    models: Annotated[
        list[Path],
        Argument(help="Model folders; CSV files of stay_id, step and p_*; or Python files with probabilities(table)."),
    ],
    out: OutFolder,
    external: Annotated[bool, Option("--external", help="DATA is another cohort: score everyone in it.")] = False,
    greedy: Greedy = False,
    goal: GoalValues = None,
    goal_rule: GoalRule = None,
    split_seed: SplitSeed = None,
    folds: Folds = None,
    fold: Fold = None,
    treatment: Treatments = None,
    fluid_edges: FluidEdges = None,
    vasopressor_edges: VasopressorEdges = None,
    propensity_model: PropensityModel = None,
    outcome_model: OutcomeModel = None,
    outcome: Annotated[
        str | None, Option(help="For a raw folder: death by when. Default: as the model's cohort.")
    ] = None,
    infection: Infection = None,
    time_zone: TimeZone = None,
    seed: Seed = 0,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Estimate whether policies would do better than the clinicians did."""
    evaluation = wardround.sepsis_evaluate(
        own(data, column, ignore),
        models,
        out,
        external=external,
        propensity_model=propensity_model,
        outcome_model=outcome_model,
        outcome=outcome,
        infection=infection,
        time_zone=time_zone,
        greedy=greedy,
        goals=parse_goals(goal),
        goal_rule=goal_rule,
        split_seed=split_seed,
        folds=folds,
        fold=fold,
        treatments=parse_treatments(treatment),
        fluid_edges=split_list(fluid_edges),
        vasopressor_edges=split_list(vasopressor_edges),
        seed=seed,
        device=device,
    )
    display_sepsis.evaluation(evaluation, out)


@app.command()
def export(
    data: Data,
    out: OutFolder,
    split_seed: SplitSeed = None,
    folds: Folds = None,
    fold: Fold = None,
    treatment: Treatments = None,
    fluid_edges: FluidEdges = None,
    vasopressor_edges: VasopressorEdges = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Write each split as the arrays that d3rlpy takes."""
    edges = {"fluid_edges": split_list(fluid_edges), "vasopressor_edges": split_list(vasopressor_edges)}
    display_sepsis.exported(
        wardround.sepsis_export(
            own(data, column, ignore),
            out,
            split_seed=split_seed,
            folds=folds,
            fold=fold,
            treatments=parse_treatments(treatment),
            **edges,
        ),
        out,
    )


for command in (studies.study, studies.review, trials.trial, trials.protocol):
    app.command()(command)
