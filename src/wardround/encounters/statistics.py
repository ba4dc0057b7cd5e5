"""The paper's Table 1."""

import pandas as pd

from wardround.encounters.table import KINDS


def statistics(encounters: pd.DataFrame, kinds: pd.DataFrame) -> pd.DataFrame:
    """`kinds` has each kind's distinct `codes`, and how often one is `held` by an encounter."""
    counts = kinds.set_index("kind").reindex([kind for kind in KINDS if kind != "demographic"], fill_value=0)
    figures = {
        "people": encounters["patient_id"].nunique(),
        "encounters": len(encounters),
        "distinct codes": counts["codes"].sum(),
        **{f"distinct {kind} codes": count for kind, count in counts["codes"].items()},
        **{f"{kind} codes per encounter": round(held / len(encounters), 2) for kind, held in counts["held"].items()},
    }
    return pd.DataFrame(list(figures.items()), columns=["statistic", "value"])
