"""The scikit-learn estimators that a user puts in place of our nuisance models."""

from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Self

import joblib
from pydantic import model_validator

from wardround.files.outputs import file_checksum
from wardround.files.settings import Settings
from wardround.files.user_code import import_file

_PREDICTS_WITH = {"propensity_model": "predict_proba", "outcome_model": "predict"}


class NuisanceModels(Settings):
    propensity_model: Any = None
    """A scikit-learn classifier in place of ours, or a Python file that sets `propensity_model` to one."""
    outcome_model: Any = None
    """A scikit-learn regressor in place of ours, or a Python file that sets `outcome_model` to one."""

    @model_validator(mode="after")
    def _can_predict(self) -> Self:
        for name, method in _PREDICTS_WITH.items():
            model = self.unfitted(name, 0)
            if getattr(self, name) is not None and not (hasattr(model, "fit") and hasattr(model, method)):
                raise ValueError(
                    f"{name} needs the methods fit and {method}. "
                    f"Give a scikit-learn estimator, or a Python file that sets {name} to one"
                )
        return self

    def unfitted(self, name: str, seed: int) -> Any:
        given = getattr(self, name)
        model: Any = (
            getattr(import_file(Path(given)), name, None) if isinstance(given, str | PathLike) else deepcopy(given)
        )
        if hasattr(model, "get_params") and not isinstance(model, type):
            unseeded = [
                key for key, value in model.get_params().items() if key.endswith("random_state") and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, seed % 2**32))
        return model

    @property
    def checksums(self) -> list[str | None]:
        return [
            file_checksum(Path(each)) if isinstance(each, str | PathLike) else joblib.hash(each)
            for each in vars(self).values()
        ]

    @property
    def names(self) -> dict[str, str]:
        """Empty for ours."""
        return {
            name: "" if each is None else type(self.unfitted(name, 0)).__name__ for name, each in vars(self).items()
        }
