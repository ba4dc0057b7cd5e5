"""An explanation as a folder: one self-contained page, and its numbers as CSV."""

from functools import partial
from pathlib import Path

from wardround.files.folders import stored_folder
from wardround.files.outputs import write_csv
from wardround.policies.explanations.explanation import Explanation
from wardround.report.drawing import Gallery
from wardround.report.explanation import figures
from wardround.report.pages import write_page


def write_explanation(explanation: Explanation, out: Path) -> None:
    with stored_folder(out, "sepsis explanation") as draft:
        plots = draw_explanation(explanation, Gallery(None))
        write_page("explanation/page.html", draft.path / "explanation.html", explanation=explanation, plots=plots)
        for name in ("actions", "goals", "relevance", "variables"):
            write_csv(getattr(explanation, name), draft.path / f"{name}.csv")


def draw_explanation(explanation: Explanation, plots: Gallery) -> Gallery:
    plots.add("actions", partial(figures.action_probabilities, explanation.action_space), explanation.actions)
    plots.add("time", figures.relevance_over_time, explanation.relevance)
    plots.add("variables", figures.variables_that_mattered, explanation.variables)
    if explanation.goals["goal"].notna().any():
        plots.add("wishes", figures.relevance_of_conditions, figures.conditions_in(explanation.relevance))
    return plots
