"""What became of each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from wardround.arrays import Flags
from wardround.sources.concepts import IGNORED, UNMAPPED
from wardround.sources.rows import NO_STAY, LongTable

KEPT, NOT_MAPPED, REPEATED = "kept", "name not mapped", "repeats another row"
NO_TIME, NO_VALUE, UNKNOWN_UNIT = "no time", "no usable value", "unknown unit"
IMPLAUSIBLE, WRONG_UNIT = "implausible value", "not in its stated unit"
LABEL = ["source", "itemid", "name", "concept", "unit", "is_dose"]
Label = tuple[str, str, str]
"""source, name and unit"""
_LARGE_PRIME, _BUCKETS = 2**33 + 17, 1_000_003


class Tally:
    def __init__(self, in_wrong_unit: frozenset[Label] = frozenset(), children: npt.ArrayLike = ()) -> None:
        """`children` are places among the stays. What is usual is an adult's, so they show nothing of a unit."""
        self._in_wrong_unit, self._children = in_wrong_unit, children
        self._counts = [pd.DataFrame(columns=[*LABEL, "disposition", "rows"])]
        self._stays = [pd.DataFrame(columns=[*LABEL, "stays", "unusual"])]

    @property
    def dispositions(self) -> pd.DataFrame:
        """`LABEL`, disposition and rows."""
        return pd.concat(self._counts[1:] or self._counts)

    @property
    def stays(self) -> pd.DataFrame:
        """`LABEL`; the `stays` that have it; and those in which most of its values are `unusual`."""
        return pd.concat(self._stays[1:] or self._stays)

    def in_wrong_unit(self, table: LongTable) -> Flags:
        labels = table.labels[["source", "name", "unit"]].itertuples(index=False, name=None)
        flags: Flags = table.each_row(np.array([label in self._in_wrong_unit for label in labels], bool))
        return flags

    def unusable(self, table: LongTable, *alike_in: str) -> dict[str, Flags]:
        """The reasons that any table's row may have. A repeat has the same label, identity and columns `alike_in`."""
        labels = table.labels
        return {
            **{fault: table.each_row(labels["fault"] == fault) for fault in sorted(set(labels["fault"]) - {""})},
            "no ICU stay": table.rows["stay"].to_numpy() == NO_STAY,
            NOT_MAPPED: table.has_concept([UNMAPPED]),
            "ignored": table.has_concept([IGNORED]),
            REPEATED: _repeats(table, alike_in),
        }

    def count(self, table: LongTable, reasons: Mapping[str, Any]) -> Any:
        """Count each row under the first reason that it has. Gives that reason's place, or -1."""
        masks = [np.broadcast_to(np.asarray(mask, bool), len(table.rows)) for mask in reasons.values()]
        first = np.full(len(table.rows), -1, np.int8)
        for place in reversed(range(len(masks))):
            first[masks[place]] = place
        is_counted = (first >= 0) & ~table.rows["again"].to_numpy()
        if not is_counted.any():
            return first
        counts = np.bincount((table.rows["label"].to_numpy() * len(masks) + first)[is_counted])
        label, reason = np.divmod(np.flatnonzero(counts), len(masks))
        dispositions = np.array(list(reasons))[reason]
        self._counts.append(table.labels[LABEL].iloc[label].assign(disposition=dispositions, rows=counts[counts > 0]))
        return first

    def without(self, table: LongTable, reasons: Mapping[str, Any]) -> LongTable:
        """The rows that have none of the reasons. The others are counted."""
        return table.only(self.count(table, reasons) < 0)

    def count_unusual(self, table: LongTable, is_judged: Flags, is_unusual: Flags) -> None:
        """A unit is wrong, and not just a value, if that is so in many stays. Only all groups together can show it."""
        stay = table.rows["stay"].to_numpy()[is_judged]
        shape = (len(table.labels), stay.max(initial=0) + 1)
        cell = table.rows["label"].to_numpy()[is_judged] * shape[1] + stay
        rows = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        unusual = np.bincount(cell[is_unusual[is_judged]], minlength=rows.size).reshape(shape)
        is_adult = ~np.isin(np.arange(shape[1]), self._children)
        rows, unusual = rows[:, is_adult], unusual[:, is_adult]
        stays = table.labels[LABEL].assign(stays=(rows > 0).sum(1), unusual=(2 * unusual > rows).sum(1))
        self._stays.append(stays[stays["stays"] > 0])


def _repeats(table: LongTable, alike_in: tuple[str, ...]) -> Flags:
    rows = table.rows
    # Few rows share a stay, a label and a time, so only those are compared in full.
    moment = (rows["stay"].to_numpy() * len(table.labels) + rows["label"].to_numpy()) * _LARGE_PRIME
    with np.errstate(invalid="ignore"):
        moment += rows[alike_in[0]].to_numpy().astype(np.int64)
    ordered = np.sort(moment)
    is_shared = np.zeros(_BUCKETS, bool)
    is_shared[ordered[1:][ordered[1:] == ordered[:-1]] % _BUCKETS] = True
    suspects = np.flatnonzero(is_shared[moment % _BUCKETS])
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[suspects] = rows[["stay", "label", "identity", *alike_in]].iloc[suspects].duplicated()
    return is_repeat
