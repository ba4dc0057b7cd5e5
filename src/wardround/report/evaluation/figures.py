"""Figures of an evaluation's tables."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from wardround.evaluation.estimators import marginalised
from wardround.evaluation.estimators.episodes import estimators
from wardround.evaluation.scale import Scale
from wardround.evaluation.support import FEWEST_EFFECTIVE, MOST_SHIFT
from wardround.report.drawing import DARK, GREY, WARM, label_rows, legend, panels, policy_lines, shortened


def estimator_titles() -> dict[str, str]:
    """The verdict's own first."""
    return {marginalised.NAME: marginalised.TITLE, "wdr": "", "fqe": ""} | {
        name: each.title for name, each in estimators().items()
    }


def value_axis(axes: Axes, title: str, observed: float, scale: Scale) -> None:
    axes.axvline(observed, color=GREY, linewidth=1, zorder=0, label="The clinicians, as observed")
    axes.set(title=title, xlabel="Survival" if scale.is_survival else "Return")
    axes.locator_params(axis="x", nbins=3)
    if scale.is_survival:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def estimates(scale: Scale, table: pd.DataFrame) -> Figure:
    """Estimators that are supported for no policy are left out."""
    names, observed = table["policy"].unique(), table.loc[table["estimator"] == "observed", "value"].iloc[0]
    supported = {marginalised.NAME, *table.dropna(subset="value")["estimator"]}
    titles = {name: title for name, title in estimator_titles().items() if name in supported}
    figure, axes = panels(len(titles), 1.3 + 0.24 * len(names), across=5, sharey=True, sharex=True)
    for panel, (estimator, title) in zip(axes, titles.items(), strict=True):
        rows, places = table[table["estimator"] == estimator], np.arange(len(names))
        panel.hlines(places, rows["low"], rows["high"], color=DARK, linewidth=1.2)
        panel.plot(rows["value"], places, "o", color=DARK, label="Estimate, where supported")
        if "truth" in rows:
            panel.plot(rows["truth"], places, "|", color=WARM, markersize=11, markeredgewidth=2, label="Truth")
        value_axis(panel, title, observed, scale)
        label_rows(panel, names)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def adherence(scale: Scale, table: pd.DataFrame) -> Figure:
    """A line ends where the support does."""
    figure, axes = panels(table["policy"].nunique(), 2.2, sharex=True)
    for panel, (name, rows) in zip(axes, table.groupby("policy", sort=False), strict=True):
        shares, gain, low, high = (np.append(0, rows[each]) for each in ("share", "gain", "gain_low", "gain_high"))
        panel.fill_between(shares, low, high, color=DARK, alpha=0.15, linewidth=0)
        panel.plot(shares, gain, "o-", color=DARK)
        _gain_axis(panel, scale)
        panel.set(title=textwrap.fill(shortened([name])[0], 22), xlim=(0, 1.04), xticks=(0, 0.5, 1))
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.tick_params(labelbottom=True)
    figure.supxlabel("Share of decisions at which the advice is taken", size=9)
    figure.supylabel(_gain_title(scale), size=9)
    return figure


def _gain_title(scale: Scale) -> str:
    return "Gain in survival, points" if scale.is_survival else "Gain in return"


def _gain_axis(axes: Axes, scale: Scale) -> None:
    axes.axhline(0, color="black", linewidth=0.8)
    axes.yaxis.set_major_formatter(lambda gain, _: f"{gain * (100 if scale.is_survival else 1):.3g}")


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
        rows, (gain, overlap, shift) = table[table["policy"] == name], axes[3 * place : 3 * place + 3]
        gain.vlines(rows["guidance"], rows["drl_low"], rows["drl_high"], color=GREY, linewidth=1.2)
        gain.plot(rows["guidance"], rows["drl_gain"], "o-", color=DARK, label="DRL, where supported")
        _gain_axis(gain, scale)
        gain.set(title=_gain_title(scale), ylabel=shortened([name], 30)[0])
        overlap.plot(rows["guidance"], rows["overlap"], "o-", color=DARK)
        overlap.set(title="Overlap with the clinicians' choices", ylim=(0, 1))
        overlap.yaxis.set_major_formatter(PercentFormatter(1))
        shift.plot(rows["guidance"], rows["shift"].clip(upper=3 * MOST_SHIFT), "o-", color=DARK)
        shift.axhline(MOST_SHIFT, color=WARM, linewidth=1, label="The most that a verdict allows")
        shift.set(title="Shift from the logged states", ylim=(0, None))
    for panel in axes:
        panel.set(xlabel="Guidance", xticks=table["guidance"].unique(), xlim=(-0.05, 1.05))
    lines, labels = (a + b for a, b in zip(*(axes[at].get_legend_handles_labels() for at in (0, 2)), strict=True))
    figure.legend(lines, labels, loc="outside lower center", ncols=2)
    return figure


def _size_axis(axes: Axes) -> None:
    axes.axhline(FEWEST_EFFECTIVE, color=WARM, linewidth=1, label="Needed for WIS and WDR")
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
