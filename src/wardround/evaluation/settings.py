"""The settings of an evaluation. The verdict's thresholds are not among them: they are fixed in advance."""

from pydantic import Field

from wardround.trajectories.actions import ActionSettings
from wardround.trajectories.splits import SplitSettings


class EvaluationSettings(ActionSettings, SplitSettings):
    """The split and the actions default to the models' own, or else to what training would use."""

    external: bool = False
    """Score everyone whom no model learnt from, because the table is another cohort."""
    seed: int = Field(default=0, ge=0, lt=2**62)
    """Seeds the nuisance models, their folds and the bootstrap."""
