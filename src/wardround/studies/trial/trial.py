"""From data and strategies to a trial's tables and report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field

from wardround.cohorts.protocol import applying
from wardround.cohorts.protocol.protocol import Protocol
from wardround.cohorts.protocol.sections import MOST_STRATEGIES
from wardround.evaluation.nuisance.choice import NuisanceModels
from wardround.evaluation.trials.arms import Arm
from wardround.evaluation.trials.feasibility import balance, by_step, feasibility
from wardround.evaluation.trials.participants import Participants
from wardround.evaluation.trials.strategies import Strategy, StrategyFunction
from wardround.evaluation.trials.trial import analyse, observed_outcomes
from wardround.files.errors import WardroundError, recorded_warnings, recording_warnings, warn, warnings_about
from wardround.files.folders import claim_folder, stored_folder
from wardround.files.frames import TableLike
from wardround.files.progress import progress_bar
from wardround.files.settings import Settings
from wardround.learning.devices import using_threads
from wardround.report.trial.page import write_trial
from wardround.sources.resources import Resources
from wardround.studies.comparison import about_source, compared, further_source, lacking, own_warnings, warnings_of
from wardround.studies.jobs import Jobs, Tables, versions
from wardround.studies.trial import describing
from wardround.studies.trial.enrolment import Enrolment, enrol
from wardround.studies.trial.truth import true_contrasts
from wardround.trajectories.treatments import USUAL_CARE

_STAYS_FOR_THREADS = 10_000  # with fewer, gradient boosting is faster on one
KIND, _MOST_STEPS = "sepsis trial", 100


class TrialSettings(Settings):
    steps: int = Field(default=6, ge=1, le=_MOST_STEPS)
    """The decisions for which a strategy that is given as a function holds."""
    treatments: tuple[str, ...] = ()
    """A table's treatment columns. Default: a cohort's own, or `fluid_ml` and `vasopressor`, or `action`."""
    feasibility_only: bool = False
    """Stop before any outcome is used."""
    validate_on: tuple[Annotated[str, BeforeValidator(str)], ...] = Field(default=(), max_length=10)
    """Further sources, cohorts or tables, in each of which the same trial is emulated."""
    infection: str | None = None
    """As a cohort's, for every raw source. Default: the protocol's, or each source's own."""
    time_zone: str | None = None
    """As a cohort's."""
    seed: int = Field(default=0, ge=0, lt=2**62)
    """Seeds the folds and the models."""


