"""From raw ICU records to dose recommendations and models of encounters. Research software, not a medical device.

The names in `__all__` are the public API. Everything in the subpackages is internal.
"""

from wardround.api.encounters import (
    encounters_audit,
    encounters_build,
    encounters_embed,
    encounters_evaluate,
    encounters_links,
    encounters_predict,
    encounters_search,
    encounters_study,
    encounters_train,
)
from wardround.api.general import check, demo, fetch, load, serve
from wardround.api.sepsis import (
    sepsis_cohort,
    sepsis_evaluate,
    sepsis_explain,
    sepsis_export,
    sepsis_recommend,
    sepsis_records,
    sepsis_review,
    sepsis_rollout,
    sepsis_study,
    sepsis_train,
)
from wardround.api.simulators import world_logs, world_value
from wardround.api.trials import sepsis_protocol, sepsis_trial
from wardround.files.errors import WardroundError, WardroundWarning
from wardround.files.frames import OwnTable

__version__ = "0.3.0"
__all__ = [
    "OwnTable",
    "WardroundError",
    "WardroundWarning",
    "check",
    "demo",
    "encounters_audit",
    "encounters_build",
    "encounters_embed",
    "encounters_evaluate",
    "encounters_links",
    "encounters_predict",
    "encounters_search",
    "encounters_study",
    "encounters_train",
    "fetch",
    "load",
    "sepsis_cohort",
    "sepsis_evaluate",
    "sepsis_explain",
    "sepsis_export",
    "sepsis_protocol",
    "sepsis_recommend",
    "sepsis_records",
    "sepsis_review",
    "sepsis_rollout",
    "sepsis_study",
    "sepsis_train",
    "sepsis_trial",
    "serve",
    "world_logs",
    "world_value",
]
