"""The `encounters` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import wardround
from wardround.cli import display, display_encounters
from wardround.cli.options import (
    Cache,
    Cluster,
    Columns,
    Config,
    Device,
    Epochs,
    Ignore,
    Jobs,
    MaxUpdates,
    Memory,
    OutFile,
    OutFolder,
    Seed,
    SplitSeed,
    Threads,
    own,
    split_list,
)

app = Typer(no_args_is_help=True, help="What the codes of one hospital stay predict, and how they link.")

Data = Annotated[Path, Argument(help="A folder from 'build', or an encounter table as CSV, xlsx or Parquet.")]
ModelFolder = Annotated[Path, Argument(help="A model's folder.")]
Task = Annotated[
    str, Option(help="mortality; a named outcome, such as readmission; medications; diagnosis; or pretraining.")
]
Preset = Annotated[str, Option(help="quick, default or paper.")]
TrainingSeed = Annotated[int | None, Option(help="Seeds weights and batches, never the split. Default: 0.")]
Hours = Annotated[float | None, Option(help="Only what was known this long after the start. Default: the whole stay.")]
TestSites = Annotated[str | None, Option(metavar="SITE,...", help="Hold out these hospitals to test.")]
TestFrom = Annotated[str | None, Option(metavar="DATE", help="Hold out the encounters from this date on to test.")]
History = Annotated[bool | None, Option("--history", help="Also read each person's earlier encounters.")]
Bedside = Annotated[bool | None, Option("--bedside", help="Add vital signs, the coma scale and ventilation.")]
Subgroups = Annotated[str | None, Option(metavar="COLUMN,...", help="Also score each value of these columns.")]
IgnoreCode = Annotated[list[str] | None, Option(help="A code that no model may read. Repeatable.")]
KeepCode = Annotated[list[str] | None, Option(help="A code to read though it seems to reveal the outcome. Repeatable.")]
Trials = Annotated[int, Option(help="How many settings to try.")]


@app.command()
def build(
    source: Annotated[Path, Argument(help="A MIMIC-III, MIMIC-IV, eICU or MEDS folder as downloaded.")],
    out: OutFolder,
    hours: Hours = None,
    labels: Annotated[Path | None, Option(help="A MEDS label file or folder. Each label becomes an encounter.")] = None,
    newborns: Annotated[bool | None, Option("--newborns", help="Keep newborns' admissions too.")] = None,
    bedside: Bedside = None,
    split_seed: SplitSeed = None,
    memory: Memory = None,
    cache: Cache = None,
    config: Config = None,
) -> None:
    """Write each encounter's diagnoses, medications, procedures and labs."""
    built = wardround.encounters_build(
        source,
        out,
        config=config,
        hours=hours,
        labels=labels,
        newborns=newborns,
        bedside=bedside,
        split_seed=split_seed,
        memory=memory,
        cache=cache,
    )
    display_encounters.built(built)


