"""A trajectory table as the arrays that other offline learners take."""

from pathlib import Path
from typing import Any

import numpy as np

from wardround.files.errors import note
from wardround.files.folders import stored_folder
from wardround.sepsis.networks.encoding import Encoding
from wardround.sepsis.networks.settings import TrainingSettings
from wardround.sepsis.split import SHARES
from wardround.sepsis.trajectories.returns import decisions, rewards
from wardround.sepsis.trajectories.table import Trajectories

Arrays = dict[str, np.ndarray[Any, Any]]


def export(table: Trajectories, out: Path | None, settings: TrainingSettings) -> dict[str, Arrays]:
    """By split. States are scaled and doses binned as for our own models, from training patients alone."""
    splits = table.splits(settings.given_split_seed)
    encoding = Encoding.fit(table.treated_training(splits), "bc", settings)
    if undecided := len(table.stays) - len(stays := decisions(table)):
        note(f"{undecided:,} stays ended in their first step. They have no decision, and are left out.")
    whole: Arrays = {
        "observations": encoding.state_inputs(table.values(encoding.state_names), None)[stays.rows].astype("f4"),
        "actions": encoding.treatments.actions(table)[stays.rows],
        "rewards": rewards(table, death=-1).astype("f4"),
        "terminals": stays.is_last.astype("f4"),
    }
    parts = {split: {name: each[splits[stays.rows] == split] for name, each in whole.items()} for split in SHARES}
    if out is not None:
        flags = [f"{column.name} is unknown" for column in encoding.state if column.is_ever_unknown]
        with stored_folder(out, "sepsis export") as draft:
            for split, arrays in parts.items():
                np.savez(draft.path / f"{split}.npz", allow_pickle=False, **arrays)
            draft.manifest = {
                "observations": [*encoding.state_names, *flags],
                "encoding": encoding.model_dump(mode="json"),
            }
    return parts
