"""Which bag a row is about, at a site that charts starts and stops but no order ids."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wardround.sources.rows import STARTS, STOPS


@dataclass
class _Bag:
    number: int
    rate: float


def bag_numbers(changes: pd.DataFrame) -> pd.DataFrame:
    """`order`, a number for each bag, and `is_unclear`, for rows in order of stay, drug, time and action.

    A new rate is for the bag whose own is nearest. A stop that states none ends the fastest, which empties first.
    Where bags overlap and not all are stopped, some start was a new bag in place of an old, and nothing shows which.
    """
    numbers = np.zeros(len(changes), int)
    is_unclear = np.zeros(len(changes), bool)
    actions, rates = changes["action"].tolist(), changes["value"].fillna(0).tolist()
    for places in changes.groupby(["stay", "drug"]).indices.values():
        running: list[_Bag] = []
        first, has_overlap = places[0], False
        for place in map(int, places):
            action, rate = actions[place], rates[place]
            if not running:
                first, has_overlap = place, False
            if action == STARTS or not running:
                bag = _Bag(place, rate)
                running.append(bag)
            elif action == STOPS and not rate:
                bag = max(running, key=lambda other: other.rate)
            else:
                bag = min(running, key=lambda other: abs(other.rate - rate))
            bag.rate = rate
            if action == STOPS or not rate:
                running.remove(bag)
            numbers[place] = bag.number
            has_overlap = has_overlap or len(running) > 1
        is_unclear[first : places[-1] + 1] = bool(running) and has_overlap
    return pd.DataFrame({"order": numbers, "is_unclear": is_unclear}, changes.index)
