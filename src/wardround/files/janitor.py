"""A small process that outlives ours by a moment, to remove what we had no chance to, however we were killed.

Run as a script, this file is that process, so it imports only the standard library.
"""

import atexit
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path


@contextmanager
def removed_afterwards(path: Path) -> Iterator[Path]:
    """The path must have a name that is never used again. What was renamed in time is kept."""
    if _janitor().poll() is not None:
        _janitor.cache_clear()
    pipe = _janitor().stdin
    assert pipe
    absolute = path.absolute()
    pipe.write(os.fsencode(absolute) + b"\0")
    try:
        yield path
    finally:
        _remove(absolute)


@cache
def _janitor() -> subprocess.Popen[bytes]:
    # In a session of its own, which a signal to our whole group does not reach.
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        cwd=os.sep,
        start_new_session=True,
    )
    atexit.register(_dismiss, process)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=partial(_dismiss, process))
    return process


def _dismiss(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
    process.wait()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)


if __name__ == "__main__":
    # A scheduler signals every process of a job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # The system closes the pipe when its writer ends, and only then does this read return.
    for name in reversed(sys.stdin.buffer.read().split(b"\0")[:-1]):
        _remove(Path(os.fsdecode(name)))
