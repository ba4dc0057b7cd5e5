"""Figures of an explanation's tables."""

import pandas as pd
from matplotlib.figure import Figure

from wardround.report.drawing import DARK, WARM, bars, panels, shade
from wardround.trajectories.actions import ActionSpace
from wardround.trajectories.treatments import Treatment

_MOST_VARIABLES = 12


def dose_grid(space: ActionSpace, shares: "pd.Series[float]") -> pd.DataFrame:
    """Of two treatments: the first down, and the second across."""
    down, across = space.treatments.values()
    rows, columns = down.words(), across.words(with_unit=False)
    return pd.DataFrame(shares.to_numpy().reshape(len(rows), len(columns)), rows, columns)


def with_unit(treatment: Treatment) -> str:
    return ", ".join(filter(None, (treatment.label, treatment.unit)))


def action_probabilities(space: ActionSpace, actions: pd.DataFrame) -> Figure:
    if len(space.treatments) != 2:
        likely = actions.nlargest(10, "probability")
        words = [space.words(action).capitalize() for action in likely["action"]]
        return bars(words, likely["probability"], "Probability", longest=80)
    (figure, (axes,)), (down, across) = panels(1, 2.8), space.treatments.values()
    shade(axes, dose_grid(space, actions["probability"]))
    axes.set(xlabel=with_unit(across), ylabel=down.label, title="Probability, %")
    return figure


def relevance_over_time(relevance: pd.DataFrame) -> Figure:
    attended = relevance[relevance["method"] == "attention"]
    kind = attended["input"].str.replace(r"^goal_.*", "organ goals", regex=True).str.capitalize()
    shares = attended.assign(kind=kind).pivot_table(index="kind", columns="step", values="relevance", aggfunc="sum")
    figure, (axes,) = panels(1, 0.9 + 0.4 * len(shares))
    shade(axes, shares)
    axes.set(xlabel="Step", title="Relevance, %")
    return figure


def conditions_in(relevance: pd.DataFrame) -> pd.DataFrame:
    return relevance[~relevance["input"].isin(["state", "dose"])]


def relevance_of_conditions(conditions: pd.DataFrame) -> Figure:
    shares = conditions.groupby("input")["relevance"].sum().sort_values(ascending=False)
    return bars((name.removeprefix("goal_").capitalize() for name in shares.index), shares, "Relevance")


def variables_that_mattered(variables: pd.DataFrame) -> Figure:
    top = variables.head(_MOST_VARIABLES)
    colours = [DARK if effect >= 0 else WARM for effect in top["effect"]]
    return bars(top["label"] + ": " + top["reading"], top["shift"], "Probability that moves to other actions", colours)
