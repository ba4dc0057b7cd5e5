"""Tables on the terminal, and the results that belong to neither kind of model."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from pathlib import Path

    import pandas as pd

    from wardround.learning.training import Training


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Headers that start with '>' are set flush right."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (
        Column(name[1:], justify="right", no_wrap=True) if name.startswith(">") else Column(name) for name in headers
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_attrition(what: str, attrition: pd.DataFrame) -> None:
    rows = attrition.itertuples(index=False)
    print_table((what, ">Removed", ">Left"), ((rule, f"{removed:,}", f"{left:,}") for rule, removed, left in rows))


def training(trained: Training) -> None:
    print(trained.description)
    print(f"Wrote {trained.path}.")


def findings(found: pd.DataFrame) -> None:
    for level, finding in found.itertuples(index=False):
        print(f"{level.capitalize()}: {finding}")
    if (found["level"] == "note").all():
        print("Nothing wrong or suspicious was found. No check can show that every column was known at its time.")


def logs(table: pd.DataFrame, out: Path) -> None:
    print(f"Wrote {table.iloc[:, 0].nunique():,} synthetic stays, in {len(table):,} rows, to {out}.")


def true_values(simulator: str, values: pd.DataFrame) -> None:
    def spread(sign: str, *ends: float) -> str:
        value, low, high = (f"{each:{sign}.4f}" for each in ends)
        return value if low == high else f"{value} ({low} to {high})"

    rows = [
        (name, spread("", *numbers[:3]), spread("+", *numbers[3:]) if place else "")
        for place, (name, *numbers) in enumerate(values.itertuples(index=False))
    ]
    print_table((f"Synthetic: {simulator}", "True value", "Gain"), rows)
