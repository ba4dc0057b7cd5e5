"""How many records each rule removed."""

from collections.abc import Sequence

import pandas as pd

CONTRADICTORY = "contradictory times"


def attrition(reasons: "pd.Series[str]", start: str, rules: Sequence[str]) -> pd.DataFrame:
    """rule, removed and remaining, from the reason for each record. The first row is named `start`."""
    removed = reasons.value_counts().reindex([start, *rules], fill_value=0)
    table = pd.DataFrame({"removed": removed, "remaining": len(reasons) - removed.cumsum()})
    return table.rename_axis("rule").reset_index()
