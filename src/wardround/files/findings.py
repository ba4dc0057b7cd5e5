"""What is wrong or suspicious in a table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from wardround.files.errors import WardroundError, listed, warn

_faults: ContextVar[dict[str, str] | None] = ContextVar("faults", default=None)


class Finding(NamedTuple):
    column: str
    rows: Iterable[int]
    """As the user's file numbers them. Empty where the finding is about them all."""
    problem: str
    stops: bool = False
    example: float | None = None
    """One patient's value. It is told to the user, and kept in no report."""

    @property
    def private(self) -> str:
        return "" if self.example is None else f"One is {self.example:g}."

    def words(self, table: str) -> str:
        return f"{table}, column '{self.column}', {in_rows(self.rows)}: {self.problem}"


def in_rows(numbers: Iterable[int]) -> str:
    rows = listed(sorted(numbers), most=5)
    return f"row {rows}" if rows else "all rows"


def act_on(table: str, findings: Iterable[Finding]) -> None:
    """A suspicion warns, and an impossibility stops."""
    errors = []
    for finding in findings:
        if finding.stops:
            errors.append(finding)
        else:
            warn(finding.words(table), finding.private)
    if errors:
        others = [finding.column for finding in errors[1:]]
        more = f" 'wardround check' says what is wrong with these too: {listed(others)}." if others else ""
        raise WardroundError(errors[0].words(table) + more)


def fault(column: str, message: str) -> None:
    """A column keeps its table from being used."""
    if (gathered := _faults.get()) is None:
        raise WardroundError(message)
    gathered.setdefault(column, message)


@contextmanager
def gathered_faults() -> Iterator[dict[str, str]]:
    """Each column's first fault, instead of stopping at one. What is read despite a fault must not be used."""
    token = _faults.set(gathered := dict[str, str]())
    try:
        yield gathered
    finally:
        _faults.reset(token)
