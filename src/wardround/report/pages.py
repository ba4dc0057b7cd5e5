"""Self-contained pages, with no scripts."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from wardround.learning.split import FEWEST_TO_REPORT, is_small
from wardround.report.labels import label

_TEMPLATES = Environment(loader=PackageLoader("wardround", "report"), autoescape=True)
_TEMPLATES.filters["label"] = label
_TEMPLATES.filters["thousands"] = "{:,.0f}".format
_TEMPLATES.filters["count"] = lambda count: f"under {FEWEST_TO_REPORT}" if is_small(count) else f"{count:,.0f}"


def write_page(template: str, path: Path, **contents: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(contents), encoding="utf-8")
