"""Requests take turns at the models."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wardround.files.errors import gathered_warnings

_TURN = threading.Lock()


@contextmanager
def model_lock() -> Iterator[list[str]]:
    """One request at a time uses the models. Yields a list, which has the warnings once the block ends."""
    with _TURN, gathered_warnings() as notes:
        yield notes
