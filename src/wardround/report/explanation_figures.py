"""Figures of an explanation's tables."""

import pandas as pd
from matplotlib.figure import Figure

from wardround.report.drawing import DARK, WARM, bars, panels, shade

_MOST_VARIABLES = 12


def dose_grid(actions: pd.DataFrame, values: str) -> pd.DataFrame:
    """Fluid down, vasopressor across."""
    grid = actions.pivot_table(index="fluid", columns="vasopressor", values=values, sort=False)
    return grid.rename(columns=lambda words: words.replace(" mcg/kg/min", ""))


def action_chances(actions: pd.DataFrame) -> Figure:
    if "fluid" not in actions:
        likely = actions.nlargest(10, "probability")
        return bars((f"Action {action}" for action in likely["action"]), likely["probability"], "Probability")
    figure, (axes,) = panels(1, 2.8)
    shade(axes, dose_grid(actions, "probability"))
    axes.set(xlabel="Vasopressor, mcg/kg/min of norepinephrine", ylabel="Fluid", title="Probability, %")
    return figure


def relevance_over_time(relevance: pd.DataFrame) -> Figure:
    attended = relevance[relevance["method"] == "attention"]
    kind = attended["input"].str.replace(r"^goal_.*", "organ goals", regex=True).str.capitalize()
    shares = attended.assign(kind=kind).pivot_table(index="kind", columns="step", values="relevance", aggfunc="sum")
    figure, (axes,) = panels(1, 0.9 + 0.4 * len(shares))
    shade(axes, shares)
    axes.set(xlabel="Step", title="Relevance, %")
    return figure


def wishes_in(relevance: pd.DataFrame) -> pd.DataFrame:
    return relevance[~relevance["input"].isin(["state", "dose"])]


def relevance_of_wishes(wishes: pd.DataFrame) -> Figure:
    shares = wishes.groupby("input")["relevance"].sum().sort_values(ascending=False)
    return bars((name.removeprefix("goal_").capitalize() for name in shares.index), shares, "Relevance")


def variables_that_mattered(variables: pd.DataFrame) -> Figure:
    top = variables.head(_MOST_VARIABLES)
    colours = [DARK if effect >= 0 else WARM for effect in top["effect"]]
    return bars(top["label"] + ": " + top["reading"], top["shift"], "Probability that moves to other actions", colours)
