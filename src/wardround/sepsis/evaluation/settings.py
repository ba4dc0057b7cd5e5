"""The settings of `sepsis evaluate`. The verdict's thresholds are not among them: they are fixed in advance."""

from pydantic import Field

from wardround.files.settings import Settings
from wardround.sepsis.trajectories.treatments import Edges


class EvaluationSettings(Settings):
    external: bool = False
    """Score everyone, because the policies learnt from another cohort."""
    seed: int = Field(default=0, ge=0, lt=2**62)
    split_seed: int | None = None
    fluid_edges: Edges | None = None
    vasopressor_edges: Edges | None = None
    """These three default to the models' own, or else to what `sepsis train` would use."""