@dataclass(frozen=True)
class Trial:
    path: Path | None
    description: str
    is_survival: bool
    feasibility: pd.DataFrame
    """By strategy: followers, ess, detectable, is_supported, and what else was known before any outcome."""
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """strategy, value, low, high, ess; and for comparison, the `weighted` and the `crude` mean"""
    contrasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    """strategy, versus, difference, low, high, verdict, why, the risk ratio of death, E-values, stays_needed"""
    placebo: pd.DataFrame = field(default_factory=pd.DataFrame)
    sites: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The contrasts within each hospital that has enough people."""
    validations: tuple["Trial", ...] = ()
    """One for each further source."""
    warnings: tuple[str, ...] = field(default_factory=recorded_warnings)


@dataclass(frozen=True)
class Question:
    """All of a trial but its data."""

    functions: Mapping[str, StrategyFunction]
    protocol: Protocol | None
    settings: TrialSettings
    resources: Resources
    models: NuisanceModels


def run_trial(data: TableLike, question: Question, out: Path, *, writes_report: bool = True) -> Trial:
    _check_strategies(question.functions, question.protocol)
    return _run(data, question, out, writes_report)[0]


def _run(data: TableLike, question: Question, out: Path, writes_report: bool) -> tuple[Trial, Enrolment]:
    protocol, settings = question.protocol, question.settings
    with claim_folder(out, KIND), recording_warnings():
        cohort = {"infection": settings.infection, "time_zone": settings.time_zone}
        enrolment = enrol(data, protocol, settings.treatments, cohort, question.resources, Jobs(out))
        people, is_survival = Participants(enrolment.table, settings.seed), "died" in enrolment.table.rows
        strategies = [
            *_of_protocol(protocol, enrolment),
            *(Strategy(*each, settings.steps) for each in question.functions.items()),
        ]
        with using_threads(1 if people.count < _STAYS_FOR_THREADS else None):
            arms = _weighted(strategies, people, question.models)
            tables = {"feasibility": feasibility(arms, people, is_survival=is_survival)}
            tables |= {} if settings.feasibility_only else analyse(arms, people, question.models)
        if not settings.feasibility_only:
            tables["contrasts"] = true_contrasts(tables["contrasts"], strategies, protocol, enrolment, settings.seed)

        further, alone = [], replace(question, settings=settings.model_copy(update={"validate_on": ()}))
        for place, source in enumerate(settings.validate_on, start=1):
            with warnings_about(further_source(place)):
                further.append(_run(source, alone, out / "validation" / str(place), writes_report))
        description = f"{enrolment.source}: {people.count:,} eligible stays of {people.person.max() + 1:,} people."
        trial = Trial(
            out if writes_report else None,
            description,
            is_survival,
            **tables,
            validations=tuple(each for each, _ in further),
            warnings=recorded_warnings(),
        )
        if writes_report:
            _report(trial, tables, arms, people, [enrolment, *(each for _, each in further)], question, out)
        return trial, enrolment


def _weighted(strategies: list[Strategy], people: Participants, models: NuisanceModels) -> list[Arm]:
    arms = []
    with progress_bar("Fitting the weights", len(strategies)) as advance:
        for done, strategy in enumerate(strategies):
            advance(done, "")
            arms.append(arm := Arm(strategy, people, models))
            _warn_of_idle(arm)
    return arms


def _report(
    trial: Trial,
    tables: Tables,
    arms: list[Arm],
    people: Participants,
    enrolments: list[Enrolment],
    question: Question,
    out: Path,
) -> None:
    own, protocol = enrolments[0], question.protocol
    about = _about(own, protocol, [arm.strategy for arm in arms], question.settings, question.models)
    about |= {
        "description": trial.description,
        "messages": own_warnings(trial.warnings, out),
        "validations": trial.validations,
    }
    about["further_warnings"] = [warnings_of(place, trial.warnings, out) for place in range(1, len(enrolments))]
    if not question.settings.feasibility_only:
        about |= {"scale": observed_outcomes(own.table)[1], "follow_up": describing.follow_up(arms, people)}
    described = {
        "flow": describing.flow(own),
        "characteristics": describing.table_one(arms, people, list(protocol.variables if protocol else ())),
        "steps": by_step(arms, people),
        "balance": balance(arms, people),
    }
    if trial.validations:
        described["comparison"] = compared([each.table for each in enrolments])
        about["sources"] = [about_source(each.table, each.folder) for each in enrolments]
        about["lacking"] = [lacking(described["comparison"], place) for place in range(1, len(enrolments))]
    with stored_folder(out, KIND) as draft:
        write_trial(draft.path, tables | described, about)
        draft.manifest = {"description": trial.description, "settings": question.settings.model_dump(mode="json")}


def _check_strategies(functions: Mapping[str, StrategyFunction], protocol: Protocol | None) -> None:
    taken = [USUAL_CARE, *(protocol.doses if protocol else ())]
    if not 0 < len(functions) + len(taken) - 1 <= MOST_STRATEGIES:
        raise WardroundError(
            f"A trial takes 1 to {MOST_STRATEGIES} strategies, from a protocol or as functions by name."
        )
    for name, function in functions.items():
        if name in taken or not isinstance(name, str):
            raise WardroundError(f"A strategy cannot be called {name!r}. Give each a name of its own.")
        if not callable(function):
            raise WardroundError(
                f"The strategy '{name}' is no function. Give one from rows to the doses that it changes."
            )


def _of_protocol(protocol: Protocol | None, enrolment: Enrolment) -> list[Strategy]:
    if not protocol:
        return []
    hours = enrolment.step_hours
    return [
        Strategy(name, applying.strategy(doses, hours), protocol.decisions(name, hours))
        for name, doses in protocol.doses.items()
    ]


def _warn_of_idle(arm: Arm) -> None:
    name, steps = arm.strategy.name, arm.strategy.steps
    if not arm.is_changed.any():
        warn(f"The strategy '{name}' changes no logged dose, so it is usual care.")
    if len(arm.steps) < steps:
        warn(f"The strategy '{name}' lasts {steps} decisions, and no stay has more than {len(arm.steps)}.")
    if arm.ratio.max() == 0:
        warn(f"Nobody got what '{name}' assigns. Check its doses and their units.")


def _about(
    enrolment: Enrolment,
    protocol: Protocol | None,
    strategies: list[Strategy],
    settings: TrialSettings,
    models: NuisanceModels,
) -> dict[str, Any]:
    table = enrolment.table
    return {
        "protocol": protocol,
        "strategies": strategies,
        "step_hours": enrolment.step_hours if table.step_hours or protocol else None,
        "source": enrolment.source,
        "outcome": enrolment.outcome,
        "is_survival": "died" in table.rows,
        "is_synthetic": bool(table.cohort.get("synthetic")),
        "variables": [*table.features, *table.acuities],
        "treatments": table.treatments,
        "seed": settings.seed,
        "versions": versions("scikit-learn"),
        "checksums": enrolment.checksums,
        **models.names,
    }
