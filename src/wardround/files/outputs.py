"""Result files. Each appears whole or not at all, and only its owner can read it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.files.errors import WardroundError
from wardround.files.private import scratch_file


@contextmanager
def blaming_the_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WardroundError(f"{path} cannot be written: {error.strerror or error}.") from None


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """With no cell that a spreadsheet would run as a formula."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = safe[name].map(_as_text)
    with whole_file(path) as unfinished:
        safe.to_csv(unfinished, index=False)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """As CSV or as Parquet, by the file's name."""
    if path.suffix.lower() == ".csv":
        write_csv(table, path)
        return
    with whole_file(path) as unfinished:
        table.to_parquet(unfinished, index=False)


def write_warnings(messages: Sequence[str], path: Path) -> None:
    """One on each line. With none, there is no file."""
    if not messages:
        with blaming_the_disk(path):
            return path.unlink(missing_ok=True)
    with whole_file(path) as unfinished:
        unfinished.write_text("".join(" ".join(each.splitlines()) + "\n" for each in messages), encoding="utf-8")
    return None


def read_warnings(path: Path) -> tuple[str, ...]:
    return tuple(path.read_text(encoding="utf-8", errors="replace").splitlines()) if path.is_file() else ()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` once the block ends well."""
    with blaming_the_disk(path), scratch_file(path.parent) as unfinished:
        yield unfinished
        unfinished.replace(path)


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not cell[1:].isdigit() else cell
