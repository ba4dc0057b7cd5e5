"""What the databases' item ids mean. The lists are the CSV files under `items/`."""

from importlib.resources import files

import pandas as pd


def items(name: str) -> pd.DataFrame:
    with (files("wardround.sources.mimic") / "items" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, keep_default_na=False)
