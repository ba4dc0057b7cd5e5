"""Our item ids against a database's own dictionaries, since a release can number its items afresh."""

import re

import pandas as pd

from wardround.files.errors import listed, warn
from wardround.sources.mimic.catalogue import items
from wardround.sources.mimic.layout import MIMIC_III
from wardround.sources.raw.layout import ID, TEXT, Source
from wardround.sources.raw.scanning import scan

_LISTS = {"d_labitems": ("labs",), "d_items": ("chart", "fluids", "vasoactives", "urine")}


def check_item_ids(source: Source) -> None:
    for file in source.dictionaries:
        chunks = [chunk.rows.to_pandas() for chunk in scan(file, {"itemid": ID, "label": TEXT})]
        theirs = {item: _words(label) for rows in chunks for item, label in rows.dropna().itertuples(index=False)}
        lists = _LISTS[file.path.name.lower().partition(".")[0]]
        ours = pd.concat(map(items, lists)).set_index("itemid")["label"].to_dict()
        relabelled = [
            f"{item} ({label})"
            for item, label in ours.items()
            if item in theirs and not (theirs[item] <= _words(label) or _words(label) <= theirs[item])
        ]
        if relabelled:
            warn(
                f"{file.path.name} gives other names to the items {listed(relabelled)}. They are read under the names "
                "shown here, so check that they still mean that."
            )
        elsewhere = [words for item, words in theirs.items() if item not in ours]
        moved = [
            f"{item} ({label})"
            for item, label in ours.items()
            if item not in theirs and _belongs(int(str(item)), source) and _words(label) in elsewhere
        ]
        if moved:
            warn(
                f"{file.path.name} lacks the items {listed(moved)}, and has their names under other ids, "
                "which are not read. Is this a release that numbers its items afresh?"
            )


def _belongs(item: int, source: Source) -> bool:
    """Our lists hold both databases' ids. Labs have five digits from 50800, and MetaVision's items six."""
    if source.database is MIMIC_III:
        return not 52000 <= item < 60000 and item < 229000
    return 50800 < item < 60000 or item >= 220000


def _words(label: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", label.lower()))
