"""A raw file's checksum, which is worked out again only if the file may have changed."""

import hashlib
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from wardround.files.outputs import file_checksum, whole_file
from wardround.sources.raw.scanning import blaming_the_download

_SETTLED_SECONDS = 2


def raw_checksum(path: Path, notes: Path) -> str:
    """It is remembered in the folder `notes`, by the file's change time, which unlike its date cannot be put back."""
    with blaming_the_download(path):
        facts = path.stat()
        # Windows has no change time, and a second edit within the clock's tick would not move it.
        if os.name != "posix" or time.time() - facts.st_ctime < _SETTLED_SECONDS:
            return file_checksum(path)
        version = f"{path.resolve()} {facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
        note = notes / f"{hashlib.sha256(os.fsencode(version)).hexdigest()[:24]}.sha256"
        with suppress(OSError):
            return note.read_text(encoding="utf-8")
        checksum = _checksum(path, version)
    with whole_file(note) as unfinished:
        unfinished.write_text(checksum, encoding="utf-8")
    return checksum


@cache
def _checksum(path: Path, version: str) -> str:
    """A study and its cohort both ask."""
    return file_checksum(path)
