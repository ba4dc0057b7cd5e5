"""The reports on models of encounters. They hold aggregates only."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.encounters.scoring.comparison import COVERED, EVERYONE
from wardround.encounters.scoring.evaluate import PREVALENCE, Scores
from wardround.encounters.scoring.metrics import DRAWS
from wardround.files.outputs import write_csv
from wardround.learning.split import FEWEST_TO_REPORT
from wardround.report.drawing import Gallery
from wardround.report.encounters import figures
from wardround.report.encounters.cases import Attention
from wardround.report.pages import write_page

_METRICS = {"aucpr": "AUCPR", "auroc": "AUROC", "accuracy": "Accuracy", "top5": "In the top 5", "brier": "Brier score"}
_MOST_AUDITED = 12


def _headline_metric(question: str) -> str:
    return "auroc" if question.startswith("mortality") else "accuracy" if question.startswith("diagnosis") else "aucpr"


def write_evaluation(scores: Scores, folder: Path) -> None:
    plots = Gallery(folder / "figures")
    write_page(
        "encounters/evaluation.html",
        folder / "report.html",
        messages=scores.warnings,
        **_present(scores, folder, plots),
    )


def write_report(
    folder: Path,
    scores: Scores,
    tables: Mapping[str, pd.DataFrame],
    attention: Sequence[Attention],
    about: Mapping[str, Any],
) -> None:
    plots = Gallery(folder / "figures")
    shared = _present(scores, folder, plots)
    attention = [each for each in attention if each.encounters >= FEWEST_TO_REPORT]
    for place, each in enumerate(attention):
        plots.add(f"attention-{place}", figures.attention_by_kind, each.by_kind)
    write_csv(tables["statistics"], folder / "statistics.csv")
    numbers = (
        tables["statistics"].set_index("statistic")["value"].map(lambda value: f"{value:,.2f}".removesuffix(".00"))
    )
    audits = tables["audit"].groupby("question", sort=False) if len(tables["audit"]) else ()
    write_page(
        "encounters/study.html",
        folder / "report.html",
        **shared,
        about=about,
        attention=attention,
        statistics=numbers.rename(str.capitalize).rename_axis("").to_frame(""),
        rows=tables.get("rows"),
        audits={question: _audit(rows) for question, rows in audits},
    )


def _present(scores: Scores, folder: Path, plots: Gallery) -> dict[str, Any]:
    for name in ("scores", "calibration", "vocabulary"):
        if len(table := getattr(scores, name)):
            write_csv(table, folder / f"{name}.csv")
    questions = []
    for place, (title, rows) in enumerate(scores.scores.groupby("question", sort=False)):
        if len(scores.calibration):
            curves = scores.calibration[(scores.calibration["question"] == title)]
            plots.add(f"calibration-{place}", figures.calibration, curves[curves["model"] != PREVALENCE])
        questions.append(_question(str(title), rows))
    known = scores.vocabulary.assign(row=scores.vocabulary["model"] + "\n" + scores.vocabulary["question"])
    known["cell"] = [
        f"{share:.0%}\n{some:,} of {every:,} codes" for every, some, share in known.iloc[:, 3:6].itertuples(False)
    ]
    vocabulary = known.pivot_table("cell", "row", "kind", aggfunc="first", fill_value="", sort=False)
    return {
        "plots": plots,
        "description": scores.description,
        "questions": questions,
        "vocabulary": vocabulary.rename(columns=str.capitalize).rename_axis("Model"),
        "draws": DRAWS,
        "fewest_to_report": FEWEST_TO_REPORT,
    }


def _question(title: str, rows: pd.DataFrame) -> dict[str, Any]:
    metric, groups = _headline_metric(title), dict(list(rows.groupby("group", sort=False)))
    everyone, first = groups.pop(EVERYONE), rows["model"].iloc[0]
    table = _metrics(everyone, metric)
    if (validation := groups.pop("validation", None)) is not None:
        values = validation[validation["metric"] == metric].set_index("model")["value"]
        table[f"Validation\n{_METRICS[metric]}"] = values.map("{:.3f}".format).replace("nan", "")
    covered = groups.pop(COVERED, None)
    by_group = {
        f"{str(name).capitalize()}\n{each['encounters'].iloc[0]:,} encounters": _metrics(each, metric)[_METRICS[metric]]
        for name, each in groups.items()
    }
    main = everyone[everyone["metric"] == metric].set_index("model")
    rivals = main.iloc[1:]
    if covered is not None:
        rivals = pd.concat([rivals, covered[covered["metric"] == metric].set_index("model").iloc[-1:]])
    return {
        "title": title,
        "first": first,
        "metric": _METRICS[metric],
        "value": _cell(*main.iloc[0][["value", "low", "high"]]),
        "ahead_of": list(rivals.index[rivals["lead_low"] > 0]),
        "behind": list(rivals.index[rivals["lead_high"] < 0]),
        "level_with": list(rivals.index[~((rivals["lead_low"] > 0) | (rivals["lead_high"] < 0))]),
        "size": everyone.iloc[0],
        "table": table,
        "covered": None if covered is None else (covered["encounters"].iloc[0], _metrics(covered, metric)),
        "subgroups": pd.DataFrame(by_group).drop(index=PREVALENCE, errors="ignore").rename_axis("Model"),
    }


def _metrics(rows: pd.DataFrame, headline: str) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for row in rows.to_dict("records"):
        cells.setdefault(_METRICS[row["metric"]], {})[row["model"]] = _cell(row["value"], row["low"], row["high"])
    differences = rows[rows["metric"] == headline].set_index("model")[["lead", "lead_low", "lead_high"]]
    column = {name: _cell(lead, low, high, "+") for name, lead, low, high in differences.iloc[1:].itertuples()}
    cells[f"Paired difference\n{differences.index[0]} less this, in {_METRICS[headline]}"] = column
    return pd.DataFrame(cells).fillna("").rename_axis("Model")


def _cell(value: float, low: float, high: float, sign: str = "") -> str:
    return "no estimate" if pd.isna(value) else f"{value:{sign}.3f}\n{low:{sign}.3f} to {high:{sign}.3f}"


def _audit(codes: pd.DataFrame) -> dict[str, Any]:
    """The findings, then the likeliest others. A code of few people is only named, and only as a finding."""
    is_found, is_common = codes["finding"] != "", codes["people"] >= FEWEST_TO_REPORT
    shown = codes.assign(is_common=is_common)[is_found | is_common].head(max(_MOST_AUDITED, min(is_found.sum(), 40)))
    return {"found": is_found.sum(), "checked": len(codes), "rows": shown.to_dict("records")}
