"""From raw files or a table to the report."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.files.errors import recorded_warnings, recording_warnings
from wardround.files.folders import claim_folder, stored_folder
from wardround.files.frames import TableLike
from wardround.report.study_pages import write_cases, write_report
from wardround.sepsis.evaluation.candidates import CLINICIANS, CONTROL
from wardround.sepsis.evaluation.cross_fitting import require_people
from wardround.sepsis.evaluation.evaluate import Evaluation
from wardround.sepsis.evaluation.illustration import STEPS
from wardround.sepsis.networks.settings import Q_LEARNERS
from wardround.studies.jobs import Jobs, Tables, versions
from wardround.studies.sepsis import experiments, patients, summaries
from wardround.studies.sepsis.inputs import Inputs, open_inputs
from wardround.studies.sepsis.plan import Plan, Run
from wardround.studies.sepsis.work import Work
from wardround.studies.workers import Task, Workers
from wardround.worlds.catalogue import World, true_values

KIND = "sepsis study"


@dataclass(frozen=True)
class Study:
    path: Path
    description: str
    evaluation: Evaluation
    truth: pd.DataFrame | None
    """In a simulated world: policy, value, low, high, gain, gain_low, gain_high"""
    models: dict[str, Path]
    """The folder of each policy that was judged, and of the first predictor."""
    ran: tuple[str, ...]
    reused: tuple[str, ...]
    """The jobs that this call ran, and those that it found finished."""
    warnings: tuple[str, ...] = field(default_factory=recorded_warnings)


def run_study(source: TableLike, out: Path, plan: Plan, device: str, workers: Workers) -> Study:
    with claim_folder(out, KIND), recording_warnings():
        return _run(source, out, plan, device, workers)


def _run(source: TableLike, out: Path, plan: Plan, device: str, workers: Workers) -> Study:
    jobs = Jobs(out, workers.threads)
    inputs = open_inputs(source, plan, jobs)
    require_people(inputs.table.name, inputs.test.rows["patient_id"].nunique())
    work = Work(inputs, plan, jobs, device)
    workers.finish(jobs, "Training", work.trainings())
    if len(plan.seeds) > 1:
        workers.finish(jobs, "Choosing seeds", [work.seed_choice, *work.experiments()])
    choice = work.seed_choice()

    seeds = {} if choice is None else choice[choice["is_chosen"]].set_index("policy")["seed"].to_dict()
    chosen = [Run(kind, seeds.get(kind, plan.study.seed)) for kind in work.policies]
    world, explained = World.behind(inputs.table), [run for run in chosen if run.kind not in Q_LEARNERS][:1]
    tasks: list[Task] = [partial(work.evaluation, chosen), partial(work.keep_for_the_console, chosen[0])]
    tasks += [*work.experiments(), *(work.truths(world).values() if world else ())]
    workers.finish(jobs, "Evaluating", [*tasks, *(partial(work.relevance, run) for run in explained)])
    each_seed, judged = work.each_seed(), work.evaluation(chosen)
    runs, evaluation = judged.pop("runs"), Evaluation(**judged, warnings=())
    tables: Tables = {} if choice is None else {"seed_choice": choice}
    if world:
        outcomes = {name: truth() for name, truth in work.truths(world).items()}
        runs["truth"] = [
            outcomes[Run(*each).name].mean() for each in runs[["policy", "seed", "training_share"]].to_numpy()
        ]
        shown = {CLINICIANS: outcomes[CLINICIANS]} | {run.kind: outcomes[run.name] for run in chosen}
        tables["truth"] = true_values(shown | {name: outcomes[name] for name in outcomes if name.startswith(CONTROL)})
    tables |= _aggregates(inputs, each_seed, runs)

    about, cases, explanation = _about(inputs, plan, work, choice), dict[str, pd.DataFrame](), None
    for run in explained:
        tables |= work.relevance(run)
        explanation = next(experiments.explanations(work.policy(run), inputs.test))
        about["explained"] = run.kind
    if "courses" in each_seed:
        courses = each_seed["courses"].query(
            f"training_share == 1 and (seed == {chosen[0].seed} or policy == '{CLINICIANS}')"
        )
        about["pair"] = list(courses["policy"].unique()[:2])
        cases, about["comparison"] = summaries.extremes(courses, *about["pair"])

    # Sorted, since jobs end in any order.
    evaluation = replace(evaluation, warnings=tuple(sorted(recorded_warnings())))
    models = {str(run.kind): work.model(run).path for run in (*chosen, Run("predictor", plan.study.seed))}
    with stored_folder(out, KIND) as draft:
        write_report(draft.path, evaluation, tables, about)
        write_cases(draft.path, cases, explanation, about)
        (draft.path / "settings.toml").write_text(plan.as_toml(inputs.was_raw), encoding="utf-8")
        draft.manifest = {
            "models": {name: path.relative_to(out).as_posix() for name, path in models.items()},
            "description": inputs.description,
            "caveats": [*about["caveats"], *(each for each in evaluation.warnings if each != evaluation.distrust)],
            "distrust": evaluation.distrust,
        }
    return Study(out, inputs.description, evaluation, tables.get("truth"), models, (*jobs.ran,), (*jobs.reused,))


def _aggregates(inputs: Inputs, each_seed: Tables, runs: pd.DataFrame) -> Tables:
    tables = {
        "flow": patients.flow(inputs),
        "characteristics": patients.characteristics(inputs),
        "seeds": runs.query("training_share == 1").drop(columns="training_share"),
        "learning": each_seed["learning"].drop(columns=["policy", "training_share"]),
        "horizons": summaries.over_seeds(each_seed["horizons"], ["guess", "horizon"]),
        "sizes": summaries.data_sizes(runs, each_seed.get("courses")),
    }
    actions = each_seed["actions"].sort_values("policy", key=lambda names: names != CLINICIANS, kind="stable")
    keys = [name for name in ("policy", "action", "fluid", "vasopressor") if name in actions]
    tables["actions"] = summaries.over_seeds(actions, keys, "share")
    if "steering" in each_seed:
        tables["steering"] = summaries.over_seeds(each_seed["steering"], ["organ", "asked", "goal", "measure"])
    if "courses" in each_seed:
        courses = each_seed["courses"].query("training_share == 1")
        means = courses.query(f"policy != '{CLINICIANS}'").groupby(["policy", "seed", "horizon"], sort=False)["acuity"]
        tables["rollouts"] = summaries.over_seeds(means.mean().reset_index(), ["policy", "horizon"], "acuity")
        tables["final_acuity"] = summaries.final_acuity(courses, inputs.stays_of("train"), inputs.test)
        tables["doses"] = summaries.over_seeds(each_seed["doses"], ["policy", "measure", "acuity"])
    return tables


def _about(inputs: Inputs, plan: Plan, work: Work, choice: pd.DataFrame | None) -> dict[str, Any]:
    cap = plan.overrides.max_updates
    caveats = {
        f"Training was stopped after {cap} updates, so the models may be undertrained.": cap,
        "MeDT is left out: the table has no acuity scores to set goals for.": len(work.policies)
        < len(set(plan.study.models)),
        "Too few validation patients to choose a seed, so the first is judged.": choice is None and len(plan.seeds) > 1,
    }
    return {
        "description": inputs.description,
        "caveats": [caveat for caveat, holds in caveats.items() if holds],
        "acuity": patients.acuity_name(inputs.table),
        "policies": work.policies,
        "preset": plan.study.preset,
        "seeds": len(plan.seeds),
        "chose_a_seed": choice is not None,
        "steps": STEPS,
        "true_stays": plan.true_stays,
        "explained_stays": min(experiments.EXPLAINED_STAYS, len(inputs.test.stays)),
        "settings": plan.as_toml(inputs.was_raw, names_stays=False),
        "versions": versions(),
        "checksums": inputs.checksums,
    }
