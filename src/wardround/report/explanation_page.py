"""An explanation as a folder: one self-contained page, and its numbers as CSV."""

from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from wardround.files.outputs import stored_folder, write_csv
from wardround.report import figures
from wardround.sepsis.explanations.explanation import Explanation

_TEMPLATES = Environment(loader=PackageLoader("wardround.report"), autoescape=True, trim_blocks=True)
_PLOT_CONFIG = {"displayModeBar": False, "showSendToCloud": False, "responsive": True}


def write_explanation(explanation: Explanation, out: Path) -> None:
    relevance = explanation.relevance
    drawn = {
        "actions": figures.action_chances(explanation.actions),
        "time": figures.relevance_over_time(relevance),
        "variables": figures.variables_that_mattered(explanation.variables),
    }
    if len(explanation.goals):
        drawn["wishes"] = figures.relevance_of_wishes(relevance)
    page = _TEMPLATES.get_template("explanation.html").render(
        explanation=explanation,
        plots={name: _embedded(figure, name) for name, figure in drawn.items()},
        by_attribution=(relevance["method"] == "attribution").any(),
        plotly=Markup(get_plotlyjs()),
    )
    with stored_folder(out, "sepsis explanation") as draft:
        (draft.path / "explanation.html").write_text(page, encoding="utf-8")
        for name in ("actions", "goals", "relevance", "variables"):
            write_csv(getattr(explanation, name), draft.path / f"{name}.csv")


def _embedded(figure: go.Figure, name: str) -> Markup:
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, div_id=name, config=_PLOT_CONFIG))
