"""Naming the codes of a table that a model does not know."""

from wardround.encounters.table import Encounters
from wardround.encounters.vocabulary import Vocabulary
from wardround.files.errors import listed, note, warn

# Training would know a code that so many of its encounters had.
_SURELY_KNOWN = 15


def name_unknown_codes(vocabulary: Vocabulary, table: Encounters) -> None:
    """Some rare codes are always unknown, and get a note. Common ones, or more than usual, get a warning."""
    codes = vocabulary.own_codes(table)
    for kind, of_kind in codes.sort_values("encounters", ascending=False, kind="stable").groupby("kind"):
        if (unknown := of_kind[~of_kind["is_known"]]).empty:
            continue
        share = unknown["encounters"].sum() / of_kind["encounters"].sum()
        usual = vocabulary.rare_shares.get(str(kind), 0)
        commonest = unknown["encounters"].iloc[0] / len(table)
        is_common = commonest * vocabulary.encounters >= _SURELY_KNOWN and commonest > usual / 2
        names = listed((" ".join(filter(None, each)) for each in unknown[["code", "unit"]].to_numpy()), most=5)
        (warn if is_common or 1 - share < (1 - usual) ** 2 else note)(
            f"The model knows {len(of_kind) - len(unknown):,} of the {len(of_kind):,} {kind} codes in {table.name}, "
            f"and reads the rest, {share:.0%} of their uses, as rare ones: {names}."
        )
