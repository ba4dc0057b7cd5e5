"""An evaluation's files, and its part of any report."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.evaluation import verdicts
from wardround.evaluation.estimators.episodes import estimators
from wardround.evaluation.evaluate import Evaluation
from wardround.evaluation.inference import bootstrap
from wardround.evaluation.inference.estimates import FEWEST_FOR_AN_INTERVAL
from wardround.evaluation.targets.target_policy import CONTROL
from wardround.evaluation.verdicts import Scale
from wardround.files.outputs import write_csv
from wardround.learning.split import FEWEST_TO_REPORT
from wardround.report.drawing import Gallery
from wardround.report.evaluation import figures
from wardround.report.pages import write_page
from wardround.trajectories.sepsis import MAP_RULE


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    plots = Gallery(folder / "figures")
    plots.add("rollouts", figures.mean_rollouts, evaluation.rollouts)
    write_page("evaluation/report.html", folder / "report.html", **present(evaluation, None, folder, plots))


def present(evaluation: Evaluation, truth: pd.DataFrame | None, folder: Path, plots: Gallery) -> dict[str, Any]:
    """Write the result tables, draw the figures, and return what the templates show."""
    scale, estimates, judged = evaluation.scale, evaluation.estimates, evaluation.verdicts
    if truth is not None:
        known = truth.set_index("policy")
        estimates = estimates.assign(truth=estimates["policy"].map(known["value"]))
        judged = judged.join(known[["gain", "gain_low", "gain_high"]].add_prefix("true_"), on="policy")
    results = {"estimates": estimates, "verdicts": judged}
    for name, table in (results | {"support": evaluation.support, "subgroups": evaluation.subgroups}).items():
        write_csv(table, folder / f"{name}.csv")
    plots.add("estimates", partial(figures.estimates, scale), estimates.drop(columns="omits"))
    plots.add("effective-sample", figures.effective_sizes, evaluation.ess_by_step)
    plots.add("calibration", figures.calibration, evaluation.calibration)
    plots.add("guidance", partial(figures.trade_off, scale), evaluation.trade_off)
    is_control = judged["policy"].str.startswith(CONTROL)
    return {
        "plots": plots,
        "facts": evaluation.facts,
        "messages": evaluation.warnings,
        "scale": scale,
        "observed": estimates.iloc[0],
        "has_truth": truth is not None,
        "verdicts": judged[~is_control],
        "controls": judged[is_control],
        "has_pressure_rule": CONTROL + MAP_RULE in set(judged["policy"]),
        "estimates": _estimates(estimates, scale),
        "omits": {title: estimators()[name].omits for name, title in figures.estimator_titles().items()},
        "support": _support(evaluation.support, scale),
        "subgroups": _subgroups(evaluation.subgroups, scale),
        "rule": verdicts,
        "draws": bootstrap.DRAWS,
        "fewest_for_an_interval": FEWEST_FOR_AN_INTERVAL,
        "fewest_to_report": FEWEST_TO_REPORT,
    }


def _estimates(estimates: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    cells = [
        f"{scale.value(value) or 'no estimate'}\n{scale.value(low)} to {scale.value(high)}"
        for value, low, high in estimates[["value", "low", "high"]].to_numpy()
    ]
    table = estimates.assign(cell=cells).pivot_table("cell", "policy", "estimator", aggfunc="first", sort=False)
    table = table[list(titles := figures.estimator_titles())].rename(columns=titles)
    if "truth" in estimates:
        table.insert(0, "Truth", estimates.groupby("policy")["truth"].first().map(scale.value))
    return table.rename_axis("Policy")


def _support(support: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    rows = support.set_index("policy").iloc[1:]
    columns = {
        "Effective sample": rows["ess"].map(_whole),
        f"Among {scale.deaths}": rows["ess_deaths"].map(_whole),
        "Heaviest stay": rows["largest_weight"].map("{:.1%}".format, na_action="ignore").fillna(""),
        "Mean weight": rows["mean_weight"].map("{:.2g}".format),
        "Positivity violations": rows["unsupported"].map("{:.1%}".format),
    }
    return pd.DataFrame(columns).rename_axis("Policy")


def _subgroups(subgroups: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in subgroups.to_dict("records"):
        column = cells.setdefault(row["group"].capitalize(), {})
        column["clinicians"] = f"{scale.value(row['observed'])}\n{row['stays']:,} stays"
        gain, low, high = (scale.gain(row[name]) for name in ("gain", "gain_low", "gain_high"))
        column[row["policy"]] = f"{gain} ({low} to {high})\neffective sample {_whole(row['ess'])}"
    return pd.DataFrame(cells).rename_axis("Policy")


def _whole(size: float) -> str:
    return f"{int(size + 1e-6):,}"
