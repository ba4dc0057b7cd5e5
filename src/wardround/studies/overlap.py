"""Whether two tables hold some of the same patients, or come from the same hospital."""

import numpy as np
import pandas as pd

from wardround.clinical.databases import share_patients
from wardround.trajectories.table import Trajectories

_BEYOND_CHANCE = 5  # standard deviations
_FEWEST, _ALIKE, _KEY_COLUMNS, _MOST_ROWS = 5, 0.5, 6, 500_000


def overlap(first: Trajectories, second: Trajectories) -> str:
    """How they overlap, in words; or nothing."""
    theirs = {*second.features, *second.acuities}
    columns = [name for name in (*first.features, *first.acuities) if name in theirs]
    if _are_copies(first, second) or _share_ids(first, second, columns) or _share_rows(first, second, columns):
        return "it holds some of the same patients"
    databases = first.cohort.get("database"), second.cohort.get("database")
    if share_patients(*databases):
        return "MIMIC-III and MIMIC-IV come from one hospital, and share the patients of 2008 to 2012 under other ids"
    if databases[0] == databases[1] and str(databases[0]).startswith("MIMIC"):
        return "it comes from the same hospital"
    return ""


def _are_copies(first: Trajectories, second: Trajectories) -> bool:
    """Whether they have the very same rows, under whatever ids. It finds those with too few states for the others."""
    names = [
        name for name in (*first.features, *first.treatments, "died") if name in first.rows and name in second.rows
    ]
    ours, theirs = (np.sort(_keys(table.rows[names])) for table in (first, second))
    return np.array_equal(ours, theirs)


def _share_ids(first: Trajectories, second: Trajectories, columns: list[str]) -> bool:
    """Any two tables may be numbered alike, so those with the same id must also resemble each other."""
    for key in ("patient_id", "stay_id"):
        ours, theirs = (table.rows.groupby(key)[columns].first() for table in (first, second))
        both = ours.index.intersection(theirs.index)
        for name in columns:
            pairs = pd.concat([ours[name][both], theirs[name][both]], axis=1).dropna().rank()
            if len(pairs) >= _FEWEST and pairs.nunique().min() > 1:
                correlation = min(np.corrcoef(pairs, rowvar=False)[0, 1], 0.999)
                if correlation > _ALIKE and np.arctanh(correlation) * (len(pairs) - 3) ** 0.5 > _BEYOND_CHANCE:
                    return True
    return False


def _share_rows(first: Trajectories, second: Trajectories, columns: list[str]) -> bool:
    """Under other ids: far more rows agree in their most varied columns than strangers would."""
    variety = pd.concat([table.rows[columns].head(_MOST_ROWS).nunique() for table in (first, second)], axis=1)
    is_usually_known = pd.concat([table.rows[columns].notna().mean() > 0.5 for table in (first, second)], axis=1)
    varied = list(variety.min(axis=1)[is_usually_known.all(axis=1)].nlargest(_KEY_COLUMNS).index)
    if len(varied) < 2:
        return False
    ours, theirs = (table.rows[varied].dropna().drop_duplicates() for table in (first, second))
    # Where states are few, or columns depend on each other, a table's own people repeat each other's rows too.
    own = first.rows[[*varied, "patient_id"]].dropna().drop_duplicates()
    repeated = own.duplicated(varied).mean() if len(own) else 1
    matches = np.isin(_keys(theirs), _keys(ours)).sum()
    by_chance = 2 * (repeated + 1 / max(len(own), 1)) * len(theirs)
    return bool(matches > by_chance + _BEYOND_CHANCE * by_chance**0.5)


def _keys(rows: pd.DataFrame) -> np.ndarray:
    """Alike for rows that differ only in how finely they were saved."""
    return pd.util.hash_pandas_object(rows.astype("float32").round(2) + 0, index=False).to_numpy()
