"""Starting a network from another one's weights."""

from pathlib import Path
from typing import Any

from wardround.arrays import Splits
from wardround.clinical.databases import warn_of_shared_patients
from wardround.encounters.models.model import EncounterCard
from wardround.encounters.models.neural import Neural
from wardround.encounters.models.storage import load
from wardround.encounters.rosters import overlap_with, unlisted_in
from wardround.encounters.settings import NETWORKS, ModelKind
from wardround.encounters.table import Encounters
from wardround.files.errors import WardroundError

_INHERITED = {"width", "heads", "blocks", "buckets", "fewest_people", "demographics", "ignore_codes", "history"}


def open_pretrained(folder: Path, kind: ModelKind, device: str) -> Neural:
    model = load(folder, device)
    if not isinstance(model, Neural) or kind not in NETWORKS or model.card.model != kind:
        raise WardroundError(
            f"{folder} is a {model.card.model} model. Only a network of the same kind can start from it."
        )
    return model


def inherited(card: EncounterCard) -> dict[str, Any]:
    return card.settings.model_dump(include=_INHERITED)


def check_agreement(pretrained: Neural, later: EncounterCard, table: Encounters, splits: Splits) -> None:
    earlier = pretrained.card
    for name, value in inherited(earlier).items():
        if value != inherited(later)[name]:
            raise WardroundError(f"The pretrained model has {name} = {value}, which fine-tuning cannot change.")
    warn_of_shared_patients(earlier.data.origin, later.data.origin)
    is_met = overlap_with(pretrained.roster, table).perhaps
    is_met |= unlisted_in(pretrained.roster, table, splits, later.hash_seed, "The pretrained model")
    if count := is_met[splits == "test"].sum():
        seed = "" if earlier.data.split_seed is None else f", of split seed {earlier.data.split_seed}"
        raise WardroundError(
            f"The pretrained model learnt from the people of {count:,} test encounters, so it may know these test "
            f"people. Give the patient_id and the split that it was trained with{seed}."
        )


def copy_weights(earlier: Neural, later: Neural) -> None:
    """All but the head."""
    weights = {name: each for name, each in earlier.network.state_dict().items() if not name.startswith("head.")}
    later.network.load_state_dict(weights, strict=False)
