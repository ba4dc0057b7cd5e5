"""What the raters found, and how far they agree."""

import numpy as np
import pandas as pd

from wardround.learning.resampling import wilson


def rates(ratings: pd.DataFrame) -> pd.DataFrame:
    """By source. Several ratings of one case count as one in an interval, which is Wilson's."""
    answers = {
        "preferred": ratings["is_preferred"],
        "unsafe": 1 - ratings["is_safe"],
        "same_as_own": (ratings["action"] == ratings["own_action"]).astype(float),
    }
    by_case = pd.DataFrame(answers).groupby([ratings["source"], ratings["case"]], sort=False).mean()
    by_source = by_case.groupby("source", sort=False)
    table = pd.DataFrame(
        {"cases": by_source.size(), "ratings": ratings.groupby("source").size()}, by_source.size().index
    )
    for name in answers:
        table[name] = by_source[name].mean()
        table[f"{name}_low"], table[f"{name}_high"] = wilson(by_source[name].sum(), table["cases"])
    return table.reset_index()


def agreement(ratings: pd.DataFrame) -> pd.DataFrame:
    """Over what two or more raters answered: the share of pairs that agree, and Krippendorff's alpha."""
    rows = []
    for question, column, item in (
        ("safe", "is_safe", ["case", "action"]),
        ("preferred", "is_preferred", ["case", "action"]),
        ("own dose", "own_action", ["case"]),
    ):
        counts = ratings.drop_duplicates(["rater", *item]).groupby([*item, column]).size().unstack(fill_value=0)
        if len(shared := counts[counts.sum(axis=1) > 1].to_numpy()):
            raters, totals = shared.sum(1), shared.sum(0)
            observed = ((shared * (shared - 1)).sum(1) / (raters - 1)).sum() / raters.sum()
            chance = (totals * (totals - 1)).sum() / (totals.sum() * (totals.sum() - 1))
            rows.append((question, len(shared), observed, (observed - chance) / (1 - chance) if chance < 1 else np.nan))
    return pd.DataFrame(rows, columns=["question", "items", "agreement", "alpha"])
