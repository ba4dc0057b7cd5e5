"""The `sepsis` commands. A flag that is left out is None, so that a TOML file or a preset can supply it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import wardround
from wardround.cli import display, display_sepsis, trials
from wardround.cli.options import (
    Cache,
    Cluster,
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
    Jobs,
    MaxUpdates,
    Memory,
    Outcome,
    OutcomeModel,
    OutFile,
    OutFolder,
    PolicyFolder,
    PropensityModel,
    ProtocolFile,
    Seed,
    Source,
    SourceOrData,
    SplitSeed,
    Stay,
    Threads,
    TimeZone,
    Treatments,
    ValidateOn,
    VasopressorEdges,
    Window,
    own,
    parse_goals,
    parse_models,
    parse_treatments,
    split_list,
)

app = Typer(no_args_is_help=True, help="Cohorts, dosing policies, recommendations, explanations and evaluation.")


@app.command()
def cohort(
    source: Source,
    out: OutFolder,
    protocol: ProtocolFile = None,
    outcome: Outcome = None,
    window: Window = None,
    infection: Infection = None,
    time_zone: TimeZone = None,
    step_hours: Annotated[float | None, Option(help="Hours between decisions. Default: 4.")] = None,
    max_steps: Annotated[int | None, Option(help="Decisions in a stay, at most. Default: enough for 80 hours.")] = None,
    first_stay_only: Annotated[bool | None, Option("--first-stay-only", help="Only a person's first ICU stay.")] = None,
    exclude_stays: Annotated[str | None, Option(metavar="ID,ID,...", help="Stays to leave out.")] = None,
    intubated_gcs: Annotated[str | None, Option(help="GCS while intubated: carry (default), normal or lowest.")] = None,
    vasopressor_dose: Annotated[str | None, Option(help="A step's peak (default) or time-weighted mean.")] = None,
    chart_time: Annotated[
        str | None, Option(help="Bedside rows are known at their charttime (default), or only from their storetime.")
    ] = None,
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


@app.command()
def records(
    source: Source, out: OutFolder, time_zone: TimeZone = None, memory: Memory = None, cache: Cache = None
) -> None:
    """Write a source's records as long tables."""
    print(f"Wrote {wardround.sepsis_records(source, out, time_zone=time_zone, memory=memory, cache=cache)}.")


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


@app.command()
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
        validate_on=validate_on,
        split_seed=split_seed,
        treatments=parse_treatments(treatment),
        fluid_edges=split_list(fluid_edges),
        vasopressor_edges=split_list(vasopressor_edges),
        epochs=epochs,
        max_updates=max_updates,
    )
    display_sepsis.study(result)


app.command()(trials.trial)
app.command()(trials.protocol)
