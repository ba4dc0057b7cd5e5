"""Several sources' cohorts side by side."""

import numpy as np
import pandas as pd

from wardround.clinical.variables import label_of, reading
from wardround.trajectories.sepsis import USUAL_TREATMENTS

_ALWAYS = ("died", "age", "female", "sofa", "mean_bp", "lactate", "ventilated", "fluid_ml", "vasopressor")
_LABELS = {"died": "Died"} | {column: f"{each.label}, {each.unit}" for column, each in USUAL_TREATMENTS.items()}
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
            f"{'not shown' if np.isnan(mean) else reading('', mean)}\n{small}"
        )
    return pd.DataFrame(cells).reindex(shown).rename(index=_LABELS).rename(index=label_of).rename_axis("Mean")
