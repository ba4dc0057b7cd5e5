"""The `sepsis trial` and `sepsis protocol` commands as functions."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from wardround.files.errors import WardroundError, recording_warnings, require_one_of

if TYPE_CHECKING:
    from wardround.api.results import Location
    from wardround.evaluation.trials.strategies import StrategyFunction
    from wardround.files.frames import TableLike
    from wardround.studies.trial.trial import Trial


@recording_warnings()
def sepsis_trial(
    data: TableLike,
    strategies: Mapping[str, StrategyFunction] | None = None,
    out: Location | None = None,
    steps: int = 6,
    *,
    protocol: Location | None = None,
    propensity_model: Any = None,
    outcome_model: Any = None,
    memory: str | int | None = None,
    cache: Location | None = None,
    **settings: Any,
) -> Trial:
    """Emulate a trial between strategies and usual care, from a raw folder, a cohort or a table.

    A strategy is a function. It gets trajectory rows, with the treatment that was about to be given and no outcome, and
    returns a dict or DataFrame of the treatment columns that it changes. It holds for the first `steps` decisions.
    A `protocol` gives eligibility rules and strategies without Python.
    """
    from wardround.cohorts.protocol.protocol import Protocol
    from wardround.evaluation.nuisance.choice import NuisanceModels
    from wardround.sources.resources import Resources
    from wardround.studies.trial.trial import Question, TrialSettings, run_trial

    if not isinstance(strategies or {}, Mapping):
        raise WardroundError("Give the strategies as a dict of functions by name, or a protocol's file as protocol.")
    chosen, resources = (
        TrialSettings.gather(settings | {"steps": steps}),
        Resources.gather({"memory": memory, "cache": cache}),
    )
    models = NuisanceModels.gather({"propensity_model": propensity_model, "outcome_model": outcome_model})
    asked = Protocol(protocol) if protocol else None
    with TemporaryDirectory() if out is None else nullcontext(str(out)) as folder:
        return run_trial(
            data,
            Question(strategies or {}, asked, chosen, resources, models),
            Path(folder),
            writes_report=out is not None,
        )


def sepsis_protocol(name: str, out: Location) -> Path:
    """Copy a ready protocol, clovers or classic, to a new file that you can edit."""
    from wardround.cohorts.protocol.file import READY, ProtocolFile
    from wardround.files.outputs import whole_file

    text = ProtocolFile.open(require_one_of("ready protocol", name, READY)).text
    if (path := Path(out)).exists():
        raise WardroundError(f"{path} exists already. Give a new file's name.")
    with whole_file(path) as unfinished:
        unfinished.write_text(text, encoding="utf-8")
    return path
