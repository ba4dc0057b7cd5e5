"""Who may be scored, and what an action means. Models and data must agree on both."""

from collections.abc import Mapping

import numpy as np

from wardround.arrays import Splits
from wardround.files.errors import WardroundError, listed, warn
from wardround.learning.split import checksum
from wardround.sepsis.evaluation.settings import EvaluationSettings
from wardround.sepsis.networks.model import Card
from wardround.sepsis.trajectories.table import Trajectories
from wardround.sepsis.trajectories.treatments import Doses, Numbered


def agreed_splits(table: Trajectories, cards: Mapping[str, Card], settings: EvaluationSettings) -> Splits:
    """Each row's split, such that no model has learnt from a test patient."""
    seeds = {name: card.split.seed for name, card in cards.items() if card.split.seed is not None}
    if settings.split_seed is not None:
        seeds["--split-seed"] = settings.split_seed
    if len(set(seeds.values())) > 1 and not settings.external:
        found = listed(f"{name} has {seed}" for name, seed in seeds.items())
        raise WardroundError(f"The split seeds differ: {found}. Train every model with the same split.")
    has_column, seed = "split" in table.rows, next(iter(seeds.values()), 0)
    splits = table.splits(settings.split_seed if has_column else seed)
    seed_here = table.cohort.get("split_seed") if has_column else seed
    training_people = checksum(table.rows["patient_id"][splits == "train"])

    for name, card in cards.items():
        card.check_steps(table)
        is_its_cohort = card.split.training_people == training_people
        if settings.external and is_its_cohort:
            warn(f"{table.name} has the ids of those whom {name} learnt from. If it is that cohort, drop --external.")
        if settings.external or is_its_cohort or (seed_here is not None and card.split.seed == seed_here):
            continue
        if "train" in splits:
            raise WardroundError(
                f"{name} learnt from another split than that of {table.name}, so it may have seen the test patients. "
                "Train it on this table, or give --external if this is another cohort."
            )
        warn(f"{table.name} has no training patients, so nothing shows that {name} never saw its test patients.")
    return np.full(len(splits), "test") if settings.external else splits


def agreed_treatments(
    table: Trajectories, splits: Splits, cards: Mapping[str, Card], settings: EvaluationSettings
) -> Doses | Numbered:
    theirs = {name: card.encoding.treatments for name, card in cards.items()}
    has_doses = "action" not in table.rows
    for name, treatments in theirs.items():
        if isinstance(treatments, Doses) != has_doses:
            raise WardroundError(f"{name} learnt from {listed(treatments.columns)}, which {table.name} does not use.")
    if not has_doses:
        if settings.fluid_edges or settings.vasopressor_edges:
            raise WardroundError(f"{table.name} has actions, not doses, so dose edges do not apply. Leave them out.")
        return Numbered(count=max([int(table.rows["action"].max()) + 1, *(each.count for each in theirs.values())]))

    for drug in ("fluid", "vasopressor"):
        edges = {name: getattr(each, drug).edges for name, each in theirs.items()}
        if asked := getattr(settings, f"{drug}_edges"):
            edges[f"--{drug}-edges"] = asked
        if len(set(edges.values())) > 1:
            found = listed(f"{name} has {each}" for name, each in edges.items())
            raise WardroundError(f"The {drug} edges differ: {found}. Train every model with the same dose edges.")
    if theirs:
        return next(iter(theirs.values()))
    fitted_on = table.take(np.flatnonzero(splits == "train")) if "train" in splits else table
    return Doses.fit(fitted_on, settings.fluid_edges, settings.vasopressor_edges)
