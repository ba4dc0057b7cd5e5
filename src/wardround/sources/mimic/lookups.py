"""The item lists that MIMIC's queries join."""

import pandas as pd

from wardround.files.errors import WardroundError
from wardround.sources.mimic.catalogue import items
from wardround.sources.mimic.layout import is_laboratory
from wardround.sources.raw.layout import Source
from wardround.sources.raw.scratch import Connection
from wardround.sources.records import INTUBATED, Wanted
from wardround.sources.rows import OUR_UNIT

_BY_ITEM = ("chart", "labs", "fluids", "vasoactives", "urine")


def item_lists(wanted: Wanted) -> dict[str, pd.DataFrame]:
    lists = {f"{name}_items": items(name) for name in (*_BY_ITEM, "antibiotics")}
    optional = items("optional_labs")
    lists["labs_items"] = pd.concat([lists["labs_items"], optional[optional["signal"].isin(wanted.concepts)]])
    for signal, ids in wanted.items.items():
        for item in ids:
            name = "labs_items" if is_laboratory(item) else "chart_items"
            if len(known := lists[name]["signal"][lists[name]["itemid"] == item]):
                raise WardroundError(f"Item {item} is already read as {known.iloc[0]}. Leave it out of '{signal}'.")
            lists[name] = pd.concat([lists[name], pd.DataFrame([{"itemid": item, "label": signal, "signal": signal}])])
    lists["worded_items"] = pd.concat([items("breathing"), items("code_status")])
    if wanted.drugs:
        lists["wanted_drugs"] = pd.DataFrame(wanted.drugs.items(), columns=["treatment", "name_part"])
    return lists


def item_labels(lists: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """By item id: name, concept, and the unit of a row that states none."""
    every = pd.concat(lists[f"{name}_items"].rename(columns={"signal": "concept"}) for name in _BY_ITEM)
    every = every.rename(columns={"label": "name"}).set_index("itemid")
    return every.assign(unit=every["unit"].fillna("").replace("", OUR_UNIT))


def load_lookups(connection: Connection, source: Source, lists: dict[str, pd.DataFrame]) -> None:
    for name, frame in lists.items():
        connection.from_df(frame).create(name)
    connection.execute(f"create macro intubated() as {INTUBATED}")
    connection.execute(f"create macro orders_are_dates() as {source.database.orders_are_dates}")
