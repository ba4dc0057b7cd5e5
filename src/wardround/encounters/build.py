"""An encounter folder, from a database folder."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wardround.encounters.settings import BuildSettings
from wardround.encounters.split import SHARES, by_person
from wardround.encounters.statistics import statistics
from wardround.encounters.table import BUILT, Facts
from wardround.files.errors import WardroundError, listed
from wardround.files.outputs import stored_folder, write_csv
from wardround.sources.code_layout import EICU, recognise_codes
from wardround.sources.codes import read_codes


@dataclass(frozen=True)
class Built:
    """Where encounters were written, and their summary."""

    path: Path
    description: str
    statistics: pd.DataFrame
    """statistic, value: the paper's Table 1"""
    attrition: pd.DataFrame
    """rule, removed, remaining"""
    rows: pd.DataFrame
    """source, fate, rows"""


def build_encounters(folder: Path, out: Path, settings: BuildSettings) -> Built:
    source = recognise_codes(folder)
    with stored_folder(out, BUILT) as draft:
        with read_codes(source, draft.path / "scratch", settings.hours, settings.prefixes) as store:
            everyone = store.encounters()
            if (kept := everyone[everyone["reason"].isna()]).empty:
                raise WardroundError(f"{folder} has no encounter left: {listed(everyone['reason'].unique())}.")
            has_own_split = kept["split"].isin(SHARES).all() and "split_seed" not in settings.model_fields_set
            splits = kept["split"] if has_own_split else by_person(kept, settings.split_seed)
            store.write(kept[["encounter_id"]].assign(split=splits), draft.path / "codes.parquet")
            fates, kinds = store.row_fates(), store.kinds()
        facts = Facts(
            origin=source.title,
            outcome="death in the unit" if source.database is EICU else "death in the admission",
            hours=settings.hours,
            split_seed=None if has_own_split else settings.split_seed,
            synthetic=source.is_synthetic,
        )
        built = Built(
            out, f"{facts.describe(kept)} {facts.window}", statistics(kept, kinds), _attrition(everyone), fates
        )
        listing = everyone[["encounter_id", "patient_id"]].assign(included=everyone["reason"].isna())
        listing.join(everyone["reason"]).to_parquet(draft.path / "encounters.parquet", index=False)
        for name in ("statistics", "attrition", "rows"):
            write_csv(getattr(built, name), draft.path / f"{name}.csv")
        draft.manifest = {
            "description": built.description,
            "retrospective": settings.hours is None,
            "facts": facts.model_dump(),
        }
    return built


def _attrition(everyone: pd.DataFrame) -> pd.DataFrame:
    removed = pd.Series({"all encounters": 0, **everyone["reason"].value_counts().sort_index().to_dict()})
    table = pd.DataFrame({"removed": removed, "remaining": len(everyone) - removed.cumsum()})
    return table.rename_axis("rule").reset_index()
