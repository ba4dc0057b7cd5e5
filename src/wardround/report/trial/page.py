"""A trial's files and page."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.evaluation import support
from wardround.evaluation.trials import arms, feasibility, intervals
from wardround.evaluation.trials.participants import FOLDS
from wardround.files.outputs import write_csv
from wardround.learning.split import FEWEST_TO_REPORT
from wardround.report.comparison import comparison_table
from wardround.report.drawing import Gallery
from wardround.report.pages import write_page
from wardround.report.study.figures import flow_chart
from wardround.report.trial import figures

_AS_TABLES = ("feasibility", "estimates", "contrasts", "placebo", "sites")


def write_trial(folder: Path, tables: Mapping[str, pd.DataFrame], about: Mapping[str, Any]) -> None:
    plots, steps, protocol = Gallery(folder / "figures"), tables["steps"], about["protocol"]
    for name in tables.keys() & {*_AS_TABLES, "characteristics", "comparison"}:
        write_csv(tables[name], folder / f"{name}.csv")
    is_dose = steps["measure"].isin(about["treatments"])
    plots.add("flow", flow_chart, tables["flow"])
    if steps["step"].nunique() > 1:
        plots.add("following", figures.over_time, steps[~is_dose])
        plots.add("doses", figures.over_time, steps[is_dose])
    plots.add("balance", figures.balance, tables["balance"])
    real = protocol.real_trial if protocol else None
    has_its_outcome = about["outcome_asked"] in (None, about["outcome"])
    is_comparable = real and has_its_outcome and about["is_survival"] and "contrasts" in tables
    emulated = _emulated(tables["contrasts"], real) if is_comparable else None
    if "contrasts" in tables:
        drawn = tables["contrasts"].dropna(subset="difference").drop(columns="why").assign(is_real=False)
        drawn.insert(
            0, "label", [f"{name} against {versus}" for name, versus in drawn[["strategy", "versus"]].to_numpy()]
        )
        if real and emulated:
            value, high, low = (-each / 100 for each in real.risk_difference)
            row = {
                "label": f"{real.name}: {real.strategy} against {real.versus}",
                "difference": value,
                "low": low,
                "high": high,
            }
            drawn = pd.concat([drawn, pd.DataFrame([row | {"is_real": True}])], ignore_index=True)
        plots.add("contrasts", partial(figures.contrasts, about["is_survival"]), drawn)
    if protocol:
        (folder / "protocol-used.toml").write_text(protocol.file.text, encoding="utf-8")
    write_page(
        "trial/report.html",
        folder / "report.html",
        **about,
        **{name: tables[name].to_dict("records") for name in tables.keys() & _AS_TABLES},
        characteristics=tables["characteristics"].set_index("characteristic").rename_axis(""),
        comparison=comparison_table(tables["comparison"]) if "comparison" in tables else None,
        plots=plots,
        real=real,
        emulated=emulated,
        has_its_outcome=has_its_outcome,
        options=_options(about["flags"]),
        isnan=math.isnan,
        most_unseen=arms.MOST_UNSEEN,
        limits=support,
        rule=feasibility,
        tolerance=arms.TOLERANCE,
        folds=FOLDS,
        widening=intervals.WIDENING,
        fewest_to_report=FEWEST_TO_REPORT,
    )


def _options(flags: Mapping[str, Any]) -> str:
    """As they would be typed. Stays' ids are kept off the page."""
    words = {name: "" if value is True else f" {value}" for name, value in flags.items() if value}
    words |= {"exclude_stays": " IDS"} if "exclude_stays" in words else {}
    return "".join(f" --{name.replace('_', '-')}{value}" for name, value in words.items())


def _emulated(table: pd.DataFrame, real: Any) -> dict[str, Any] | None:
    """The real trial's contrast as a risk difference in death, and whether the two intervals miss each other."""
    for row in table.dropna(subset="difference").to_dict("records"):
        if {row["strategy"], row["versus"]} == {real.strategy, real.versus}:
            sign = -100 if row["strategy"] == real.strategy else 100
            low, high = sorted(sign * row[end] for end in ("low", "high"))
            disagrees = low > real.risk_difference[2] or high < real.risk_difference[1]
            return {"risk_difference": (sign * row["difference"], low, high), "disagrees": disagrees}
    return None
