"""The rows of an encounter table, encounter by encounter. Many rows are kept in a file, which every process maps."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from wardround.arrays import Flags, Indices
from wardround.files.outputs import blaming_the_disk
from wardround.learning.batching import Windows

_ROW = np.dtype([("code", np.int32), ("row", np.int32), ("value", np.float64), ("hours", np.float64)])
_ROWS_IN_MEMORY = 500_000
_Stored = npt.NDArray[np.void] | Path


class RowStore:
    def __init__(self, scratch: Path | None) -> None:
        """Files go under `scratch`, or else the system's temporary folder, and last as long as this object."""
        self._scratch = scratch or Path(tempfile.gettempdir())
        self._folder: Path | None = None
        self._pieces: list[tuple[_Stored, int]] = []
        self._rows: _Stored = np.zeros(0, _ROW)
        self._record_sizes: list[Indices] = []
        self.checksum = self.untimed = 0
        self.has_times = False

    def add(self, rows: pd.DataFrame, records: int) -> None:
        """A piece's record, code, value and hours. It numbers its own records, of which it has so many, and codes."""
        piece = np.empty(len(rows), [*_ROW.descr, ("record", np.int32)])
        for name, column in (*rows.items(), ("row", rows.index)):
            piece[str(name)] = column
        self._record_sizes.append(np.bincount(piece["record"], minlength=records))
        if sum(size for _, size in self._pieces) + len(piece) <= _ROWS_IN_MEMORY:
            self._pieces.append((piece, len(piece)))
            return
        with blaming_the_disk(self._scratch):
            np.save(path := self._file(f"piece-{len(self._pieces)}"), piece)
        self._pieces.append((path, len(piece)))

    def sort(self, encounter_of: list[Indices], code_of: list[Indices], needs_hours: Flags) -> None:
        """Each list has, for each piece, the table's numbers for its own. `needs_hours` is by code."""
        sizes = np.bincount(np.concatenate(encounter_of), np.concatenate(self._record_sizes)).astype(np.intp)
        self.spans, total = Windows.end_to_end(sizes), int(sizes.sum())
        if total <= _ROWS_IN_MEMORY:
            self._rows = np.empty(total, _ROW)
        else:
            with blaming_the_disk(self._scratch):
                # Written out, since a map of a full disk kills the process.
                np.save(path := self._file("rows"), np.broadcast_to(np.zeros((), _ROW), total))
            self._rows = path
        free = self.spans.first.copy()
        for (stored, _), encounters, codes in zip(self._pieces, encounter_of, code_of, strict=True):
            piece = np.load(stored) if isinstance(stored, Path) else stored
            piece["record"], piece["code"] = encounters[piece["record"]], codes[piece["code"]]
            piece = piece.take(np.argsort(piece["record"], kind="stable"))
            owners, counts = np.unique(piece["record"], return_counts=True)
            self._open("r+")[Windows(free[owners], counts).rows] = piece[list(_ROW.fields or ())]
            free[owners] += counts
            said = pd.DataFrame({name: piece[name] for name in ("record", "code", "value", "hours")})
            self.checksum += int(pd.util.hash_pandas_object(said, index=False).to_numpy().sum())
            self.has_times |= bool(said["hours"].notna().any())
            self.untimed += int((said["hours"].isna() & needs_hours[piece["code"]]).sum())
            if isinstance(stored, Path):
                stored.unlink()
        self.checksum %= 2**64
        self._pieces, self._record_sizes = [], []

    def read(self, places: Indices) -> pd.DataFrame:
        """encounter, as a place among those asked for; code, value, hours. Indexed as the source numbers its rows."""
        spans = self.spans[places]
        rows = np.asarray(self._open("r")).take(spans.rows)
        columns = {name: rows[name] for name in ("code", "value", "hours")}
        return pd.DataFrame({"encounter": np.repeat(np.arange(len(places)), spans.length), **columns}, rows["row"])

    def _open(self, mode: Literal["r", "r+"]) -> npt.NDArray[np.void]:
        # Mapped afresh each time, so that the pages that were read do not count against the process.
        rows: npt.NDArray[np.void] = np.load(self._rows, mode) if isinstance(self._rows, Path) else self._rows
        return rows

    def _file(self, name: str) -> Path:
        if self._folder is None:
            self._scratch.mkdir(exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(prefix="wardround-", dir=self._scratch)).absolute()
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder / f"{name}.npy"
