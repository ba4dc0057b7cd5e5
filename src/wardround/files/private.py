"""Any file may hold patients' rows, so each is its owner's alone from its first moment, whatever the umask."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wardround.files.janitor import removed_afterwards

UNFINISHED = ".wardround-unfinished-"
FILE_MODE, FOLDER_MODE = 0o600, 0o700
_SCRATCH = f"{UNFINISHED}scratch-"


def make_folder(folder: Path) -> None:
    """With any parents that it lacks. One that is there already is the user's, and stays as it is."""
    for path in (*reversed(folder.parents), folder):
        if not path.is_dir():
            path.mkdir(FOLDER_MODE, exist_ok=True)


def make_private(path: Path) -> None:
    """It and all within it. A disk that has no permissions, such as a FAT drive, refuses."""
    for entry in (path, *path.rglob("*")):
        with suppress(OSError):
            entry.chmod(FOLDER_MODE if entry.is_dir() else FILE_MODE)


@contextmanager
def scratch_file(inside: Path) -> Iterator[Path]:
    """An empty file, which is gone once the block or the process ends, unless it was renamed."""
    make_folder(inside)
    with removed_afterwards(inside / f"{UNFINISHED}{uuid.uuid4().hex}") as file:
        file.touch(FILE_MODE, exist_ok=False)
        yield file


@contextmanager
def scratch_folder(inside: Path) -> Iterator[Path]:
    """As `scratch_file`. Any that a power cut left there is removed first: nobody holds its lock."""
    make_folder(inside)
    for lock in inside.glob(f"{_SCRATCH}*.lock"):
        with suppress(OSError), _holding(lock, wait=False):
            shutil.rmtree(lock.with_suffix(""))
    folder = inside / f"{_SCRATCH}{uuid.uuid4().hex}"
    with _holding(folder.with_suffix(".lock"), wait=True), removed_afterwards(folder):
        folder.mkdir(FOLDER_MODE)
        yield folder


@contextmanager
def _holding(lock: Path, *, wait: bool) -> Iterator[None]:
    with FileLock(lock, blocking=wait, mode=FILE_MODE), removed_afterwards(lock):
        yield
