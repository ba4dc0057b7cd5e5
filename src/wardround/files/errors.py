"""What the user is told when something is wrong or doubtful."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Choice = TypeVar("Choice", bound=str)


class WardroundError(ValueError):
    """A mistake that the user can mend. The message names the file, the place and the remedy."""


class WardroundWarning(UserWarning):
    """The work goes on, but the result deserves less trust."""


def warn(message: str) -> None:
    warnings.warn(message, WardroundWarning, stacklevel=2)


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Instead of showing them. Once the block has ended, the list has each of ours once."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WardroundWarning)
        yield messages
    messages += dict.fromkeys(str(each.message) for each in caught if each.category is WardroundWarning)


def require_one_of(what: str, given: str, choices: Iterable[Choice]) -> Choice:
    for choice in choices:
        if choice == given:
            return choice
    raise WardroundError(f"There is no {what} '{given}'. Choose from: {listed(choices)}.")


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(str, every[:most])) + rest
