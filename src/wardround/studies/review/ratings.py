"""A review's answers, in SQLite, so that each is safe once it is given, however many raters are at work."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from wardround.files.errors import WardroundError

_TABLES = """
create table if not exists own (rater text, "case" integer, own_action integer, primary key (rater, "case"));
create table if not exists ratings (
    rater text, "case" integer, action integer, is_safe integer, is_preferred integer,
    rated_at text default current_timestamp, primary key (rater, "case", action)
);
"""


def rater_name(given: str) -> str:
    """Spacing and letter case do not make another rater."""
    if not (name := " ".join(given.casefold().split())):
        raise WardroundError("A rater needs a name.")
    return name


class Ratings:
    def __init__(self, path: Path) -> None:
        self.path = path

    def progress(self, rater: str) -> tuple[dict[int, int], set[int]]:
        """Their own dose by case, and the cases that they have finished."""
        with self._open() as database:
            own = database.execute('select "case", own_action from own where rater = ?', [rater]).fetchall()
            rated = database.execute('select "case" from ratings where rater = ?', [rater]).fetchall()
        return dict(own), {case for (case,) in rated}

    def keep_own_dose(self, rater: str, case: int, action: int) -> None:
        """The first stands, since a later one would know the others."""
        with self._open() as database:
            database.execute("insert or ignore into own values (?, ?, ?)", [rater, case, action])

    def keep(self, rater: str, case: int, answers: Mapping[int, tuple[bool, bool]]) -> None:
        """By action: whether it is safe, and whether it is preferred."""
        with self._open() as database:
            database.executemany(
                'insert or replace into ratings (rater, "case", action, is_safe, is_preferred) values (?, ?, ?, ?, ?)',
                [(rater, case, action, *each) for action, each in answers.items()],
            )

    def table(self) -> pd.DataFrame:
        with self._open() as database:
            rows = pd.read_sql('select * from ratings join own using (rater, "case")', database)
        return rows.astype(dict.fromkeys(("case", "action", "is_safe", "is_preferred", "own_action"), int))

    def has_answers(self) -> bool:
        with self._open() as database:
            return bool(database.execute("select 1 from own limit 1").fetchall())

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.executescript(_TABLES)
                yield database
        except sqlite3.Error as error:
            raise WardroundError(
                f"The ratings cannot be read or saved ({error}). Check the folder's permissions."
            ) from None
