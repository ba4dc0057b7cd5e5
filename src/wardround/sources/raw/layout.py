"""Finding a database's tables in its folder, and checking their headers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from wardround.files.errors import WardroundError, listed
from wardround.files.folders import stored_kind
from wardround.sources.raw.scanning import SUFFIXES, RawFile, header

SYNTHETIC = "synthetic hospital"
ID, NUMBER, TEXT, TIME = pa.int64(), pa.float64(), pa.string(), pa.timestamp("us")


@dataclass(frozen=True)
class RawTable:
    columns: Mapping[str, pa.DataType]
    item_lists: tuple[str, ...] = ()
    """Only rows with an item id on these lists are read."""
    optional: tuple[str, ...] = ()
    """Columns that a file may lack. They are then empty."""
    more_items: tuple[int, ...] = ()


def raw_table(*item_lists: str, optional: tuple[str, ...] = (), **columns: pa.DataType) -> RawTable:
    return RawTable({**columns, "itemid": ID} if item_lists else columns, item_lists, optional)


@dataclass(frozen=True)
class Database:
    name: str
    lacks: frozenset[str] = frozenset()
    """Each table, column or `table.column` that only its sister database has."""
    own_names: Mapping[str, str] = field(default_factory=dict)
    """Its names for a table, a column or a `table.column`, where they differ."""
    orders_are_dates: bool = False
    key: str = "subject_id"
    """The column by which its rows are divided into groups."""
    listing: str = "patients"
    """The table that has every key."""

    def has(self, table: str, column: str) -> bool:
        return not {column, f"{table}.{column}"} & self.lacks

    def column(self, table: str, column: str) -> str:
        return self.own_names.get(f"{table}.{column}") or self.own_names.get(column, column)


@dataclass(frozen=True)
class Source:
    database: Database
    tables: Mapping[str, RawTable]
    files: tuple[tuple[str, RawFile], ...]
    """Each file, after the table that it fills."""
    is_synthetic: bool = False
    dictionaries: tuple[RawFile, ...] = ()
    """Of item ids, where the folder has them."""

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in (*(file for _, file in self.files), *self.dictionaries)]

    @property
    def title(self) -> str:
        return "Synthetic hospital" if self.is_synthetic else self.database.name


class Download:
    """A folder as the user has it. `expected` names the databases that would do."""

    def __init__(self, folder: Path, expected: str) -> None:
        if not folder.is_dir():
            raise WardroundError(f"{folder} is not a folder. Give the {expected} folder as downloaded.")
        self._folder, self._expected = folder, expected
        self._paths = sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth) if path.is_file())

    def copies(self, table: str) -> list[Path]:
        return [path for suffix in SUFFIXES for path in self._paths if path.name.lower() == table + suffix]

    def find(self, table: str, database: str | None = None) -> Path:
        if not (found := self.copies(table)):
            raise WardroundError(
                f"{self._folder} has no table '{table}' ({listed(SUFFIXES)}). "
                f"Give a complete {database or self._expected} folder."
            )
        if len({path.parent for path in found}) > 1:
            raise WardroundError(f"{self._folder} has '{table}' more than once: {listed(found)}. Give one database.")
        return found[0]

    def source(self, database: Database, tables: Mapping[str, RawTable]) -> Source:
        """Find every table and check its header, which takes no time however large the files are."""
        files = []
        for name, table in tables.items():
            if name not in database.lacks:
                path = self.find(database.own_names.get(name, name), database.name)
                wanted = {ours: database.column(name, ours) for ours in table.columns if database.has(name, ours)}
                files.append((name, raw_file(path, wanted, database, table.optional)))
        return Source(database, tables, tuple(files), stored_kind(files[0][1].path.parent.parent) == SYNTHETIC)


def raw_file(path: Path, wanted: Mapping[str, str], database: Database, optional: Collection[str] = ()) -> RawFile:
    """`wanted` has our name for each column, and theirs."""
    spelled = header(path)
    wanted = {ours: theirs for ours, theirs in wanted.items() if theirs in spelled or ours not in optional}
    if missing := [theirs for theirs in wanted.values() if theirs not in spelled]:
        raise WardroundError(
            f"{path} lacks the column {listed(missing)}, which {database.name} has. Use the file as it was downloaded."
        )
    return RawFile(path, {ours: spelled[theirs] for ours, theirs in wanted.items()})
