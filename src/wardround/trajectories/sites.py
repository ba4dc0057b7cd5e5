"""The hospitals in a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from wardround.arrays import Flags

FEWEST_AT_A_SITE = 50


def large_sites(stays: pd.DataFrame) -> Iterator[tuple[str, Flags]]:
    """If there are several: each that has enough people for a result of its own, with its stays."""
    if "site" in stays and not pd.api.types.is_numeric_dtype(stays["site"]):
        people = stays.groupby("site")["patient_id"].nunique().drop("", errors="ignore")
        for site in people.index[people >= FEWEST_AT_A_SITE] if len(people) > 1 else ():
            yield str(site), np.asarray(stays["site"] == site)
