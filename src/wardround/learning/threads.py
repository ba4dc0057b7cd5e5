"""Independent pieces of one job, side by side. Each is computed as it would be alone."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

import torch

from wardround.learning.training import seeded

Item = TypeVar("Item")
Result = TypeVar("Result")
_at_once = ContextVar("at_once", default=1)
_GENERATOR = threading.Lock()


@contextmanager
def side_by_side(count: int) -> Iterator[None]:
    token = _at_once.set(count)
    try:
        yield
    finally:
        _at_once.reset(token)


def each_of(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`. Within `side_by_side`, the work may use torch's random numbers only by `initialised`."""
    if _at_once.get() == 1:
        yield from map(work, items)
        return
    context = copy_context()
    with ThreadPoolExecutor(
        _at_once.get(), initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)
    ) as pool:
        yield from pool.map(lambda item: context.copy().run(work, item), items)


def initialised(make: Callable[[], Result], seed: int) -> Result:
    with _GENERATOR, seeded(seed, torch.device("cpu")):
        return make()
