"""The sepsis study's two pages. The report holds aggregates only; single patients are in the cases."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from wardround.evaluation.results import Evaluation
from wardround.files.outputs import write_csv
from wardround.policies.explanations.explanation import Explanation
from wardround.report.comparison import comparison_table
from wardround.report.drawing import Gallery
from wardround.report.evaluation import figures as evaluation_figures
from wardround.report.evaluation.page import by_site, present
from wardround.report.explanation import figures as explanation_figures
from wardround.report.explanation.page import draw_explanation
from wardround.report.pages import write_page
from wardround.report.study import figures

_AS_TABLES = ("characteristics", "final_acuity", "seed_choice", "truth", "comparison")


def write_report(
    folder: Path,
    evaluation: Evaluation,
    tables: Mapping[str, pd.DataFrame],
    about: Mapping[str, Any],
    validations: Sequence[Evaluation],
) -> None:
    """An experiment whose table is absent is left out of the page, which then says why."""
    plots = Gallery(folder / "figures")
    shared = present(evaluation, tables.get("truth"), folder, plots)
    by_seed = partial(figures.estimates_by_seed, evaluation.scale)
    has_any = bool(tables["seeds"].filter(figures.BY_SEED).count().any())
    plots.add("seeds", by_seed, tables["seeds"], is_drawn=has_any)
    errors = tables["horizons"].groupby("guess")["value"].mean()
    drawings: dict[str, Callable[[pd.DataFrame], Figure]] = {
        "flow": figures.flow_chart,
        "rollouts": evaluation_figures.mean_rollouts,
        "doses": partial(figures.doses_by_acuity, about["acuity"]),
        "actions": partial(figures.actions_taken, about["action_space"]),
        "steering": figures.steering,
        "relevance": explanation_figures.relevance_over_time,
        "learning": figures.learning_curves,
        "horizons": figures.errors_by_horizon,
        "sizes": figures.data_sizes,
    }
    for name, draw in drawings.items():
        plots.add(name, draw, tables.get(name))
    if "relevance" in tables:
        plots.add(
            "wishes",
            explanation_figures.relevance_of_conditions,
            explanation_figures.conditions_in(tables["relevance"]),
        )
    for name in tables.keys() & _AS_TABLES:
        write_csv(tables[name], folder / f"{name}.csv")
    final = tables.get("final_acuity", pd.DataFrame(columns=["division"]))
    write_page(
        "study/report.html",
        folder / "report.html",
        **shared,
        about=about,
        beats_no_change=not errors.get("predictor", 0) > errors.get("no change", 0),
        validations=[
            (each.verdicts[each.verdicts["policy"].isin(about["policies"])], by_site(each)) for each in validations
        ],
        comparison=comparison_table(tables["comparison"]) if validations else None,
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
    folder: Path, rollouts: Mapping[str, pd.DataFrame], explanation: Explanation | None, about: Mapping[str, Any]
) -> None:
    plots = Gallery(folder / "cases")
    for name, table in rollouts.items():
        plots.add(name, partial(figures.single_rollouts, about["acuity"]), table)
    if explanation:
        draw_explanation(explanation, plots)
    write_page("study/cases.html", folder / "cases.html", plots=plots, explanation=explanation, about=about)
