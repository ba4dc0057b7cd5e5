"""The sepsis study's two pages. The report holds aggregates only; single patients are in the cases."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from wardround.files.outputs import write_csv
from wardround.report import evaluation_figures, explanation_figures
from wardround.report import study_figures as figures
from wardround.report.drawing import Gallery
from wardround.report.evaluation_page import present
from wardround.report.explanation_page import draw_explanation
from wardround.report.pages import write_page
from wardround.sepsis.evaluation.evaluate import Evaluation
from wardround.sepsis.explanations.explanation import Explanation

_AS_TABLES = ("characteristics", "final_acuity", "seed_choice", "truth")


def write_report(
    folder: Path, evaluation: Evaluation, tables: Mapping[str, pd.DataFrame], about: Mapping[str, Any]
) -> None:
    """An experiment whose table is absent is left out of the page, which then says why."""
    plots = Gallery(folder / "figures")
    shared = present(evaluation, tables.get("truth"), folder, plots)
    by_seed = partial(figures.estimates_by_seed, evaluation.scale, shared["observed"]["value"])
    drawings: dict[str, Callable[[pd.DataFrame], Figure]] = {
        "flow": figures.flow_chart,
        "seeds": by_seed,
        "rollouts": evaluation_figures.mean_courses,
        "doses": partial(figures.doses_by_acuity, about["acuity"]),
        "actions": figures.actions_taken,
        "steering": figures.steering,
        "relevance": explanation_figures.relevance_over_time,
        "learning": figures.learning_curves,
        "horizons": figures.errors_by_horizon,
        "sizes": figures.data_sizes,
    }
    for name, draw in drawings.items():
        plots.add(name, draw, tables.get(name))
    if "relevance" in tables:
        plots.add("wishes", explanation_figures.relevance_of_wishes, explanation_figures.wishes_in(tables["relevance"]))
    for name in tables.keys() & _AS_TABLES:
        write_csv(tables[name], folder / f"{name}.csv")
    final = tables.get("final_acuity", pd.DataFrame(columns=["division"]))
    write_page(
        "study.html",
        folder / "report.html",
        **shared,
        about=about,
        characteristics=tables["characteristics"].set_index("characteristic").rename_axis(""),
        by_severity=_final_acuity(final[final["division"].isin(["all", "severity"])]),
        by_outcome=_final_acuity(final[final["division"] == "outcome"]),
    )


def _final_acuity(rows: pd.DataFrame) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in rows.to_dict("records"):
        column = cells.setdefault(f"{row['group']}\n{row['stays']:,} stays", {})
        column[row["policy"]] = f"{row['acuity']:.2f} ± {row['error']:.2f}"
    return pd.DataFrame(cells).rename_axis("Policy")


def write_cases(
    folder: Path, courses: Mapping[str, pd.DataFrame], explanation: Explanation | None, about: Mapping[str, Any]
) -> None:
    plots = Gallery(folder / "cases")
    for name, table in courses.items():
        plots.add(name, partial(figures.single_courses, about["acuity"]), table)
    if explanation:
        draw_explanation(explanation, plots)
    write_page("cases.html", folder / "cases.html", plots=plots, explanation=explanation, about=about)
