"""Each of the study's jobs, with everything that it depends on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import pandas as pd

from wardround.arrays import Floats
from wardround.sepsis.evaluation.candidates import CLINICIANS, CONTROL, Candidate
from wardround.sepsis.evaluation.controls import controls
from wardround.sepsis.evaluation.cross_fitting import FEWEST_PEOPLE
from wardround.sepsis.evaluation.illustration import predicted_courses
from wardround.sepsis.models.storage import load_policy, load_predictor
from wardround.sepsis.models.training import train
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.trajectories.treatments import Doses, Numbered
from wardround.studies.jobs import Done, Jobs, Tables
from wardround.studies.sepsis import experiments, judging
from wardround.studies.sepsis.browsing import for_the_console
from wardround.studies.sepsis.inputs import Inputs
from wardround.studies.sepsis.plan import Plan, Run
from wardround.studies.workers import Task
from wardround.worlds.catalogue import FRESH_PATIENTS, World


class Work:
    def __init__(self, inputs: Inputs, plan: Plan, jobs: Jobs, device: str) -> None:
        self._inputs, self._plan, self._jobs, self._device = inputs, plan, jobs, device
        self.policies = plan.policies(bool(inputs.table.acuities))
        self._runs, self._models = plan.runs(self.policies), dict[Run, Done]()
        self._every_run = [*self._runs, *(Run("predictor", seed) for seed in plan.seeds)]

    def model(self, run: Run) -> Done:
        if run not in self._models:
            settings, rows = self._plan.training(run), self._inputs.table.rows
            if "action" in rows and not settings.actions:
                # A rare action may occur in held-out stays alone.
                settings = settings.model_copy(update={"actions": int(rows["action"].max()) + 1})
            write = partial(train, self._inputs.table, run.kind, settings=settings, device_name=self._device)
            needs = {"data": self._inputs.table.fingerprint, "settings": settings.model_dump(mode="json")}
            self._models[run] = self._jobs.folder(f"models/{run.name}", needs, write)
        return self._models[run]

    def policy(self, run: Run) -> Policy:
        return load_policy(self.model(run).path, self._device)

    def trainings(self) -> list[Task]:
        """The slowest first."""
        return [partial(self.model, run) for run in sorted(self._every_run, key=lambda run: run.kind != "predictor")]

    def experiments(self) -> list[Task]:
        return [partial(self._experiment, run) for run in self._every_run]

    def each_seed(self) -> Tables:
        """Every experiment that needs one seed's models alone. Rows carry their policy, seed and share."""
        parts: dict[str, list[pd.DataFrame]] = defaultdict(list)

        def keep(tables: Tables, labels: dict[str, Any]) -> None:
            for name, table in tables.items():
                parts[name].append(table.assign(**{key: each for key, each in labels.items() if key not in table}))

        for run in self._every_run:
            keep(self._experiment(run), run.labels)
        usual = experiments.habits(None, self._treatments, self._inputs.test)
        usual |= {"courses": experiments.real_courses(self._inputs.test)} if self._inputs.table.acuities else {}
        keep(usual, Run("predictor", self._plan.study.seed).labels | {"policy": CLINICIANS})
        return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}

    def seed_choice(self) -> pd.DataFrame | None:
        """None where there is nothing to choose between, or nobody to choose on."""
        validating = self._inputs.decided("validation").rows["patient_id"].nunique()
        if len(self._plan.seeds) == 1 or validating < FEWEST_PEOPLE:
            return None
        whole, seed = [run for run in self._runs if run.share == 1], self._plan.study.seed
        tables = self._job(
            "seed-choice", whole, lambda: judging.seed_choice(self._inputs, self._candidates(whole), seed)
        )
        return tables["seed_choice"]

    def evaluation(self, chosen: list[Run]) -> Tables:
        inputs, runs, seed = self._inputs, self._runs, self._plan.study.seed
        return self._job(
            "evaluation", runs, lambda: judging.judged(inputs, self._candidates(runs), chosen, seed), chosen
        )

    def relevance(self, run: Run) -> Tables:
        test = self._inputs.test
        return self._job("relevance", [run], lambda: {"relevance": experiments.mean_relevance(self.policy(run), test)})

    def keep_for_the_console(self, run: Run) -> None:
        predictor = Run("predictor", self._plan.study.seed)

        def work() -> Tables:
            return for_the_console(self._inputs, self.policy(run), self._predictor(predictor.seed))

        self._job("console", [run, predictor], work)

    def truths(self, world: World) -> dict[str, Callable[[], Floats]]:
        """What gives the true outcomes of each run, of each control and of the clinicians, by its name."""
        checks = {each.name: each for each in controls(self._treatments, self._inputs.table.features)}
        everyone: dict[str, Run | Candidate | None] = {
            CLINICIANS: None,
            **{run.name: run for run in self._runs},
            **checks,
        }
        return {name: partial(self._truth, world, name, each) for name, each in everyone.items()}

    def _truth(self, world: World, name: str, policy: Run | Candidate | None) -> Floats:
        stays, seed = self._plan.true_stays, FRESH_PATIENTS + self._plan.study.seed
        doses = self._treatments if isinstance(self._treatments, Doses) else None

        def simulate() -> Tables:
            candidate = self._candidate(policy) if isinstance(policy, Run) else policy
            return {"truth": pd.DataFrame({"outcome": world.outcomes(candidate, stays, seed, doses)})}

        job = "truth-" + name.removeprefix(CONTROL).replace(" ", "-")
        models = [policy] if isinstance(policy, Run) else []
        tables = self._job(job, models, simulate, [stays, seed, self._treatments.model_dump()])
        return tables["truth"]["outcome"].to_numpy(dtype=float)

    def _experiment(self, run: Run) -> Tables:
        if run.kind == "predictor":
            return self._job(run.name, [run], partial(self._of_predictor, run.seed))
        return self._job(run.name, [run, Run("predictor", run.seed)], partial(self._of_policy, run))

    def _job(self, name: str, models: Iterable[Run], work: Callable[[], Tables], settings: object = None) -> Tables:
        needs = {"data": self._inputs.table.fingerprint, "models": [self.model(run).checksum for run in models]}
        return self._jobs.tables(name, needs | {"settings": settings}, work)

    def _of_policy(self, run: Run) -> Tables:
        policy, predictor, test = self.policy(run), self._predictor(run.seed), self._inputs.test
        tables = experiments.habits(policy, self._treatments, test) if run.share == 1 else {}
        if test.acuities:
            tables["courses"] = predicted_courses(Candidate.of_model(run.kind, policy), predictor, test, run.seed)
        if policy.encoding.organs and run.share == 1 and run.kind == self.policies[0]:
            tables["steering"] = experiments.steering(policy, predictor, test, run.seed)
        return tables

    def _of_predictor(self, seed: int) -> Tables:
        predictor, test = self._predictor(seed), self._inputs.test
        tables = {
            "learning": pd.read_csv(self.model(Run("predictor", seed)).path / "history.csv"),
            "horizons": experiments.errors_by_horizon(predictor, test),
        }
        if test.acuities:
            checks = controls(self._treatments, predictor.columns)
            tables["courses"] = pd.concat(predicted_courses(each, predictor, test, seed) for each in checks)
        return tables

    def _predictor(self, seed: int) -> Predictor:
        return load_predictor(self.model(Run("predictor", seed)).path, self._device)

    def _candidate(self, run: Run) -> Candidate:
        return Candidate.of_model(run.name, self.policy(run))

    def _candidates(self, runs: list[Run]) -> dict[Run, Candidate]:
        return {run: self._candidate(run) for run in runs}

    @cached_property
    def _treatments(self) -> Doses | Numbered:
        return self.policy(self._runs[0]).encoding.treatments
