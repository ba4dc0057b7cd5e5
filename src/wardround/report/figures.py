"""Plotly figures of an explanation's tables. One hue, light to dark, so they read without colour vision."""

import math
from collections.abc import Iterable
from html import escape

import pandas as pd
import plotly.graph_objects as go

_DARK, _WARM = "#1f4e79", "#d98c2b"
_SHADES = [[0, "#f4f8fb"], [1, _DARK]]
_MOST_VARIABLES = 12


def _labels(names: Iterable[object]) -> list[str]:
    """Plotly reads tags in labels, and these may come from a user's table."""
    return [escape(str(name), quote=False) for name in names]


def _styled(trace: go.Bar | go.Heatmap, height: int, x_title: str, y_title: str = "") -> go.Figure:
    return go.Figure(trace).update_layout(
        template="plotly_white",
        height=height,
        margin={"l": 10, "r": 20, "t": 10, "b": 10},
        font={"family": "system-ui, sans-serif", "size": 13},
        xaxis={"title": x_title, "automargin": True, "fixedrange": True},
        yaxis={"title": y_title, "automargin": True, "fixedrange": True},
    )


def _heatmap(shares: pd.DataFrame, height: int, x_title: str, y_title: str = "") -> go.Figure:
    trace = go.Heatmap(
        z=shares.to_numpy().tolist(),
        x=_labels(shares.columns),
        y=_labels(shares.index),
        text=shares.map(lambda share: "" if math.isnan(share) else f"{share:.0%}").to_numpy().tolist(),
        texttemplate="%{text}",
        hovertemplate="%{y}, %{x}: %{z:.1%}<extra></extra>",
        hoverongaps=False,
        colorscale=_SHADES,
        zmin=0,
        showscale=False,
        xgap=2,
        ygap=2,
    )
    figure = _styled(trace, height, x_title, y_title)
    return figure.update_xaxes(type="category", showgrid=False).update_yaxes(type="category", showgrid=False)


def _bars(labels: Iterable[object], shares: "pd.Series[float]", x_title: str, colours: str | list[str]) -> go.Figure:
    trace = go.Bar(
        x=shares.tolist(),
        y=_labels(labels),
        orientation="h",
        marker_color=colours,
        texttemplate="%{x:.1%}",
        textposition="auto",
        hoverinfo="skip",
    )
    figure = _styled(trace, 70 + 28 * len(shares), x_title)
    return figure.update_xaxes(tickformat=".0%").update_yaxes(type="category", autorange="reversed")


def action_chances(actions: pd.DataFrame) -> go.Figure:
    if "fluid" not in actions:
        likely = actions.nlargest(10, "probability")
        return _bars((f"Action {action}" for action in likely["action"]), likely["probability"], "Probability", _DARK)
    grid = actions.pivot_table(index="fluid", columns="vasopressor", values="probability", sort=False)
    grid = grid.rename(columns=lambda words: words.replace(" mcg/kg/min", ""))
    return _heatmap(grid, 320, "Vasopressor, mcg/kg/min of norepinephrine", "Fluid")


def relevance_over_time(relevance: pd.DataFrame) -> go.Figure:
    attended = relevance[relevance["method"] == "attention"]
    kind = attended["input"].str.replace(r"^goal_.*", "organ goals", regex=True).str.capitalize()
    shares = attended.assign(kind=kind).pivot_table(index="kind", columns="step", values="relevance", aggfunc="sum")
    return _heatmap(shares, 80 + 45 * len(shares), "Step")


def relevance_of_wishes(relevance: pd.DataFrame) -> go.Figure:
    wishes = relevance[~relevance["input"].isin(["state", "dose"])]
    shares = wishes.groupby("input")["relevance"].sum().sort_values(ascending=False)
    names = [name.removeprefix("goal_").capitalize() for name in shares.index]
    return _bars(names, shares, "Relevance", _DARK)


def variables_that_mattered(variables: pd.DataFrame) -> go.Figure:
    top = variables.head(_MOST_VARIABLES)
    labels = top["label"] + ": " + top["reading"]
    colours = [_DARK if effect >= 0 else _WARM for effect in top["effect"]]
    return _bars(labels, top["shift"], "Probability that moves to other actions", colours)
