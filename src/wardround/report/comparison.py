"""Several sources' cohorts side by side."""

import numpy as np
import pandas as pd

from wardround.clinical.variables import label_of

_ALWAYS = ("died", "age", "female", "sofa", "mean_bp", "lactate", "ventilated", "fluid_ml", "vasopressor")
_MOST_OTHERS = 10


def comparison_table(comparison: pd.DataFrame) -> pd.DataFrame:
    """The usual characteristics, and the other variables that differ most."""
    gaps = comparison["standardised_difference"].abs().groupby(comparison["variable"], sort=False).max()
    shown = [
        *(name for name in _ALWAYS if name in gaps),
        *gaps.drop(list(_ALWAYS), errors="ignore").nlargest(_MOST_OTHERS).index,
    ]
    cells: dict[str, dict[str, str]] = {}
    for place, name, known, mean, gap in comparison[comparison["variable"].isin(shown)].itertuples(index=False):
        small = f"{known:.0%} known" + ("" if np.isnan(gap) else f"; difference {gap:+.2f}")
        cells.setdefault(f"Source {place}" if place else "Main source", {})[name] = (
            f"{'' if np.isnan(mean) else f'{mean:.3g}'}\n{small}"
        )
    return pd.DataFrame(cells).reindex(shown).rename(index=label_of).rename_axis("Mean")
