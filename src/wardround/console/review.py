"""The routes of a blinded review. No reply names a stay or a dose's source, or holds anything after the decision."""

import random
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import Field

from wardround.console.sepsis.store import SepsisStore
from wardround.console.sepsis.views import ActionView, Chart, SepsisOverview, TreatmentView, VariableView
from wardround.console.shapes import NotFoundError, Schema
from wardround.files.errors import WardroundError
from wardround.studies.opening import StudyFolder
from wardround.studies.review.ratings import Ratings, rater_name

Rater = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")]


class ReviewOverview(Schema):
    """What it takes to draw a chart and name a dose."""

    is_synthetic: bool
    step_hours: float | None
    treatments: list[TreatmentView]
    actions: list[ActionView]
    variables: list[VariableView]

    @classmethod
    def of(cls, study: SepsisOverview) -> Self:
        return cls(**{name: getattr(study, name) for name in cls.model_fields})


class Case(Schema):
    case: int
    chart: Chart
    own_action: int | None
    actions: list[int]
    """The distinct doses to rate, in random order. Empty until the rater has given their own."""


class Progress(Schema):
    done: int
    total: int
    next: Case | None


class OwnDose(Schema):
    rater: Rater
    case: int
    action: int = Field(ge=0)


class Rating(Schema):
    action: int
    is_safe: bool
    is_preferred: bool


class CaseRatings(Schema):
    rater: Rater
    case: int
    ratings: list[Rating] = Field(max_length=100)


def router(review: StudyFolder, ratings: Ratings, store: SepsisStore) -> APIRouter:
    routes, space = APIRouter(prefix="/api/review", tags=["review"]), store.action_space
    if review.manifest["actions"] != [space.words(action) for action in range(space.count)]:
        raise WardroundError(f"The study's doses have changed since {review.path} was drawn. Move that folder away.")
    doses = {
        int(str(case)): sorted(set(rows["action"])) for case, rows in review.table("doses.parquet").groupby("case")
    }
    charts = review.table("charts.parquet")

    def doses_of(case: int) -> list[int]:
        if case not in doses:
            raise NotFoundError(f"The review has no case {case}.")
        return doses[case]

    @routes.get("")
    def next_case(rater: Annotated[Rater, Query()]) -> Progress:
        own, done = ratings.progress(name := rater_name(rater))
        if (case := min(doses.keys() - done, default=None)) is None:
            return Progress(done=len(done), total=len(doses), next=None)
        order = random.Random(f"{review.manifest['settings']['seed']} {name} {case}")
        actions = order.sample(doses[case], len(doses[case])) if case in own else []
        chart = Chart.of_rows(store, charts[charts["case"] == case])
        return Progress(
            done=len(done),
            total=len(doses),
            next=Case(case=case, chart=chart, own_action=own.get(case), actions=actions),
        )

    @routes.post("/dose")
    def give_own_dose(given: OwnDose) -> Progress:
        doses_of(given.case)
        if given.action >= space.count:
            raise WardroundError(f"There is no action {given.action}. They run from 0 to {space.count - 1}.")
        ratings.keep_own_dose(rater_name(given.rater), given.case, given.action)
        return next_case(given.rater)

    @routes.post("/ratings")
    def rate_the_doses(given: CaseRatings) -> Progress:
        actions, name = doses_of(given.case), rater_name(given.rater)
        if given.case not in ratings.progress(name)[0]:
            raise WardroundError("Give your own dose first.")
        if sorted(each.action for each in given.ratings) != actions:
            raise WardroundError("Rate each of the case's doses once.")
        ratings.keep(name, given.case, {each.action: (each.is_safe, each.is_preferred) for each in given.ratings})
        return next_case(given.rater)

    return routes
