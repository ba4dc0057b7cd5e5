"""Training that was interrupted carries on from its last epoch, and ends as it would have."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from wardround.files.code import DECIDING_LIBRARIES, code_checksum, installed
from wardround.files.outputs import whole_file
from wardround.learning.adamw import AdamW

_SECONDS_BETWEEN = 10.0


@dataclass
class Run:
    """All that an epoch changes."""

    network: nn.Module
    optimizer: AdamW
    rng: np.random.Generator
    history: list[tuple[int, int, float, float]] = field(default_factory=list)
    """epoch, updates so far, training loss, validation loss"""
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def generator(self) -> torch.Generator:
        device = next(self.network.parameters()).device
        return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


class Checkpoint:
    def __init__(self, path: Path, *made_from: str) -> None:
        """One that was made from anything else, or by other code or libraries, is not used."""
        made_from += (code_checksum(), json.dumps(installed(*DECIDING_LIBRARIES)))
        self._path, self._key = path, hashlib.sha256("\n".join(made_from).encode()).hexdigest()
        self._saved = time.monotonic()

    def keep(self, run: Run) -> None:
        if time.monotonic() - self._saved < _SECONDS_BETWEEN:
            return
        parts = {"now": run.network.state_dict(), "best": run.best_weights, "adamw": run.optimizer.state}
        parts["torch"] = {"random": run.generator.get_state()}
        arrays = {f"{part}/{name}": each.cpu().clone() for part, named in parts.items() for name, each in named.items()}
        facts = [run.history, run.best_epoch, run.rng.bit_generator.state, run.optimizer.learning_rate]
        with whole_file(self._path) as unfinished:
            unfinished.write_bytes(save(arrays, {self._key: json.dumps(facts)}))
        self._saved = time.monotonic()

    def restore(self, run: Run) -> None:
        """The run is at its start, and its first weights are part of what it is made from."""
        self._key += hashlib.sha256(
            save({name: each.cpu() for name, each in run.network.state_dict().items()})
        ).hexdigest()
        parts: dict[str, dict[str, Any]] = {}
        try:
            with safe_open(self._path, "pt") as file:
                history, best_epoch, rng, learning_rate = json.loads(file.metadata()[self._key])
                for key in file.keys():  # noqa: SIM118, since it is no dict
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except (OSError, KeyError, SafetensorError):
            return
        run.history, run.best_epoch, run.best_weights = [tuple(row) for row in history], best_epoch, parts.pop("best")
        run.network.load_state_dict(parts.pop("now"))
        run.generator.set_state(parts.pop("torch")["random"])
        run.rng.bit_generator.state = rng
        run.optimizer.learning_rate = learning_rate
        for name, each in parts["adamw"].items():
            run.optimizer.state[name].copy_(each)
