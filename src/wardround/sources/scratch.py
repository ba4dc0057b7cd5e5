"""A source's raw tables in a scratch database on disk."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow as pa

from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.sources.catalogue import items
from wardround.sources.layout import Source
from wardround.sources.scanning import scan

Connection = duckdb.DuckDBPyConnection
_MEMORY_LIMIT = "2GB"


@contextmanager
def scratch_database(scratch: Path) -> Iterator[Connection]:
    """`scratch` is a new folder for what does not fit in memory; it is removed after."""
    scratch.mkdir()
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": _MEMORY_LIMIT,
        "temp_directory": str(scratch),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(scratch / "records.duckdb", config=config) as connection:
            connection.execute("set enable_progress_bar = false")
            yield connection
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    finally:
        shutil.rmtree(scratch)


def load_raw(connection: Connection, source: Source) -> Counter[str]:
    """Read every file once. Return how many rows of each table were of items that are not used."""
    for name, table in source.tables.items():
        connection.from_arrow(pa.schema(table.columns).empty_table()).create(name)
    sizes = [file.path.stat().st_size for _, file in source.files]
    other_items, done = Counter[str](), 0
    with progress_bar(f"Reading {source.database.name}", sum(sizes)) as advance:
        for (name, file), size in zip(source.files, sizes, strict=True):
            table = source.tables[name]
            item_ids = [item for names in table.item_lists for item in items(names)["itemid"]]
            for chunk in scan(file, table.columns, item_ids):
                connection.from_arrow(chunk.rows).insert_into(name)
                other_items[name] += chunk.skipped
                advance(done + chunk.share_read * size, file.path.name)
            done += size
    return other_items


def check_keys(connection: Connection, source: Source, keys: Mapping[str, str]) -> None:
    """Each table must have rows, and each row its own key."""
    for table, key in keys.items():
        file = dict(source.files)[table]
        counts = connection.execute(f"select {key}, count(*) from {table} group by 1 order by 1").fetchall()
        if not counts:
            raise WardroundError(f"{file.path} has no rows. Download it again.")
        for value, count in counts:
            if value is None or count > 1:
                problem = "is empty in a row" if value is None else f"{value} is in {count} rows"
                raise WardroundError(f"{file.path}: {file.columns[key]} {problem}. Each row needs its own.")


def run_script(connection: Connection, name: str) -> None:
    connection.execute((files(__package__) / "sql" / f"{name}.sql").read_text("utf-8"))
