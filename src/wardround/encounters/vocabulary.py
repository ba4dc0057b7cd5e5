"""The codes that a model knows, and the buckets of their values. Both come from training people."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from wardround.arrays import Flags, Indices
from wardround.encounters.settings import TrainingSettings
from wardround.encounters.spelling import spelling_free
from wardround.encounters.table import KEY, KINDS, Encounters
from wardround.files.errors import WardroundError, listed
from wardround.files.settings import Settings
from wardround.learning.batching import Windows

DIAGNOSIS, MEDICATION, PROCEDURE, LAB, DEMOGRAPHIC, NO_KIND = range(len(KINDS) + 1)
# A rare or unseen code's token is RARE + its kind, and a hidden code's is MASK + its kind.
PAD, VISIT, RARE = 0, 1, 2
MASK = RARE + len(KINDS)
FIRST = MASK + len(KINDS)
MOST_NODES = 5000


@dataclass(frozen=True)
class Bags:
    """Encounters as sets of nodes, in an order that the rows' own has no part in. Each starts with its visit node."""

    owner: Indices
    token: Indices
    code: Indices
    """A place in the table's codes, or -1 for a node that stands for none."""

    @cached_property
    def windows(self) -> Windows:
        first = np.flatnonzero(self.token == VISIT)
        return Windows(first, np.diff(first, append=len(self.token)))

    def keep(self, chosen: Flags | Indices) -> Self:
        return type(self)(self.owner[chosen], self.token[chosen], self.code[chosen])

    def plus(self, owner: Indices, token: int) -> Self:
        """With one more node in each of these encounters."""
        added = (owner, np.full(len(owner), token), np.full(len(owner), -1))
        both = type(self)(*map(np.append, (self.owner, self.token, self.code), added))
        return both.keep(np.lexsort((both.code, both.token, both.owner)))


def _plain(code: str) -> str:
    return code.casefold().replace(".", "")


class Entry(Settings):
    kind: str
    system: str
    code: str
    unit: str
    description: str
    encounters: int
    edges: tuple[float, ...] = ()
    """A value belongs to the first bucket whose edge it does not pass."""

    @property
    def names(self) -> list[str]:
        """Of each of its tokens. The first is for the code without a value."""
        edges = [f"{edge:g}" for edge in self.edges]
        spans = [f"{low} to {high}" for low, high in pairwise(edges)]
        spans = [f"up to {edges[0]}", *spans, f"over {edges[-1]}"] if edges else []
        return [self.description, *(f"{self.description}: {span} {self.unit}".strip() for span in spans)]


