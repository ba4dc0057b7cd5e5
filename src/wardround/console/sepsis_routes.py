"""The routes of a sepsis study."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from wardround.console.lists import ListQuery, Page, page_of
from wardround.console.sepsis_questions import (
    Advice,
    ChartQuestion,
    Course,
    Question,
    Reasons,
    WhatIf,
    advise,
    foresee,
    give_reasons,
)
from wardround.console.sepsis_store import SepsisStore
from wardround.console.sepsis_views import Chart, StayRow
from wardround.console.shapes import Name, Numbers, Shape, numbers
from wardround.console.turns import a_turn
from wardround.console.uploads import FILE_BODY, Content, uploaded_table
from wardround.sepsis.trajectories.reading import FORM


class StayQuery(ListQuery):
    sort: Literal["disagreement", "severity", "outcome", "age", "steps", "stay_id"] = "disagreement"


class NewStays(Shape):
    tables: dict[str, dict[str, Numbers]]
    """By stay. Send one as `table` with each question, since the server keeps none."""
    doubts: list[str]


def router(store: SepsisStore) -> APIRouter:
    routes = APIRouter(prefix="/api/sepsis", tags=["sepsis"])

    @routes.get("/stays")
    def list_stays(query: Annotated[StayQuery, Query()]) -> Page[StayRow]:
        return Page[StayRow](**page_of(store.stays, "stay_id", "outcome", query.sort, query))

    @routes.post("/chart")
    def chart_of_a_stay(question: ChartQuestion) -> Chart:
        with a_turn():
            return Chart.of(store, *question.find(store), question.table is None, question.reveal)

    @routes.post("/recommendation")
    def recommend_a_dose(question: Question) -> Advice:
        with a_turn() as notes:
            advice = advise(store, question)
        return advice.model_copy(update={"doubts": [*notes, *advice.doubts]})

    @routes.post("/what-if")
    def predict_a_course(question: WhatIf) -> Course:
        """What followed such doses in the records, which need not be their effect."""
        with a_turn() as notes:
            course = foresee(store, question)
        return course.model_copy(update={"doubts": [*notes, *course.doubts]})

    @routes.post("/why")
    def explain_a_recommendation(question: Question) -> Reasons:
        with a_turn():
            return give_reasons(store, question)

    @routes.post("/upload", openapi_extra=FILE_BODY)
    def read_new_stays(name: Annotated[Name, Query(description="The file's name.")], content: Content) -> NewStays:
        with a_turn() as notes:
            rows = store.read(uploaded_table(name, content, FORM)).rows.set_index("stay_id")
        tables = {
            str(stay): {str(column): numbers(values) for column, values in each.items()}
            for stay, each in rows.groupby(level=0)
        }
        return NewStays(tables=tables, doubts=notes)

    return routes
