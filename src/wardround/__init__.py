"""From raw ICU records to dose recommendations. Research software, not a medical device.

The names in `__all__` are the public API. Everything in the subpackages is internal.
"""

from wardround.api import (
    demo,
    load,
    sepsis_cohort,
    sepsis_evaluate,
    sepsis_explain,
    sepsis_recommend,
    sepsis_rollout,
    sepsis_study,
    sepsis_train,
    world_logs,
    world_value,
)
from wardround.files.errors import WardroundError, WardroundWarning

__version__ = "0.1.0"
__all__ = [
    "WardroundError",
    "WardroundWarning",
    "demo",
    "load",
    "sepsis_cohort",
    "sepsis_evaluate",
    "sepsis_explain",
    "sepsis_recommend",
    "sepsis_rollout",
    "sepsis_study",
    "sepsis_train",
    "world_logs",
    "world_value",
]
