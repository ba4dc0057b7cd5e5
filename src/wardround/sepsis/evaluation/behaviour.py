"""A calibrated model of what the clinicians do."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.arrays import Floats, Indices
from wardround.learning.perceptron import perceptron
from wardround.sepsis.evaluation.logs import Histories
from wardround.sepsis.evaluation.row_fitting import Rows, fit_rows

_WIDTH = 128
_TEMPERATURES = np.geomspace(0.5, 4, 64)
_BLENDS = np.linspace(0, 1, 11)
# Log loss hardly notices a rare action that is called far too rare, but dividing by its chance does. So a flatter
# guess is mixed in, and more of it with fewer decisions to learn from.
_DOUBT, _DOUBTFUL_DECISIONS, _DOUBTFUL_TEMPERATURE = (0.02, 0.1), 2000, 3
_BINS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def clinicians_chances(histories: Histories, actions: Indices, count: int, rows: Rows) -> Floats:
    """Every row's chance of each action. The checked rows choose the epoch, the temperature and the blend.

    One network reads the present, and one the past too. Where the past is noise, every step's weight would carry it.
    """
    present, whole = (
        _chances(inputs, torch.as_tensor(actions), count, rows) for inputs in (histories.present, histories.whole)
    )
    taken = rows.checked, actions[rows.checked]
    blend = max(_BLENDS, key=lambda share: np.log(share * whole[taken] + (1 - share) * present[taken]).sum())
    chances: Floats = blend * whole + (1 - blend) * present
    return chances


def _chances(inputs: Tensor, logged: Tensor, count: int, rows: Rows) -> Floats:
    head, (taught, checked, _) = nn.Linear(_WIDTH, count), rows
    # It starts as the actions' frequencies, which is all that few stays can support.
    nn.init.zeros_(head.weight)
    head.bias.data = (torch.bincount(logged[taught], minlength=count) + 0.5).log()
    network = nn.Sequential(perceptron(inputs.shape[1], _WIDTH, 2), head)

    def loss(batch: Tensor) -> Tensor:
        return functional.cross_entropy(network(inputs[batch]), logged[batch], reduction="sum")

    fit_rows(network, loss, rows)
    with torch.no_grad():
        logits: Tensor = network(inputs).double()
    doubt = float(np.clip(_DOUBTFUL_DECISIONS / len(taught), *_DOUBT))

    def tempered(scores: Tensor, temperature: float) -> Tensor:
        sure, unsure = ((scores / (temperature * each)).softmax(dim=1) for each in (1, _DOUBTFUL_TEMPERATURE))
        return torch.lerp(sure, unsure, doubt).clamp(min=1e-12)

    best = min(
        _TEMPERATURES, key=lambda t: functional.nll_loss(tempered(logits[checked], t).log(), logged[checked]).item()
    )
    return tempered(logits, best).numpy()


def calibration(chances: Floats, actions: Indices) -> pd.DataFrame:
    """Among actions given a similar chance: that chance, and how often they were taken."""
    was_taken = np.arange(chances.shape[1]) == actions[:, None]
    pairs = pd.DataFrame({"predicted": chances.ravel(), "observed": was_taken.ravel()})
    bins = pairs.groupby(np.digitize(chances.ravel(), _BINS))
    return bins.mean().assign(cases=bins.size()).reset_index(drop=True)


def log_losses(chances: Floats, actions: Indices) -> dict[str, float]:
    """The model's, and that of knowing only how common each action is."""
    shares = np.bincount(actions) / len(actions)
    return {
        "log_loss": -np.log(chances[np.arange(len(actions)), actions]).mean(),
        "baseline_log_loss": -np.log(shares[actions]).mean(),
    }
