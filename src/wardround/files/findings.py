"""What is wrong or suspicious in a table."""

from collections.abc import Iterable
from typing import NamedTuple

from wardround.files.errors import WardroundError, listed, warn


class Finding(NamedTuple):
    column: str
    rows: Iterable[int]
    """As the user's file numbers them. Empty where the finding is about them all."""
    problem: str
    stops: bool = False

    def words(self, table: str) -> str:
        rows = listed(sorted(self.rows), most=5)
        return f"{table}, column '{self.column}', {f'row {rows}' if rows else 'all rows'}: {self.problem}"


def act_on(table: str, findings: Iterable[Finding]) -> None:
    """A suspicion warns, and an impossibility stops."""
    for finding in sorted(findings, key=lambda each: each.stops):
        if finding.stops:
            raise WardroundError(finding.words(table))
        warn(finding.words(table))