class Vocabulary(Settings):
    entries: tuple[Entry, ...]
    encounters: int
    ignored_codes: tuple[str, ...]
    has_demographics: bool
    rare_shares: dict[str, float] = Field(default_factory=dict)
    """By kind: the share of a new person's codes that will be unknown, as leaving out each training person shows."""

    @classmethod
    def fit(cls, training: Encounters, settings: TrainingSettings) -> Self:
        if absent := sorted(set(settings.ignore_codes) - set(training.codes["code"])):
            raise WardroundError(f"{training.name} has no code {listed(absent)} to ignore. Check its spelling.")
        blank = cls(
            entries=(),
            encounters=len(training),
            ignored_codes=settings.ignore_codes,
            has_demographics=settings.demographics,
        )
        rows = blank.readable(training).drop_duplicates(["encounter", "code", "value"])
        person = pd.factorize(training.encounters["patient_id"])[0][rows["encounter"]]
        counts = rows.assign(person=person).groupby("code")[["person", "encounter"]].nunique()
        known = counts[counts["person"] >= settings.fewest_people]
        levels = np.arange(1, settings.buckets) / settings.buckets
        edges: dict[object, list[float]] = {
            code: sorted(set(np.quantile(values, levels, method="inverted_cdf")) - {values.max()})
            for code, values in rows.dropna(subset="value").groupby("code")["value"]
        }
        described = training.codes.loc[known.index].assign(encounters=known["encounter"]).to_dict("index")
        entries = [Entry.model_validate(each | {"edges": edges.get(code, ())}) for code, each in described.items()]
        by_kind = counts.assign(rare=counts["encounter"] * (counts["person"] <= settings.fewest_people))
        by_kind = by_kind.groupby(training.codes["kind"][counts.index]).sum()
        shares = (by_kind["rare"] / by_kind["encounter"]).to_dict()
        return blank.model_validate(blank.model_dump() | {"entries": entries, "rare_shares": shares})

    @cached_property
    def tokens(self) -> pd.DataFrame:
        """Each token's name, kind and entry, which is -1 for those before `FIRST`."""
        special = [("padding", NO_KIND), ("the visit", NO_KIND)]
        special += [(f"a {how} {kind}", place) for how in ("rare", "hidden") for place, kind in enumerate(KINDS)]
        rows = [(*each, -1) for each in special]
        rows += [(name, KINDS.index(each.kind), at) for at, each in enumerate(self.entries) for name in each.names]
        return pd.DataFrame(rows, columns=["name", "kind", "entry"])

    @cached_property
    def kinds(self) -> Indices:
        return self.tokens["kind"].to_numpy()

    def of_kinds(self, kinds: Collection[int]) -> Indices:
        """The tokens of known codes."""
        return FIRST + np.flatnonzero(np.isin(self.kinds[FIRST:], list(kinds)))

    def entries_of(self, table: Encounters) -> Indices:
        """For each of the table's codes, however it is spelt; -1 where it is unknown."""
        exact, loose = self._places
        keys = zip(table.codes[KEY].itertuples(index=False, name=None), spelling_free(table.codes), strict=True)
        return np.array([exact.get(key, loose.get(plain, -1)) for key, plain in keys], dtype=np.intp)

    @cached_property
    def _places(self) -> tuple[dict[tuple[str, ...], int], dict[tuple[str, ...], int]]:
        """By key; and by key without its spelling. A table may leave out a system where no other fits."""
        keys = [tuple(getattr(each, name) for name in KEY) for each in self.entries]
        plain = spelling_free(pd.DataFrame(keys, columns=KEY, dtype=object))
        loose: dict[tuple[str, ...], int] = {}
        for at, (kind, system, code, unit) in enumerate(plain):
            first = loose.setdefault((kind, "", code, unit), at)
            if first >= 0 and plain[first][1] != system:
                loose[kind, "", code, unit] = -1
        return {key: at for at, key in enumerate(keys)}, loose | {key: at for at, key in enumerate(plain)}

    def came_from(self, training: Encounters) -> bool:
        entry = self.entries_of(training)[training.rows.drop_duplicates(["encounter", "code"])["code"]]
        counts = np.bincount(entry[entry >= 0], minlength=len(self.entries))
        return np.array_equal(counts, [each.encounters for each in self.entries])

    def readable(self, table: Encounters) -> pd.DataFrame:
        is_ignored = table.codes["code"].map(_plain).isin([_plain(code) for code in self.ignored_codes])
        is_ignored |= (table.codes["kind"] == "demographic") & (not self.has_demographics)
        return table.rows[~is_ignored.to_numpy()[table.rows["code"]]]

    def encode(self, table: Encounters) -> Bags:
        rows = self.readable(table)
        code, value = rows["code"].to_numpy(), rows["value"].to_numpy()
        entry = self.entries_of(table)[code]
        bucket = np.zeros(len(rows), np.intp)
        valued = np.flatnonzero((entry >= 0) & ~np.isnan(value))
        for at, chosen in pd.Series(valued).groupby(entry[valued]).indices.items():
            if edges := self.entries[int(str(at))].edges:
                bucket[valued[chosen]] = 1 + np.searchsorted(edges, value[valued[chosen]])
        rare = RARE + pd.Index(KINDS).get_indexer(pd.Index(table.codes["kind"]))[code]
        token = np.where(entry < 0, rare, np.searchsorted(self.tokens["entry"], entry) + bucket)
        nodes = pd.DataFrame({"owner": rows["encounter"].to_numpy(), "token": token, "code": code}).drop_duplicates()
        bags = Bags(*nodes.to_numpy(np.intp).T).plus(np.arange(len(table)), VISIT)
        if (sizes := bags.windows.length - 1).max(initial=0) > MOST_NODES:
            raise WardroundError(
                f"{table.name}: encounter {table.encounters['encounter_id'].iloc[sizes.argmax()]} has {sizes.max():,} "
                f"distinct codes, and the limit is {MOST_NODES:,}. Check its id, or divide it."
            )
        return bags

    def overlap(self, table: Encounters) -> pd.DataFrame:
        """By kind: the table's distinct codes, how many of them are known, and the share of its rows with those."""
        rows = self.readable(table)[["code"]]
        rows = rows.assign(kind=table.codes["kind"].array.take(rows["code"].to_numpy()))
        rows["is_known"] = self.entries_of(table)[rows["code"]] >= 0
        distinct = rows.drop_duplicates("code").groupby("kind")["is_known"]
        counts = {"codes": distinct.size(), "known": distinct.sum()}
        return pd.DataFrame(counts | {"share_of_rows": rows.groupby("kind")["is_known"].mean()}).reset_index()
