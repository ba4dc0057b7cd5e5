"""What `check` says of a folder of long tables, and its draft of their concepts."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.clinical.units import CONVERSIONS, dose_unit, unit_key
from wardround.files.errors import listed
from wardround.files.outputs import write_csv
from wardround.sources.long import files
from wardround.sources.long.concepts import BY_TABLE, FLUIDS, LIKE_A_VASOPRESSOR, VASOACTIVES, plain
from wardround.sources.long.reader import LongTables


def check_long_tables(folder: Path) -> list[tuple[str, str]]:
    """level and finding. The draft is concepts.csv, or concepts-draft.csv where the folder has concepts already."""
    reader = LongTables(folder)
    reader.stays()
    names = pd.concat(
        [_names(reader.paths[table], table) for table in BY_TABLE if table in reader.paths], ignore_index=True
    )
    found = reader.concepts.reindex(names["name"].map(plain))
    names.insert(1, "concept", found["concept"].fillna("").array)
    names.insert(2, "concentration", found["concentration"].array)
    names["suggestion"] = [
        "" if concept else "".join(get_close_matches(plain(name), BY_TABLE[table], 1, 0.7))
        for name, concept, table in names[["name", "concept", "table"]].to_numpy()
    ]
    findings, unmapped = [], names[names["concept"] == ""]
    if len(unmapped):
        write_csv(names, draft := folder / ("concepts-draft.csv" if "concepts" in reader.paths else "concepts.csv"))
        findings.append(
            f"These names have no concept, and would be left out: {listed(unmapped['name'].unique())}. "
            f"{draft} lists every name with its rows, unit and median. Fill in its column concept, or write ignore."
        )
    if pressors := [name for name in unmapped["name"].unique() if LIKE_A_VASOPRESSOR.search(name)]:
        findings.append(
            f"These look like vasopressors: {listed(pressors)}. Unmapped, their patients seem to have had none."
        )
    if unknown := [f"{row['name']} in '{row['unit']}'" for row in names.to_dict("records") if not _is_convertible(row)]:
        findings.append(f"These units cannot be converted, so their rows would be left out: {listed(unknown)}.")
    return [("warning", each) for each in findings]


def _names(path: Path, table: str) -> pd.DataFrame:
    """Of a file that is read in pieces, the median is that of the pieces' medians."""
    parts = [
        pd.DataFrame({"name": [], "unit": [], "size": [], "median": []}).astype({"name": str, "unit": str, "size": int})
    ]
    for piece in files.in_pieces(path, table):
        has_values = table != "events"
        values = piece.parse("value", is_measurement=True)[0] if has_values else np.nan
        rows = pd.DataFrame(
            {"name": piece.text("name"), "unit": piece.text("unit") if has_values else "", "value": values}
        )
        parts.append(rows.groupby(["name", "unit"])["value"].agg(["size", "median"]).reset_index())
    names = pd.concat(parts).groupby(["name", "unit"]).agg(rows=("size", "sum"), median=("median", "median"))
    return names.reset_index().sort_values("rows", ascending=False, kind="stable").assign(table=table)


def _is_convertible(row: dict[Any, Any]) -> bool:
    concept, unit = str(row["concept"]), str(row["unit"])
    if concept in CONVERSIONS:
        return unit_key(unit) in CONVERSIONS[concept]
    kind = (dose_unit(unit) or ("",))[0]
    if concept in VASOACTIVES:
        return kind == ("units" if concept == "vasopressin" else "mcg") or (kind == "mL" and row["concentration"] > 0)
    return concept not in FLUIDS or kind == "mL"