@app.command()
def train(
    data: Data,
    task: Task,
    model: Annotated[str, Option(help="transformer, shallow, deep, gct, linear or trees.")],
    out: OutFolder,
    preset: Preset = "default",
    pretrained: Annotated[Path | None, Option(help="Start from this model's vocabulary and weights.")] = None,
    hours: Hours = None,
    seed: TrainingSeed = None,
    split_seed: SplitSeed = None,
    test_sites: TestSites = None,
    test_from: TestFrom = None,
    history: History = None,
    ignore_code: IgnoreCode = None,
    keep_code: KeepCode = None,
    epochs: Epochs = None,
    max_updates: MaxUpdates = None,
    batch_size: Annotated[int | None, Option(help="Encounters in a batch.")] = None,
    learning_rate: Annotated[float | None, Option(help="AdamW's starting rate.")] = None,
    dropout: Annotated[float | None, Option(help="Between layers.")] = None,
    width: Annotated[int | None, Option(help="Numbers in a node's vector.")] = None,
    heads: Annotated[int | None, Option(help="Attention heads.")] = None,
    device: Device = "auto",
    config: Config = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Train a model for one task."""
    trained = wardround.encounters_train(
        own(data, column, ignore),
        task,
        model,
        out,
        preset=preset,
        pretrained=pretrained,
        device=device,
        config=config,
        hours=hours,
        seed=seed,
        split_seed=split_seed,
        test_sites=split_list(test_sites),
        test_from=test_from,
        history=history,
        ignore_codes=ignore_code,
        keep_codes=keep_code,
        epochs=epochs,
        max_updates=max_updates,
        batch_size=batch_size,
        learning_rate=learning_rate,
        dropout=dropout,
        width=width,
        heads=heads,
    )
    display.training(trained)


@app.command()
def search(
    data: Data,
    task: Task,
    model: Annotated[str, Option(help="transformer, shallow, deep or gct.")],
    out: OutFolder,
    trials: Trials = 20,
    preset: Preset = "default",
    hours: Hours = None,
    seed: TrainingSeed = None,
    split_seed: SplitSeed = None,
    keep_code: KeepCode = None,
    epochs: Epochs = None,
    max_updates: MaxUpdates = None,
    device: Device = "auto",
    jobs: Jobs = None,
    threads: Threads = 1,
    cluster: Cluster = None,
    config: Config = None,
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Search learning rate, dropout, heads and width on validation people. Run it again to resume."""
    found = wardround.encounters_search(
        own(data, column, ignore),
        task,
        model,
        out,
        trials=trials,
        jobs=jobs,
        threads=threads,
        cluster=cluster,
        preset=preset,
        device=device,
        config=config,
        hours=hours,
        seed=seed,
        split_seed=split_seed,
        keep_codes=keep_code,
        epochs=epochs,
        max_updates=max_updates,
    )
    display_encounters.search(found)


@app.command()
def predict(
    model: ModelFolder,
    data: Data,
    out: OutFile,
    top: Annotated[int | None, Option(help="Only this many codes for each encounter. Default: all.")] = None,
    meds: Annotated[bool, Option("--meds", help="Write MEDS predictions, to a Parquet file.")] = False,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Each encounter's risk of the outcome, its likely medications, or the diagnosis that it may lack."""
    table = wardround.encounters_predict(model, own(data, column, ignore), out, top=top, meds=meds, device=device)
    (display_encounters.meds_predictions if meds else display_encounters.rows)(table, out)


@app.command()
def links(
    model: ModelFolder,
    data: Data,
    out: OutFile,
    method: Annotated[str, Option(help="best, which uses EM; network alone; or each block's attention.")] = "best",
    encounter: Annotated[str | None, Option(help="Only this encounter.")] = None,
    page: Annotated[Path | None, Option(help="Also draw that encounter's attention, in this HTML file.")] = None,
    code: Annotated[str | None, Option(help="The code whose attention is drawn. Default: a diagnosis.")] = None,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """How likely each treatment was given for each diagnosis, and each lab for each treatment."""
    table = wardround.encounters_links(
        model, own(data, column, ignore), out, method=method, encounter=encounter, page=page, code=code, device=device
    )
    display_encounters.links(table, out, page)


@app.command()
def embed(
    model: ModelFolder,
    data: Data,
    out: OutFile,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """One vector for each encounter."""
    display_encounters.rows(wardround.encounters_embed(model, own(data, column, ignore), out, device=device), out)


@app.command()
def audit(
    data: Data,
    out: OutFile,
    hours: Hours = None,
    task: Annotated[str, Option(help="mortality, or a named outcome.")] = "mortality",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Name the codes that give the outcome away."""
    display_encounters.audit(wardround.encounters_audit(own(data, column, ignore), out, hours=hours, task=task), out)


@app.command()
def evaluate(
    data: Data,
    models: Annotated[list[Path], Argument(help="Models' folders. The others are compared with the first.")],
    out: OutFolder,
    external: Annotated[bool, Option("--external", help="This is other data: score everyone in it.")] = False,
    subgroups: Subgroups = None,
    seed: Seed = 0,
    device: Device = "auto",
    column: Columns = None,
    ignore: Ignore = None,
) -> None:
    """Score frozen models on test people, held-out hospitals or other data, beside the plain baselines."""
    scores = wardround.encounters_evaluate(
        own(data, column, ignore),
        models,
        out,
        external=external,
        subgroups=split_list(subgroups) or (),
        seed=seed,
        device=device,
    )
    display_encounters.evaluation(scores, out)


@app.command()
def study(
    source: Annotated[Path, Argument(help="A database folder as downloaded, a folder from 'build', or a table.")],
    out: OutFolder,
    preset: Annotated[str | None, Option(help="quick, default or paper.")] = None,
    tasks: Annotated[
        str | None, Option(metavar="T,T,...", help="Any of train's. Default: mortality, medications and diagnosis.")
    ] = None,
    models: Annotated[str | None, Option(metavar="M,M,...", help="The networks to train. Default: all.")] = None,
    hours: Annotated[float | None, Option(help="When the early prediction is made. Default: 24.")] = None,
    folds: Annotated[int | None, Option(help="1 is one 8:1:1 split. Default: 5 where the data is small.")] = None,
    repeats: Annotated[int | None, Option(help="Each has other folds and seeds. Default: 1.")] = None,
    trials: Annotated[int | None, Option(help="Search this many settings for each network. Default: none.")] = None,
    bedside: Bedside = None,
    subgroups: Subgroups = None,
    seed: TrainingSeed = None,
    split_seed: SplitSeed = None,
    test_sites: TestSites = None,
    test_from: TestFrom = None,
    history: History = None,
    ignore_code: IgnoreCode = None,
    keep_code: KeepCode = None,
    epochs: Epochs = None,
    max_updates: MaxUpdates = None,
    device: Device = "auto",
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
    result = wardround.encounters_study(
        own(source, column, ignore),
        out,
        device=device,
        config=config,
        preset=preset,
        tasks=split_list(tasks),
        models=split_list(models),
        hours=hours,
        folds=folds,
        repeats=repeats,
        memory=memory,
        cache=cache,
        jobs=jobs,
        threads=threads,
        cluster=cluster,
        trials=trials,
        bedside=bedside,
        subgroups=split_list(subgroups),
        seed=seed,
        split_seed=split_seed,
        test_sites=split_list(test_sites),
        test_from=test_from,
        history=history,
        ignore_codes=ignore_code,
        keep_codes=keep_code,
        epochs=epochs,
        max_updates=max_updates,
    )
    display_encounters.study(result)
