"""Every setting of `sepsis train`, and the presets."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from wardround.files.errors import require_one_of
from wardround.learning.training import Schedule
from wardround.sepsis.trajectories.goals import GoalRule
from wardround.sepsis.trajectories.imputation import Imputation
from wardround.sepsis.trajectories.table import MOST_ACTIONS
from wardround.sepsis.trajectories.treatments import Edges

ModelKind = Literal["medt", "dt", "bc", "guided", "bcq", "cql", "ddqn", "nfqi", "predictor"]
MODEL_KINDS: tuple[ModelKind, ...] = get_args(ModelKind)
POLICY_KINDS = tuple(kind for kind in MODEL_KINDS if kind != "predictor")
STEERABLE: tuple[ModelKind, ...] = ("medt", "guided")
Q_LEARNERS: tuple[ModelKind, ...] = ("bcq", "cql", "ddqn", "nfqi")

_MANY_STAYS = 5000


class TrainingSettings(Schedule):
    layout: Literal["fused", "paper"] = "fused"
    """One token a step; or the paper's token for the outcome, each goal, the state and the dose."""
    layers: int = Field(default=3, ge=1, le=48)
    width: int = Field(default=128, ge=4, le=2048)
    heads: int = Field(default=4, ge=1)
    context: int = Field(default=20, ge=1, le=1000)
    """How many steps a network reads. In a longer stay it reads the latest ones."""
    dropout: float = Field(default=0.1, ge=0, le=0.9)
    attention_dropout: float = Field(default=0, ge=0, le=0.9)
    hide_goals: float = Field(default=0.1, ge=0, lt=1)
    """How often training hides a goal or the outcome, so that "unknown" does not come to mean "last step"."""

    paper_state: bool = False
    """Leave vasopressor_rate, mean_bp_min, sofa and the current organ scores out of the state."""
    imputation: Imputation = "median"
    fluid_edges: Edges | None = None
    vasopressor_edges: Edges | None = None
    actions: int | None = Field(default=None, ge=1, le=MOST_ACTIONS)
    """How many values an `action` column can take, if training patients do not show them all."""
    split_seed: int = 0
    training_share: float = Field(default=1, gt=0, le=1)
    """Learn from this share of the training people. Scaling and dose edges still come from them all."""

    discount: float = Field(default=0.99, gt=0, le=1)
    """For the targets of the Q-learners and of guided's critic. Reported values are never discounted."""
    softening: float = Field(default=0.01, ge=0, le=1)
    """How often a Q-learner does as the clinicians would, instead of taking its best action."""
    bcq_threshold: float = Field(default=0.3, gt=0, le=1)
    """bcq takes only actions with at least this share of the clinicians' favourite's probability."""
    cql_penalty: float = Field(default=0.1, ge=0)

    guidance: float = Field(default=1, ge=0, le=1)
    """How hard guided's critic pulls. At 0 the policy is MeDT alone, close to the clinicians."""
    critic_support: float = Field(default=0.25, gt=0, le=1)
    """guided shuns actions with less than this share of the clinicians' favourite's probability."""
    critic_features: int = Field(default=1536, ge=2, le=4096)
    """How many features the critic has for telling similar patients apart."""

    goal_rule: GoalRule = "improve"
    ramp_slope: float = Field(default=1, ge=0)
    """Points a step by which the ramp lowers each goal."""
    return_quantile: float = Field(default=0.9, ge=0, le=1)
    """With rewards in place of `died`: the quantile of training returns to ask for."""

    @property
    def given_split_seed(self) -> int | None:
        return self.split_seed if "split_seed" in self.model_fields_set else None

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


_TRANSFORMER_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"layers": 2, "width": 64, "epochs": 20, "patience": 4, "learning_rate": 3e-3},
    "default": {},
    "paper": {
        "layout": "paper",
        "layers": 6,
        "heads": 8,
        "attention_dropout": 0.1,
        "hide_goals": 0,
        "paper_state": True,
        "goal_rule": "ramp",
        "epochs": 300,
        "patience": 300,
        "learning_rate": 6e-4,
        "slowdown": 1,
    },
}
# Their loss chases a moving target, so it cannot say when to stop.
_Q_LEARNING = {
    "layers": 2,
    "width": 128,
    "context": 1,
    "learning_rate": 2e-3,
    "epochs": 30,
    "patience": None,
    "annealing": True,
    "gradient_limit": None,
}
_Q_LEARNING_PRESETS: dict[str, dict[str, Any]] = {
    "quick": _Q_LEARNING | {"width": 64, "epochs": 20, "learning_rate": 4e-3},
    "default": _Q_LEARNING,
    "paper": _Q_LEARNING | {"paper_state": True, "learning_rate": 6e-4},
}
# It is asked no goal unless the user sets one, so it must often learn without. The paper has no such model.
_GUIDED = {
    "layers": 2,
    "width": 64,
    "epochs": 30,
    "max_updates": 3000,
    "patience": 4,
    "learning_rate": 2e-3,
    "hide_goals": 0.4,
    "goal_rule": "none",
    "discount": 0.97,
}
_GUIDED_PRESETS: dict[str, dict[str, Any]] = {
    "quick": _GUIDED | _TRANSFORMER_PRESETS["quick"] | {"critic_features": 256},
    "default": _GUIDED,
    "paper": _GUIDED | {"paper_state": True},
}


def sized(settings: TrainingSettings, kind: ModelKind, stays: int, decisions: int) -> TrainingSettings:
    """What neither the user nor the preset has set may follow from how much there is to learn from."""
    given = settings.model_fields_set
    if kind in Q_LEARNERS and "batch_size" not in given:
        # Small batches give few decisions enough updates, and would make many slow.
        size = max(size for size in (64, 128, 256, 512) if size == 64 or 500 * size <= decisions)
        return settings.model_copy(update={"batch_size": size})
    if stays >= _MANY_STAYS and not given & {"epochs", "patience", "annealing"}:
        # Waiting for many stays' loss to stop falling takes longer, and ends no better.
        return settings.model_copy(update={"epochs": 15 if kind == "predictor" else 10, "annealing": True})
    return settings


def preset_settings(preset: str, kind: ModelKind) -> dict[str, Any]:
    presets = (
        _Q_LEARNING_PRESETS if kind in Q_LEARNERS else _GUIDED_PRESETS if kind == "guided" else _TRANSFORMER_PRESETS
    )
    return presets[require_one_of("preset", preset, presets)]
