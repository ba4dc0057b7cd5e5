"""A stay's last step, where death or discharge cut it short.

Its smaller dose gives away the stay's end, and can make a useless treatment look better. So it is left out.
"""

from dataclasses import replace

import numpy as np

from wardround.arrays import Floats, Indices
from wardround.files.errors import note
from wardround.trajectories.table import Trajectories

_SHORTENED, _FEWEST = 0.75, 10


def without_shortened_doses(table: Trajectories) -> Trajectories:
    """A cohort says whether it has them. In any other table, the doses themselves must show it."""
    stays = table.stays
    is_dosed = table.is_treated[stays.ends]
    if not table.cohort.get("has_shortened_doses"):
        # The longest stays were cut off by the follow-up, after a whole step.
        is_dosed &= stays.length < stays.length.max()
        if table.cohort or not _are_cut_short(table, stays.ends[is_dosed & (stays.length > 2)]):
            return table
    if not is_dosed.any():
        return table
    is_last = np.isin(np.arange(len(table.rows)), stays.ends[is_dosed])
    note(
        f"{table.name}: the last doses of {is_dosed.sum():,} stays are left out, because the stay's end cut those "
        "steps short, and a smaller dose would give that end away."
    )
    return replace(table, rows=table.rows.assign(**{name: table.rows[name].mask(is_last) for name in table.treatments}))


def _are_cut_short(table: Trajectories, last: Indices) -> bool:
    """Such a step holds about half the fluid that was due, whoever the patient. Weaning is gradual, or for the well."""
    if "fluid_ml" not in table.treatments or len(last) < _FEWEST:
        return False
    fluid = table.values(["fluid_ml"])[:, 0]
    before, earlier = fluid[last - 1], fluid[last - 2]
    taper = before.sum() / earlier.sum() if _is_clearly_positive(earlier - before) else 1
    shortfall = _SHORTENED * taper * before - fluid[last]
    of_the_dead = shortfall[table.rows["died"].to_numpy()[last] == 1] if "died" in table.rows else shortfall
    return _is_clearly_positive(shortfall) and not _is_clearly_positive(-of_the_dead)


def _is_clearly_positive(values: Floats) -> bool:
    return len(values) >= _FEWEST and bool(values.mean() > 2 * values.std() / np.sqrt(len(values)))
