"""Streaming a database's raw file as typed chunks.

DuckDB does not read it, since it ignores a gzip's checksum and guesses types. ISA-L unpacks it, twice as fast as zlib.
"""

import csv
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from wardround.files.errors import WardroundError

SUFFIXES = (".parquet", ".csv", ".csv.gz")  # fastest to read first
_BLOCK_BYTES = 2 << 20


@dataclass(frozen=True)
class RawFile:
    path: Path
    columns: Mapping[str, str]
    """Our name for each column to read, and its spelling in the file."""
    blanks: Sequence[str] = ("",)
    """How its text writes that there is no value."""


@dataclass(frozen=True)
class Chunk:
    rows: pa.Table
    skipped: int
    """Rows of other items."""
    share_read: float


def header(path: Path) -> dict[str, str]:
    """The file's column names in lower case, each with its own spelling."""
    with blaming_the_download(path):
        if path.suffix.lower() == ".parquet":
            names = pq.read_schema(path).names
        else:
            opener = igzip.open if path.suffix.lower() == ".gz" else open
            with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file), [])
    return {name.strip().lower(): name for name in names}


def scan(
    file: RawFile, types: Mapping[str, pa.DataType], ids: Sequence[int] = (), key: str = "itemid"
) -> Iterator[Chunk]:
    """Read the file to its end. Columns that it lacks are empty. Any `ids`, of the column `key`, choose the rows."""
    wanted = pa.array(ids, pa.int64())
    with blaming_the_download(file.path), closing(_batches(file)) as batches, ThreadPoolExecutor(1) as parser:
        # The next batch is parsed while this one is converted and stored.
        ahead = parser.submit(next, batches, None)
        while parsed := ahead.result():
            ahead = parser.submit(next, batches, None)
            batch, share_read = parsed
            kept = batch
            if ids:
                kept = batch.filter(pc.is_in(_typed(file, batch, key, pa.int64()), wanted))
            rows = pa.table({name: _typed(file, kept, name, kind) for name, kind in types.items()})
            yield Chunk(rows, len(batch) - len(kept), share_read)


def _batches(file: RawFile) -> Generator[tuple[pa.RecordBatch, float], None, None]:
    columns = list(file.columns.values())
    if file.path.suffix.lower() == ".parquet":
        with pq.ParquetFile(file.path) as parquet:
            done = 0
            for batch in parquet.iter_batches(1 << 18, columns=columns):
                done += len(batch)
                yield batch, done / max(parquet.metadata.num_rows, 1)
        return
    as_text = arrow_csv.ConvertOptions(
        include_columns=columns,
        column_types=dict.fromkeys(columns, pa.string()),
        null_values=list(file.blanks),
        strings_can_be_null=True,
        check_utf8=False,  # `_typed` checks the text that is kept
    )
    size = file.path.stat().st_size
    with file.path.open("rb") as raw:
        stream = igzip.open(raw) if file.path.suffix.lower() == ".gz" else raw
        reading = arrow_csv.ReadOptions(block_size=_BLOCK_BYTES)
        parsing = arrow_csv.ParseOptions(newlines_in_values=True)
        with arrow_csv.open_csv(stream, reading, parsing, as_text) as reader:
            for batch in reader:
                yield batch, raw.tell() / size


def _typed(file: RawFile, batch: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array:
    if name not in file.columns or (column := batch[file.columns[name]]).null_count == len(batch):
        return pa.nulls(len(batch), kind)
    try:
        if name == "icd_code" and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise ValueError("it is saved as numbers, so its codes have lost their leading zeros")
        if kind == pa.string():
            column.validate(full=True)
        return _whole_numbers(column) if kind == pa.int64() else column.cast(kind)
    except (ValueError, pa.ArrowException) as error:
        raise WardroundError(
            f"{file.path}, column '{file.columns[name]}': {error}. Use the file as it was downloaded."
        ) from None


def _whole_numbers(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    # An id column with gaps is often saved again as 123.0.
    numbers = column.cast(pa.float64())
    if pc.max(pc.abs(numbers)).as_py() >= 2**53:
        raise ValueError("its ids have passed through decimal numbers, and lost digits")
    return numbers.cast(pa.int64())


@contextmanager
def blaming_the_download(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeDecodeError, isal_zlib.error, csv.Error, pa.ArrowException) as error:
        raise WardroundError(f"{path} cannot be read ({error}). Download it again.") from None
