"""What a study will run."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from wardround.files.errors import require_one_of
from wardround.files.settings import Settings, as_toml, share_out
from wardround.sepsis.cohort.settings import CohortSettings
from wardround.sepsis.networks.settings import POLICY_KINDS, ModelKind, TrainingSettings, preset_settings
from wardround.sources.resources import Resources

_SEEDS = {"quick": 1, "default": 3, "paper": 5}
_TRUE_STAYS = {"quick": 500, "default": 2000, "paper": 2000}
_SMALLER_SHARES = (0.5, 0.75)


class StudySettings(Settings):
    preset: Literal["quick", "default", "paper"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**62)
    """The first of the seeds."""
    seeds: int | None = Field(default=None, ge=1, le=100)
    """Default: 1, 3 or 5, by the preset."""
    models: tuple[str, ...] = Field(default=POLICY_KINDS, min_length=1)
    true_stays: int | None = Field(default=None, ge=2, le=20_000)
    """How many fresh patients a simulated world treats for each policy. Default: 2,000, or 500 if quick."""
    data_sizes: bool = False
    """Also train the first two policies on 50% and 75% of the training people."""


class Run(NamedTuple):
    """One model to train."""

    kind: ModelKind
    seed: int
    share: float = 1

    @property
    def name(self) -> str:
        return f"{self.kind}-seed{self.seed}" + (f"-share{100 * self.share:.0f}" if self.share < 1 else "")

    @property
    def labels(self) -> dict[str, Any]:
        return {"policy": self.kind, "seed": self.seed, "training_share": self.share}


@dataclass(frozen=True)
class Plan:
    study: StudySettings
    cohort: CohortSettings
    overrides: TrainingSettings
    """What is set here holds for every model, over its preset."""
    resources: Resources

    @classmethod
    def gather(cls, given: Mapping[str, Any], file: str | PathLike[str] | None = None) -> Self:
        parts: tuple[Any, ...] = (StudySettings, CohortSettings, TrainingSettings, Resources)
        shares = share_out(given, file, parts, "'sepsis cohort' and 'sepsis train'")
        plan = cls(*(part.gather(share) for part, share in zip(parts, shares, strict=True)))
        for name in plan.study.models:
            plan.training(Run(require_one_of("policy", name, POLICY_KINDS), plan.study.seed))
        return plan

    @property
    def seeds(self) -> range:
        return range(self.study.seed, self.study.seed + (self.study.seeds or _SEEDS[self.study.preset]))

    @property
    def true_stays(self) -> int:
        return self.study.true_stays or _TRUE_STAYS[self.study.preset]

    def policies(self, has_acuities: bool) -> list[ModelKind]:
        """medt is left out where it could have no goals, unless it was asked for by name."""
        is_able = has_acuities or self.study.models != POLICY_KINDS
        kinds: list[ModelKind] = [
            kind for kind in POLICY_KINDS if kind in self.study.models and (is_able or kind != "medt")
        ]
        # The first policy is the one that the report and the console steer.
        return kinds if "medt" in kinds else sorted(kinds, key=lambda kind: kind != "guided")

    def runs(self, policies: list[ModelKind]) -> list[Run]:
        smaller = [(kind, share) for kind in policies[:2] for share in _SMALLER_SHARES if self.study.data_sizes]
        every = [*((kind, 1.0) for kind in policies), *smaller]
        return [Run(kind, seed, share) for seed in self.seeds for kind, share in every]

    def training(self, run: Run) -> TrainingSettings:
        given = self.overrides.model_dump(exclude_unset=True) | {"seed": run.seed}
        given["training_share"] = self.overrides.training_share * run.share
        return TrainingSettings.gather(given, defaults=preset_settings(self.study.preset, run.kind))

    def as_toml(self, builds_cohort: bool, *, names_stays: bool = True) -> str:
        values = self.study.model_dump(mode="json") | {"seeds": len(self.seeds), "true_stays": self.true_stays}
        values |= self.cohort.model_dump(mode="json") if builds_cohort else {}
        values |= self.overrides.model_dump(mode="json", exclude_unset=True)
        if self.cohort.exclude_stays and not names_stays:
            del values["exclude_stays"]
            return (
                as_toml(values) + f"# exclude_stays names {len(self.cohort.exclude_stays)} stays: see settings.toml\n"
            )
        return as_toml(values)
