"""An evaluation's files, and its part of any report."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.evaluation import support, verdicts
from wardround.evaluation.estimators import marginalised
from wardround.evaluation.estimators.episodes import estimators
from wardround.evaluation.inference import bootstrap
from wardround.evaluation.inference.estimates import GAIN, SITE
from wardround.evaluation.inference.gains import BIAS_SHARE
from wardround.evaluation.results import Evaluation
from wardround.evaluation.scale import Scale
from wardround.evaluation.targets.target_policy import CLINICIANS, CONTROL
from wardround.files.outputs import write_csv
from wardround.learning.split import FEWEST_TO_REPORT, is_small
from wardround.report.drawing import Gallery
from wardround.report.evaluation import figures
from wardround.report.pages import write_page
from wardround.trajectories.sepsis import MAP_RULE

_DASH = "\N{EN DASH}"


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
    evaluation, stays = _without_small_counts(evaluation), evaluation.facts["stays"]
    survived = stays * estimates["value"].iloc[0]
    results = {"estimates": estimates, "verdicts": judged, "adherence": evaluation.adherence}
    for name, table in (results | {"support": evaluation.support, "subgroups": evaluation.subgroups}).items():
        write_csv(table, folder / f"{name}.csv")
    shown, partly = _supported(estimates), evaluation.adherence.dropna(subset="gain")
    has_any = truth is not None or shown["value"].count() > 1
    plots.add("estimates", partial(figures.estimates, scale), shown.drop(columns="omits"), is_drawn=has_any)
    plots.add("adherence", partial(figures.adherence, scale), partly[partly["decisions"] == np.inf])
    plots.add("effective-sample", figures.effective_sizes, evaluation.ess_by_step)
    plots.add("calibration", figures.calibration, evaluation.calibration)
    plots.add("guidance", partial(figures.trade_off, scale), evaluation.trade_off)
    is_site = evaluation.subgroups["group"].astype(str).str.startswith(SITE)
    is_control = judged["policy"].str.startswith(CONTROL)
    return {
        "plots": plots,
        "facts": evaluation.facts,
        "messages": evaluation.warnings,
        "scale": scale,
        "observed": estimates.iloc[0],
        "has_few_outcomes": scale.is_survival and is_small(survived, stays - survived),
        "has_truth": truth is not None,
        "verdicts": judged[~is_control],
        "controls": judged[is_control],
        "has_pressure_rule": CONTROL + MAP_RULE in set(judged["policy"]),
        "estimates": _estimates(shown, scale),
        "adherence": _adherence(partly, scale),
        "omits": {marginalised.TITLE: marginalised.OMITS} | {each.title: each.omits for each in estimators().values()},
        "support": _support(evaluation.support, scale),
        "subgroups": _subgroups(evaluation.subgroups[~is_site], scale),
        "sites": by_site(evaluation),
        "rule": verdicts,
        "limits": support,
        "bias_share": BIAS_SHARE,
        "draws": bootstrap.DRAWS,
        "fewest_to_report": FEWEST_TO_REPORT,
    }


def _without_small_counts(evaluation: Evaluation) -> Evaluation:
    """Where a subgroup's survival tells of a few deaths, or a few survivors, its fellows' is left out too."""
    rows = evaluation.subgroups
    if not evaluation.scale.is_survival or rows.empty:
        return evaluation
    survived = rows["observed"] * rows["stays"]
    division = np.select([rows["group"].str.startswith(SITE), rows["group"].str.endswith("male")], [1, 2])
    is_hidden = survived.combine(rows["stays"] - survived, is_small).groupby(division).transform("any")
    return replace(evaluation, subgroups=rows.assign(observed=rows["observed"].mask(is_hidden)))


def by_site(evaluation: Evaluation) -> pd.DataFrame:
    evaluation = _without_small_counts(evaluation)
    rows = evaluation.subgroups[evaluation.subgroups["group"].astype(str).str.startswith(SITE)]
    return _subgroups(
        rows.assign(group=rows["group"].astype(str).str.removeprefix(SITE)), evaluation.scale
    ).T.rename_axis("Hospital")


def _supported(estimates: pd.DataFrame) -> pd.DataFrame:
    """The interval of an estimator without weights leaves out nearly all its error, so that is never shown."""
    shown = estimates.copy()
    shown.loc[~shown["is_supported"], ["value", "low", "high", *GAIN]] = np.nan
    unweighted = [name for name, each in estimators().items() if not each.is_weighted]
    shown.loc[shown["estimator"].isin(unweighted), ["low", "high", "gain_low", "gain_high"]] = np.nan
    return shown


def _adherence(supported: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in supported.sort_values("decisions", kind="stable").to_dict("records"):
        gain = scale.interval(*(row[name] for name in GAIN))
        if row["decisions"] < np.inf:
            cells.setdefault(row["advice_taken"].capitalize(), {})[row["policy"]] = gain
        elif row["is_boldest"]:
            cells.setdefault("At the largest supported share", {})[row["policy"]] = f"{gain}\n{row['advice_taken']}"
    return pd.DataFrame(cells, index=supported["policy"].unique()).fillna(_DASH).rename_axis("Policy")


def _estimates(estimates: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    cells = [
        (scale.value(value) or _DASH) + ("" if np.isnan(low) else f"\n{scale.value(low)} to {scale.value(high)}")
        for value, low, high in estimates[["value", "low", "high"]].to_numpy()
    ]
    table = estimates.assign(cell=cells).pivot_table("cell", "policy", "estimator", aggfunc="first", sort=False)
    table = table[list(titles := figures.estimator_titles())].rename(columns=titles)
    if "truth" in estimates:
        table.insert(0, "Truth", estimates.groupby("policy")["truth"].first().map(scale.value))
    return table.rename(index={CLINICIANS: f"{CLINICIANS}, as modelled"}).rename_axis("Policy")


def _support(table: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    rows = table.set_index("policy").iloc[1:]
    columns = {
        "Positivity violations": rows["unsupported"].map("{:.1%}".format),
        "Shift": rows["shift"].map(lambda shift: f"{shift:,.2f}" if shift < support.FAR else f"over {support.FAR}"),
        "Mean ratio": rows["mean_ratio"].map("{:.2f}".format),
        "Longer windows": rows["windows_agree"].map({True: "agree", False: "disagree"}),
        f"Effective sample, DRL\namong {scale.deaths}": rows["drl_ess"].map(_whole)
        + "\n"
        + rows["drl_ess_deaths"].map(_whole),
        f"Effective sample, WDR\namong {scale.deaths}": rows["ess"].map(_whole) + "\n" + rows["ess_deaths"].map(_whole),
        "Mean weight, WDR": rows["mean_weight"].map("{:.2g}".format),
    }
    return pd.DataFrame(columns).rename_axis("Policy")


def _subgroups(subgroups: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in subgroups.to_dict("records"):
        column = cells.setdefault(row["group"][:1].upper() + row["group"][1:], {})
        column.setdefault("clinicians", f"{scale.value(row['observed']) or 'not shown'}\n{row['stays']:,} stays")
        gain = scale.interval(*(row[name] for name in GAIN))
        column[row["policy"]] = f"{gain}\neffective sample {_whole(row['ess'])}" if gain else _DASH
    return pd.DataFrame(cells).fillna(_DASH).rename_axis("Policy")


def _whole(size: float) -> str:
    return f"{int(size + 1e-6):,}"
