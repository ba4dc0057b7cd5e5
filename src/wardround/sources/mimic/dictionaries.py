"""Our item ids against a database's own dictionaries, since a release can number its items afresh."""

import re

import pandas as pd

from wardround.files.errors import WardroundError, listed
from wardround.sources.mimic.catalogue import items
from wardround.sources.mimic.layout import MIMIC_III
from wardround.sources.raw.layout import ID, TEXT, Source
from wardround.sources.raw.scanning import scan

_LISTS = {"d_labitems": ("labs",), "d_items": ("chart", "fluids", "vasoactives", "urine")}


def renamed_items(source: Source) -> dict[int, str]:
    """Those that the database gives another name, and so may not mean what we read them as."""
    renamed = {}
    for file in source.dictionaries:
        chunks = [chunk.rows.to_pandas() for chunk in scan(file, {"itemid": ID, "label": TEXT})]
        theirs = {item: label for rows in chunks for item, label in rows.dropna().itertuples(index=False)}
        lists = _LISTS[file.path.name.lower().partition(".")[0]]
        ours: dict[int, str] = dict(pd.concat(map(items, lists))[["itemid", "label"]].to_numpy().tolist())
        for item in ours.keys() & theirs.keys():
            if not (_words(theirs[item]) <= _words(ours[item]) or _words(ours[item]) <= _words(theirs[item])):
                renamed[item] = f"{file.path.name} calls item {item} {theirs[item]}"
        elsewhere = [_words(label) for item, label in theirs.items() if item not in ours]
        moved = [
            f"{item} ({label})"
            for item, label in ours.items()
            if item not in theirs and _belongs(item, source) and _words(label) in elsewhere
        ]
        if moved:
            raise WardroundError(
                f"{file.path.name} lacks the items {listed(moved)}, and has their names under other ids. "
                "This release numbers its items afresh, so it cannot be read. Export it as long tables."
            )
    return renamed


def _belongs(item: int, source: Source) -> bool:
    """Our lists hold both databases' ids. Labs have five digits from 50800, and MetaVision's items six."""
    if source.database is MIMIC_III:
        return not 52000 <= item < 60000 and item < 229000
    return 50800 < item < 60000 or item >= 220000


def _words(label: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", label.lower()))
