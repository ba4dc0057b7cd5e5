"""Figures of an evaluation's tables."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from wardround.evaluation.estimators.episodes import estimators
from wardround.evaluation.verdicts import FEWEST_EFFECTIVE, Scale
from wardround.report.drawing import DARK, GREY, WARM, label_rows, legend, panels, policy_lines, shortened

_GREEN = "#009e73"


def estimator_titles() -> dict[str, str]:
    """The verdict's own first."""
    return dict.fromkeys(("wdr", "fqe"), "") | {name: each.title for name, each in estimators().items()}


def value_axis(axes: Axes, title: str, observed: float, scale: Scale) -> None:
    axes.axvline(observed, color=GREY, linewidth=1, zorder=0, label="The clinicians, as observed")
    axes.set(title=title, xlabel="Survival" if scale.is_survival else "Return")
    axes.locator_params(axis="x", nbins=3)
    if scale.is_survival:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def estimates(scale: Scale, table: pd.DataFrame) -> Figure:
    names, observed = table["policy"].unique(), table.loc[table["estimator"] == "observed", "value"].iloc[0]
    figure, axes = panels(len(titles := estimator_titles()), 1.3 + 0.24 * len(names), sharey=True, sharex=True)
    for panel, (estimator, title) in zip(axes, titles.items(), strict=True):
        rows, places = table[table["estimator"] == estimator], np.arange(len(names))
        is_thin = (rows["ess"] < FEWEST_EFFECTIVE).to_numpy()
        panel.hlines(places, rows["low"], rows["high"], color=np.where(is_thin, GREY, DARK).tolist(), linewidth=1.2)
        for chosen, face, label in ((~is_thin, DARK, "Estimate"), (is_thin, "white", "With too little support")):
            panel.plot(rows["value"][chosen], places[chosen], "o", color=DARK, markerfacecolor=face, label=label)
        if "truth" in rows:
            panel.plot(rows["truth"], places, "|", color=WARM, markersize=11, markeredgewidth=2, label="Truth")
        value_axis(panel, title, observed, scale)
        label_rows(panel, names)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def effective_sizes(table: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, 3.2)
    policy_lines(axes, table.assign(ess=table["ess"].clip(lower=1)), "step", "ess")
    _size_axis(axes)
    axes.set(xlabel="Step", ylabel="Effective sample, in stays")
    legend(figure, axes)
    return figure


def trade_off(scale: Scale, table: pd.DataFrame) -> Figure:
    names = table["policy"].unique()
    figure, axes = panels(3 * len(names), 2.9, across=3)
    for place, name in enumerate(names):
        rows, (gain, overlap, size) = table[table["policy"] == name], axes[3 * place : 3 * place + 3]
        gain.axhline(0, color="black", linewidth=0.8)
        gain.vlines(rows["guidance"], rows["wdr_low"], rows["wdr_high"], color=GREY, linewidth=1.2)
        gain.plot(rows["guidance"], rows["wdr_gain"], "o-", color=DARK, label="WDR, with its interval")
        gain.plot(rows["guidance"], rows["fqe_gain"], "s--", color=_GREEN, label="FQE")
        gain.set(title="Estimated gain", ylabel=shortened([name], 30)[0])
        if scale.is_survival:
            gain.yaxis.set_major_formatter(PercentFormatter(1))
        overlap.plot(rows["guidance"], rows["overlap"], "o-", color=DARK)
        overlap.set(title="Overlap with the clinicians' choices", ylim=(0, 1))
        overlap.yaxis.set_major_formatter(PercentFormatter(1))
        size.plot(rows["guidance"], rows["ess"].clip(lower=1), "o-", color=DARK)
        _size_axis(size)
        size.set_title("Effective sample, in stays")
    for panel in axes:
        panel.set(xlabel="Guidance", xticks=table["guidance"].unique())
    lines, labels = (a + b for a, b in zip(*(axes[at].get_legend_handles_labels() for at in (0, 2)), strict=True))
    figure.legend(lines, labels, loc="outside lower center", ncols=3)
    return figure


def _size_axis(axes: Axes) -> None:
    axes.axhline(FEWEST_EFFECTIVE, color=WARM, linewidth=1, label="Needed for a verdict")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.minorticks_off()


def calibration(table: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2.8)
    for panel, most, title in zip(axes, (1, 0.1), ("All actions", "Rare actions"), strict=True):
        rows = table[table["predicted"] <= most]
        error = 1.96 * np.sqrt(rows["observed"] * (1 - rows["observed"]) / rows["cases"])
        panel.plot((0, most), (0, most), color=GREY, linewidth=1)
        panel.errorbar(rows["predicted"], rows["observed"], error, fmt="o", color=DARK, linewidth=1)
        panel.set(title=title, xlabel="Propensity", ylabel="How often they were taken")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def mean_rollouts(table: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, 3.4)
    policy_lines(axes, table, "horizon", "acuity")
    axes.set(xlabel="Steps ahead", ylabel="Mean predicted acuity")
    legend(figure, axes)
    return figure
