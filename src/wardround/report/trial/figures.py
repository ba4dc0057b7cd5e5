"""Figures of a trial's tables."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wardround.clinical.variables import label_of
from wardround.report.drawing import DARK, GREY, WARM, label_rows, legend, panels, policy_lines, shortened
from wardround.trajectories.sepsis import USUAL_TREATMENTS

_MOST_VARIABLES, _BALANCED = 15, 0.1


def contrasts(is_survival: bool, table: pd.DataFrame) -> Figure:
    """`table` has label, difference, low and high; and may have true_difference, and is_real for a real trial's row."""
    figure, (axes,) = panels(1, 1.1 + 0.35 * len(table))
    unit, places = 100 if is_survival else 1, np.arange(len(table))
    colours = np.where(table["is_real"], GREY, DARK).tolist()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.hlines(places, unit * table["low"], unit * table["high"], color=colours)
    axes.scatter(unit * table["difference"], places, color=colours, zorder=3)
    if "true_difference" in table:
        axes.plot(
            unit * table["true_difference"], places, "|", color=WARM, markersize=13, markeredgewidth=2, label="Truth"
        )
        legend(figure, axes)
    axes.set_xlabel("Difference in survival, points" if is_survival else "Difference in return")
    label_rows(axes, table["label"], 60)
    return figure


def over_time(table: pd.DataFrame) -> Figure:
    measures = table["measure"].unique()
    figure, axes = panels(len(measures), 2.6, across=3)
    # Every panel has every strategy, so that each keeps its colour.
    for panel, measure in zip(axes, measures, strict=True):
        wide = (
            table[table["measure"] == measure]
            .pivot_table("value", "step", "strategy")
            .reindex(columns=table["strategy"].unique())
        )
        policy_lines(panel, wide.melt(var_name="policy", ignore_index=False).reset_index(), "step", "value")
        panel.set(xlabel="Decision, from time zero", title=_title(measure), ylim=(0, None))
        if measure == "following":
            panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(figure, axes[0])
    return figure


def _title(measure: str) -> str:
    usual = USUAL_TREATMENTS.get(measure)
    dose = f"Mean {usual.name}, {usual.unit}" if usual else f"Mean {shortened([measure], 24)[0]}"
    return {"following": "Stays that have followed it", "ess": "Effective sample, in stays"}.get(measure, dose)


def balance(table: pd.DataFrame) -> Figure:
    worst = (
        table[["unweighted", "weighted"]]
        .abs()
        .max(axis=1)
        .groupby(table["variable"])
        .max()
        .nlargest(_MOST_VARIABLES)
        .index
    )
    figure, axes = panels(table["strategy"].nunique(), 1.3 + 0.2 * len(worst), across=3, sharey=True, sharex=True)
    for panel, (name, rows) in zip(axes, table.groupby("strategy", sort=False), strict=True):
        shown = rows.set_index("variable").reindex(worst)
        panel.axvspan(-_BALANCED, _BALANCED, color=GREY, alpha=0.15, linewidth=0)
        panel.plot(shown["unweighted"], range(len(worst)), "o", color=WARM, markerfacecolor="white", label="Followers")
        panel.plot(shown["weighted"], range(len(worst)), "o", color=DARK, label="Weighted")
        panel.set(title=shortened([name], 30)[0], xlabel="Standardised difference")
        label_rows(panel, map(label_of, worst))
    legend(figure, axes[0])
    return figure
