"""The codes that a model knows, and the buckets of their values. Both come from training people."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from wardround.arrays import Indices
from wardround.encounters.bags import VISIT, Bags
from wardround.encounters.history import is_earlier
from wardround.encounters.results import bucket_edges, normal_scores, summaries
from wardround.encounters.settings import TrainingSettings
from wardround.encounters.spelling import spelling_free
from wardround.encounters.table import KEY, KINDS, Encounters
from wardround.files.errors import WardroundError, listed
from wardround.files.settings import Settings

DIAGNOSIS, MEDICATION, PROCEDURE, LAB, DEMOGRAPHIC, NO_KIND = range(len(KINDS) + 1)
# A rare or unseen code's token is RARE + its kind, and a hidden code's is MASK + its kind.
RARE = VISIT + 1
MASK = RARE + len(KINDS)
FIRST = MASK + len(KINDS)
MOST_NODES = 5000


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
    scores: tuple[tuple[float, float], ...] = ()
    """Where values are also read as numbers: some of them, with their normal scores."""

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
    reads_history: bool = False

    @classmethod
    def fit(cls, training: Encounters, settings: TrainingSettings) -> Self:
        if absent := sorted(set(settings.ignore_codes) - set(training.codes["code"])):
            raise WardroundError(f"{training.name} has no code {listed(absent)} to ignore. Check its spelling.")
        blank = cls(
            entries=(),
            encounters=len(training),
            ignored_codes=settings.ignore_codes,
            has_demographics=settings.demographics,
            reads_history=settings.history,
        )
        training = blank.shown(training)
        counts = blank.counts(training)
        known, scales = counts[counts["people"] >= settings.fewest_people], dict[object, dict[str, object]]()
        tallies = (part.rows.drop_duplicates(["encounter", "code", "value"]) for part in training.parts())
        tally = pd.concat([rows.groupby(["code", "value"]).size() for rows in tallies]).groupby(level=[0, 1]).sum()
        for code, each in tally.groupby(level=0):
            values, times = each.index.get_level_values(1).to_numpy(), np.asarray(each, dtype=float)
            scores = normal_scores(values, times) if settings.numbers else ()
            scales[code] = {"edges": bucket_edges(values, times, settings.buckets), "scores": scores}
        described = training.codes.loc[known.index].assign(encounters=known["encounters"]).to_dict("index")
        entries = [Entry.model_validate(each | scales.get(code, {})) for code, each in described.items()]
        by_kind = counts.assign(rare=counts["encounters"] * (counts["people"] <= settings.fewest_people))
        by_kind = by_kind.groupby(training.codes["kind"][counts.index]).sum()
        shares = (by_kind["rare"] / by_kind["encounters"]).to_dict()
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
        entry, held = self.entries_of(training := self.shown(training)), training.code_counts()["encounters"]
        counts = np.bincount(entry[entry >= 0], held[entry >= 0], minlength=len(self.entries))
        return np.array_equal(counts, [each.encounters for each in self.entries])

    def shown(self, table: Encounters) -> Encounters:
        """With any history, and without the codes that are not to be read."""
        codes = (table := table.with_history() if self.reads_history else table).codes
        is_ignored = codes["code"].map(_plain).isin([_plain(code) for code in self.ignored_codes]).to_numpy(dtype=bool)
        is_earlier_code, is_demographic = is_earlier(codes), (codes["kind"] == "demographic").to_numpy(dtype=bool)
        is_ignored = is_ignored | np.where(
            is_earlier_code, not self.reads_history, is_demographic & (not self.has_demographics)
        )
        return replace(table, left_out=tuple(sorted({*table.left_out, *np.flatnonzero(is_ignored).tolist()})))

    def counts(self, table: Encounters) -> pd.DataFrame:
        """Of the codes that it has, and that are read."""
        return self.shown(table).code_counts().query("rows > 0")

    def encode(self, table: Encounters) -> Bags:
        entries = self.entries_of(table := self.shown(table))
        rare = RARE + pd.Index(KINDS).get_indexer(pd.Index(table.codes["kind"]))
        tokens = np.where(entries < 0, rare, np.searchsorted(self.tokens["entry"], entries))
        bags = Bags.joined([self._encode(part.rows, len(part), entries, tokens) for part in table.parts()])
        if (sizes := bags.windows.length - 1).max(initial=0) > MOST_NODES:
            raise WardroundError(
                f"{table.name}: encounter {table.encounters['encounter_id'].iloc[sizes.argmax()]} has {sizes.max():,} "
                f"distinct codes, and the limit is {MOST_NODES:,}. Check its id, or divide it."
            )
        return bags

    @cached_property
    def numbered(self) -> Indices:
        """The entries whose values are read as numbers too."""
        return np.flatnonzero([bool(each.scores) for each in self.entries])

    def _encode(self, rows: pd.DataFrame, encounters: int, entries: Indices, tokens: Indices) -> Bags:
        code, value = rows["code"].to_numpy(), rows["value"].to_numpy()
        entry, token, score = entries[code], tokens[code], np.full(len(rows), np.nan)
        valued = np.flatnonzero((entry >= 0) & ~np.isnan(value))
        for at, places in pd.Series(valued).groupby(entry[valued]).indices.items():
            known, chosen = self.entries[int(str(at))], valued[places]
            if known.edges:
                token[chosen] += 1 + np.searchsorted(known.edges, value[chosen])
            if known.scores:
                score[chosen] = np.interp(value[chosen], *np.transpose(known.scores))
        scores = rows.assign(test=np.searchsorted(self.numbered, entry), score=score)[~np.isnan(score)]
        nodes = pd.DataFrame({"owner": rows["encounter"].to_numpy(), "token": token, "code": code}).drop_duplicates()
        owner, token, code = nodes.to_numpy(np.intp).T
        numbers = summaries(scores, encounters, len(self.numbered))
        return Bags(owner, token, code, numbers).plus(np.arange(encounters), VISIT)

    def own_codes(self, table: Encounters) -> pd.DataFrame:
        """Those that it has and that are read, but for its history: with their counts, and `is_known`."""
        codes = table.codes.assign(is_known=self.entries_of(table) >= 0)[~is_earlier(table.codes)]
        return codes.join(self.counts(table), how="inner")

    def overlap(self, table: Encounters) -> pd.DataFrame:
        """By kind: the table's distinct codes, how many of them are known, and the share of its rows with those."""
        codes = self.own_codes(table)
        sums = (
            codes.assign(codes=1, known_rows=codes["rows"] * codes["is_known"]).groupby("kind").sum(numeric_only=True)
        )
        shares = {"codes": sums["codes"], "known": sums["is_known"], "share_of_rows": sums["known_rows"] / sums["rows"]}
        return pd.DataFrame(shares).reset_index()
