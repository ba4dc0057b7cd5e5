"""An uploaded stay travels to the browser and back with each question, since the server keeps none."""

from collections.abc import Mapping
from contextvars import Context
from dataclasses import replace

import pandas as pd

from wardround.console.sepsis.store import SepsisStore
from wardround.console.shapes import numbers
from wardround.files.errors import gathered_warnings
from wardround.files.reading import read_table
from wardround.files.tables import Table
from wardround.trajectories.categories import indicators
from wardround.trajectories.reading import FORM
from wardround.trajectories.screening import warn_of_withheld
from wardround.trajectories.table import Trajectories
from wardround.trajectories.units import OUR_UNITS

Cells = list[float | str | None]
_WITHHELD = "withheld"


def as_columns(stays: Trajectories) -> dict[str, dict[str, Cells]]:
    """By stay. Each row keeps the reason for which it is withheld, which the other stays may have shown."""
    stays.require_an_answer()
    warn_of_withheld(stays)
    rows = stays.rows.drop(columns=indicators(stays.categories)).assign(**{_WITHHELD: stays.reasons})
    texts = (*stays.categories, _WITHHELD)
    return {
        str(stay): {str(name): [*(cells if name in texts else numbers(cells))] for name, cells in own.items()}
        for stay, own in rows.set_index("stay_id").groupby(level=0)
    }


def from_columns(store: SepsisStore, columns: Mapping[str, Cells]) -> Trajectories:
    table = read_table(pd.DataFrame(columns).assign(stay_id="new"), FORM)
    if _WITHHELD not in columns:
        return store.read(replace(table, name="This patient"))
    # It has been through an upload, so it is in our units, and its warnings have been given.
    units = {name: unit for name, unit in OUR_UNITS.items() if name not in store.inputs.own_scale}
    stay = Context().run(_quietly_read, store, replace(table, name="This patient", units=units))
    reasons = {place: str(reason) for place, reason in enumerate(columns[_WITHHELD]) if reason}
    return replace(stay, withheld={**stay.withheld, **reasons})


def _quietly_read(store: SepsisStore, table: Table) -> Trajectories:
    with gathered_warnings():
        return store.read(table)
