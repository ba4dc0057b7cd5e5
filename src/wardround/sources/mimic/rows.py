"""Some people's MIMIC tables as long tables."""

import numpy as np
import pandas as pd

from wardround.sources.concepts import ANTIBIOTIC, CULTURE
from wardround.sources.mimic.layout import BEDSIDE_TABLES
from wardround.sources.raw.layout import Source
from wardround.sources.raw.scratch import Connection, run_script
from wardround.sources.records import Wanted
from wardround.sources.rows import STARTS, STOPS, LongTable, Rows

_FAULTS = {"is_error": "marked as an error", "is_venous": "not known to be arterial"}


def mimic_rows(group: Connection, source: Source, labels: pd.DataFrame, wanted: Wanted) -> Rows:
    """`labels` are by item id. An item with a `problem` has that in place of a unit, and so cannot be read."""
    for table in BEDSIDE_TABLES:
        time = "greatest(charttime, storetime)" if "storetime" in source.tables[table].columns else "charttime"
        group.execute(f"create view timed_{table} as select *, {time} as known from {table}")
    asked = {"orders": wanted.drugs, "diagnoses": wanted.diagnoses}
    for script in ("chart", "stays", "labs", "inputs", "infection", *(name for name in asked if asked[name])):
        run_script(group, f"mimic/sql/{script}")

    chart, statuses = chart_rows(group, labels)
    drips = _frame(group, "carevue_drip_rows")
    infusions = [
        _of_items("inputevents", _frame(group, "metavision_rows"), labels, states_unit=True),
        _of_items("inputevents_cv", _frame(group, "carevue_fluid_rows"), labels, states_unit=True),
        _of_items(
            "inputevents_cv", drips.assign(action=np.where(drips["stops"], STOPS, STARTS)), labels, states_unit=True
        ),
        *([LongTable.of("prescriptions", _frame(group, "order_rows"))] if wanted.drugs else []),
    ]
    return Rows(
        stays=_frame(group, "stays order by stay"),
        measurements=[
            chart,
            _of_items("labevents", _frame(group, "lab_rows"), labels),
            _of_items("outputevents", _frame(group, "urine_rows"), labels),
        ],
        infusions=infusions,
        events=[
            statuses,
            LongTable.of("prescriptions", _frame(group, "antibiotic_rows")).labelled(concept=ANTIBIOTIC),
            LongTable.of("microbiologyevents", _frame(group, "culture_rows")).labelled(concept=CULTURE),
        ],
        diagnoses=_frame(group, "diagnoses") if wanted.diagnoses else None,
        left_out=_frame(group, "labs_left_out union all by name from prescriptions_left_out"),
    )


def chart_rows(group: Connection, labels: pd.DataFrame) -> tuple[LongTable, LongTable]:
    """Its measurements and its events."""
    measured, statuses = (
        _of_items("chartevents", _frame(group, name), labels) for name in ("chart_rows", "status_rows")
    )
    return measured, statuses


def _frame(group: Connection, table: str) -> pd.DataFrame:
    frame: pd.DataFrame = group.sql(f"from {table}").to_arrow_table().to_pandas()
    return frame


def _of_items(source: str, rows: pd.DataFrame, items: pd.DataFrame, *, states_unit: bool = False) -> LongTable:
    table = LongTable.of(source, rows, *_FAULTS)
    labels = table.labels
    item = items.reindex(labels["itemid"]).reset_index(drop=True)
    unit = labels["unit"] if "unit" in labels else pd.Series("", labels.index)
    unit = unit if states_unit else unit.mask(unit.str.strip() == "", item["unit"])
    for flag in labels.columns.intersection(list(_FAULTS)):
        table = table.labelled(fault=np.where(labels[flag], _FAULTS[flag], ""))
    return table.labelled(
        name=item["name"],
        concept=labels.get("concept", item["concept"]),
        unit=item["problem"].fillna(unit) if "problem" in item else unit,
    )
