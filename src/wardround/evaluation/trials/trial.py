"""From eligible stays and some strategies to the tables of a trial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.evaluation.estimators.episodes import effective_size
from wardround.evaluation.inference.bootstrap import ERROR_RATE
from wardround.evaluation.nuisance.choice import NuisanceModels
from wardround.evaluation.scale import Scale
from wardround.evaluation.trials.arms import Arm
from wardround.evaluation.trials.contrasts import Contrasts, Result
from wardround.evaluation.trials.feasibility import lack
from wardround.evaluation.trials.outcomes import Outcomes
from wardround.evaluation.trials.participants import Participants
from wardround.evaluation.trials.sequential import weighted_mean
from wardround.files.errors import WardroundError, warn
from wardround.files.progress import progress_bar
from wardround.trajectories.returns import returns_to_go
from wardround.trajectories.sites import large_sites
from wardround.trajectories.table import Trajectories
from wardround.trajectories.treatments import USUAL_CARE

_PLACEBO_MARGIN = 0.01


def observed_outcomes(table: Trajectories) -> tuple[Floats, Scale]:
    """Survival, NaN where it is unknown; or else the return."""
    if "died" not in table.rows:
        returns = returns_to_go(table)[table.stays.first]
        return returns, Scale(False, returns.min(), returns.max())
    if np.isnan(survived := 1 - table.values(["died"])[table.stays.first, 0]).all():
        raise WardroundError(f"{table.name} has no stay with a known outcome. Fill in the column died.")
    return survived, Scale(True, 0, 1)


def analyse(arms: Sequence[Arm], people: Participants, models: NuisanceModels) -> dict[str, pd.DataFrame]:
    """estimates, contrasts, sites and placebo."""
    observed, scale = observed_outcomes(people.table)
    outcomes, everyone = Outcomes(people, observed, models), np.ones(people.count)
    if unknown := (~outcomes.is_known).sum():
        warn(f"{unknown:,} stays have an unknown outcome. It is taken to be missing at random, given their records.")
    results, followers = {USUAL_CARE: Result(outcomes.usual_care, everyone, None)}, {USUAL_CARE: everyone}
    with progress_bar("Fitting the outcome models", len(arms)) as advance:
        for done, arm in enumerate(arms):
            advance(done, "")
            by_stay = np.full(people.count, np.nan) if (found := lack(arm)) else outcomes.under(arm)
            results[arm.strategy.name] = Result(by_stay, arm.weights[-1], found)
            followers[arm.strategy.name] = arm.followers[-1] * 1.0
    contrasts = Contrasts(results, people.person, scale, people.seed)
    estimates = [
        {
            "strategy": name,
            **contrasts.value(name)._asdict(),
            "ess": effective_size(each.weights),
            "weighted": np.nan if each.lack else weighted_mean(outcomes.usual_care, each.weights),
            "crude": np.nan if each.lack else weighted_mean(observed, followers[name] * outcomes.is_known),
        }
        for name, each in results.items()
    ]

    # No treatment can change a prognosis that was made at time zero, so its weighted difference should be zero.
    prognosis, placebo = outcomes.predicted_at(people.table.stays.first), []
    prognosis -= prognosis.mean()
    for name, each in results.items():
        if name != USUAL_CARE and not each.lack:
            gap = contrasts.interval(prognosis * (each.weights / each.weights.mean() - 1), ERROR_RATE / len(arms))
            fails = max(gap.low, -gap.high) > 0 and abs(gap.value) > _PLACEBO_MARGIN * (scale.highest - scale.lowest)
            placebo.append((name, weighted_mean(prognosis, followers[name]), *gap, fails))
            if fails:
                warn(f"The placebo check fails for '{name}': its weights do not balance the prognosis at time zero.")
    return {
        "estimates": pd.DataFrame(estimates),
        "contrasts": contrasts.table(),
        "sites": contrasts.by_site(large_sites(people.first_rows)),
        "placebo": pd.DataFrame(placebo, columns=["strategy", "crude", "difference", "low", "high", "fails"]),
    }
