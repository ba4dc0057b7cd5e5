"""Values and drips over time, queried for many windows at once. Every window is [start, end)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from wardround.arrays import Flags, Floats, Indices


def reduce_ranges(operation: np.ufunc, values: Floats, first: Indices, stop: Indices) -> Floats:
    """`operation` over each values[first:stop], or NaN where that is empty."""
    if not len(first):
        return np.empty(0)
    # reduceat also reduces the gap between one range and the next, which is short only if they are in order.
    order = slice(None) if (first[1:] >= first[:-1]).all() else np.argsort(first, kind="stable")
    reduced = np.empty(len(first))
    reduced[order] = operation.reduceat(np.append(values, 0), np.column_stack([first, stop])[order].ravel())[::2]
    return np.where(first < stop, reduced, np.nan)


def overlap(begins: Floats, stops: Floats, start: Floats, end: Floats) -> Flags:
    """Whether any of the spans reaches into each window. One of no length is a moment."""
    begun = np.searchsorted(np.sort(begins), end)
    over = np.searchsorted(np.sort(np.maximum(stops, begins + 1)), start, "right")
    return begun > over


@dataclass(frozen=True)
class Series:
    """Values at moments, in order of time."""

    times: Floats
    values: Floats

    @classmethod
    def of(cls, times: npt.ArrayLike, values: npt.ArrayLike) -> Self:
        times, values = np.asarray(times, dtype=float), np.asarray(values, dtype=float)
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[order]
        # Ties go by value, so that the order of the raw rows changes no sum.
        repeats = np.diff(times, prepend=np.nan, append=np.nan) == 0
        tied = np.flatnonzero(repeats[:-1] | repeats[1:])
        values[tied] = values[tied][np.lexsort((values[tied], times[tied]))]
        return cls(times, values)

    def over(self, operation: np.ufunc, start: Floats, end: Floats) -> Floats:
        """The sum, minimum or maximum in each window; NaN where it has no value."""
        return reduce_ranges(operation, self.values, *self._ranges(start, end))

    def count(self, start: Floats, end: Floats) -> Indices:
        first, stop = self._ranges(start, end)
        return stop - first

    def mean(self, start: Floats, end: Floats) -> Floats:
        return self.over(np.add, start, end) / self.count(start, end)

    def last(self, start: Floats, end: Floats) -> Floats:
        first, stop = self._ranges(start, end)
        return np.where(first < stop, np.append(self.values, np.nan)[stop - 1], np.nan)

    def first_time(self, start: Floats, end: Floats) -> Floats:
        first, stop = self._ranges(start, end)
        return np.where(first < stop, np.append(self.times, np.nan)[first], np.nan)

    def per_moment(self, operation: np.ufunc) -> Self:
        """One value for each moment."""
        first = self._first_of_each_moment()
        return type(self)(self.times[first], operation.reduceat(self.values, first))

    def mean_per_moment(self) -> Self:
        first = self._first_of_each_moment()
        counts = np.diff(first, append=len(self.times))
        return type(self)(self.times[first], np.add.reduceat(self.values, first) / counts)

    def _first_of_each_moment(self) -> Indices:
        return np.flatnonzero(np.diff(self.times, prepend=np.nan) != 0)

    def _ranges(self, start: Floats, end: Floats) -> tuple[Indices, Indices]:
        return np.searchsorted(self.times, start), np.searchsorted(self.times, end)


class Drips:
    """The summed rate of overlapping infusions.

    Rates are summed as integers, so a stopped drip leaves exactly zero and no stay's rounding reaches another.
    """

    _SCALE = 1e10

    def __init__(self, start: Floats, stop: Floats, rate: Floats) -> None:
        whole = np.rint(rate * self._SCALE).astype(np.int64)
        self._times, place = np.unique(np.concatenate([[-(2.0**52)], start, stop]), return_inverse=True)
        changes = np.zeros(len(self._times), np.int64)
        np.add.at(changes, place[1:], np.concatenate([whole, -whole]))
        self._rates = changes.cumsum()
        # This running total may wrap around; differences between its entries are still exact.
        seconds = np.diff(self._times).astype(np.int64)
        self._given = np.concatenate([[0], (self._rates[:-1] * seconds).cumsum()])

    def just_before(self, moment: Floats) -> Floats:
        rate: Floats = self._rates[np.searchsorted(self._times, moment) - 1] / self._SCALE
        return rate

    def peak(self, start: Floats, end: Floats) -> Floats:
        first, stop = np.searchsorted(self._times, start, "right") - 1, np.searchsorted(self._times, end)
        return reduce_ranges(np.maximum, self._rates / self._SCALE, first, stop)

    def given(self, start: Floats, end: Floats) -> Floats:
        """Rate times seconds."""
        return (self._given_by(end) - self._given_by(start)) / self._SCALE

    def _given_by(self, moment: Floats) -> npt.NDArray[np.int64]:
        last = np.searchsorted(self._times, moment, "right") - 1
        seconds = (moment - self._times[last]).astype(np.int64)
        given: npt.NDArray[np.int64] = self._given[last] + self._rates[last] * seconds
        return given
