"""The item lists and clinical constants that MIMIC's queries join."""

import pandas as pd

from wardround.clinical import equivalents
from wardround.clinical.optional import CODE_STATUS, LABORATORY
from wardround.clinical.variables import MEASURED, STATE
from wardround.files.errors import WardroundError
from wardround.sources.mimic.catalogue import ITEM_LISTS, items
from wardround.sources.mimic.layout import is_laboratory
from wardround.sources.raw.layout import Source
from wardround.sources.raw.scratch import Connection
from wardround.sources.records import INTUBATED, SUPPORT, Wanted


def item_lists(wanted: Wanted) -> dict[str, pd.DataFrame]:
    lists = {f"{name}_items": items(name) for name in ITEM_LISTS}
    optional = items("optional_labs")
    lists["labs_items"] = pd.concat([lists["labs_items"], optional[optional["signal"].isin(wanted.concepts)]])
    for signal, ids in wanted.items.items():
        for item in ids:
            name, rest = ("labs_items", {"units": ""}) if is_laboratory(item) else ("chart_items", {"scale": 1.0})
            if len(known := lists[name]["signal"][lists[name]["itemid"] == item]):
                raise WardroundError(f"Item {item} is already read as {known.iloc[0]}. Leave it out of '{signal}'.")
            row = pd.DataFrame([{"itemid": item, "label": signal, "signal": signal, **rest}])
            lists[name] = pd.concat([lists[name], row])
    breathing, status = lists.pop("breathing_items"), items("code_status")
    levels = [
        breathing.assign(level=breathing["support"].map(SUPPORT)),
        status.assign(level=status["status"].map(CODE_STATUS)),
    ]
    lists["worded_items"] = pd.concat(levels)[["itemid", "text", "level"]]
    if wanted.drugs:
        lists["wanted_drugs"] = pd.DataFrame(wanted.drugs.items(), columns=["treatment", "name_part"])
    return lists


def load_lookups(connection: Connection, source: Source, lists: dict[str, pd.DataFrame]) -> None:
    lookups, limited = dict(lists), {name: STATE[name] for name in MEASURED} | LABORATORY
    lookups["limits"] = pd.DataFrame(
        [(name, each.low, each.high) for name, each in limited.items()], columns=["signal", "low", "high"]
    )
    lookups["fluid_units"] = pd.DataFrame(
        [(*key, ml * equivalents.SALINE_PER_ML[key[0]]) for key, ml in equivalents.ML_PER_UNIT.items()],
        columns=["fluid", "unit", "saline_ml"],
    )
    lookups["drugs"] = pd.DataFrame(equivalents.NOREPINEPHRINE_PER_RATE.items(), columns=["drug", "potency"])
    for name, frame in lookups.items():
        connection.from_df(frame).create(name)
    connection.execute(
        "create type signal_name as enum (select signal from chart_items union select signal from labs_items "
        "union select unnest(['pao2_fio2', 'urine', 'urine_before_icu']) order by 1)"
    )
    connection.execute(f"create macro intubated() as {INTUBATED}")
    connection.execute(f"create macro highest_norepinephrine() as {equivalents.HIGHEST_NOREPINEPHRINE}")
    connection.execute(f"create macro orders_are_dates() as {source.database.orders_are_dates}")
