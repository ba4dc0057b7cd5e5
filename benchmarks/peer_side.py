"""The peers' half of the benchmarks, for a Python that has them: FUNCTION DATA.npz MODEL SEED RESULT.npz"""

import importlib.util
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import d3rlpy
import numpy as np
import torch
from d3rlpy import algos
from torch import nn

# Its defaults are for Atari, and would hardly start to learn here. These match ours where both have the setting.
SHARED = {"batch_size": 256, "gamma": 0.99, "target_update_interval": 128}
UPDATES, CONTEXT, BATCH = 3000, 20, 64


def fitted(config, data, updates):
    """The learner, and the seconds that its updates took."""
    dataset = d3rlpy.dataset.MDPDataset(*(data[name] for name in ("states", "actions", "rewards", "ends")))
    learner, start = config.create(), time.perf_counter()
    learner.fit(dataset, updates, updates, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    return learner, time.perf_counter() - start


def q_learner(data, model):
    updates = int(data.get("updates", UPDATES))
    shared, caution = (
        SHARED | {"learning_rate": float(data.get("learning_rate", 1e-3))},
        float(data.get("caution", 0.3)),
    )
    configs = {
        "ddqn": algos.DoubleDQNConfig(**shared),
        "bcq": algos.DiscreteBCQConfig(**shared, action_flexibility=caution),
        "cql": algos.DiscreteCQLConfig(**shared, alpha=caution),
    }
    learner, seconds = fitted(configs[model], data, updates)
    return {"actions": learner.predict(data["every_state"]), "rate": updates * SHARED["batch_size"] / seconds}


def decision_transformer(data, model):
    updates = int(data["updates"])
    config = algos.DiscreteDecisionTransformerConfig(
        batch_size=BATCH,
        context_size=CONTEXT,
        max_timestep=CONTEXT,
        encoder_factory=d3rlpy.models.VectorEncoderFactory([128], exclude_last_activation=True),
        position_encoding_type=d3rlpy.PositionEncodingType.SIMPLE,
        final_tokens=updates * BATCH * CONTEXT // 2,
    )
    learner, seconds = fitted(config, data, updates)
    network, losses = learner.impl.modules.transformer.eval(), []
    for rows in np.split(np.arange(len(data["held_ends"])), np.flatnonzero(data["held_ends"])[:-1] + 1):
        # Padded in front, as it was trained.
        parts = [data["held_states"][rows], data["held_actions"][rows], np.ones((len(rows), 1)), 1 + rows - rows[0]]
        states, actions, is_real, steps = (
            torch.tensor(np.pad(part, [(CONTEXT - len(rows), 0), *[(0, 0)] * (part.ndim - 1)]))[None] for part in parts
        )
        returns = (is_real * data["held_rewards"][rows[-1]]).float()
        with torch.no_grad():
            logits = network(states, actions, returns, steps, 1 - is_real.float())[1]
        losses.append(nn.functional.cross_entropy(logits[0], actions[0], reduction="none")[-len(rows) :])
    return {"loss": torch.cat(losses).mean().item(), "rate": updates * BATCH / seconds}


def pyhealth_layer():
    """From its own file. The package around it needs pandas 1, and the layer needs only torch."""
    sys.modules.update(
        {f"pyhealth.{name}": MagicMock(BaseModel=object) for name in ("datasets", "models", "tokenizer")}
    )
    path = Path(importlib.util.find_spec("pyhealth").origin).parent / "models" / "transformer.py"
    spec = importlib.util.spec_from_file_location("pyhealth_transformer", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.TransformerLayer


def encounter_transformer(data, model):
    """One epoch, with each batch padded to its longest encounter, as PyHealth does."""
    tokens, died, width = torch.tensor(data["tokens"]), torch.tensor(data["died"]).float(), int(data["width"])
    embedding, head = nn.Embedding(int(tokens.max()) + 1, width, padding_idx=0), nn.Linear(width, 1)
    layer = pyhealth_layer()(width, heads=1, dropout=0.1, num_layers=int(data["blocks"]))
    optimizer, start = torch.optim.Adam(nn.ModuleList([embedding, layer, head]).parameters()), time.perf_counter()
    for chosen in torch.randperm(len(tokens)).split(BATCH):
        batch = tokens[chosen][:, : int((tokens[chosen] > 0).sum(dim=1).max())]
        logits = head(layer(embedding(batch), batch > 0)[1])[:, 0]
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, died[chosen]).backward()
        optimizer.step()
    return {"rate": len(tokens) / (time.perf_counter() - start)}


if __name__ == "__main__":
    function, path, model, seed, out = sys.argv[1:]
    d3rlpy.seed(int(seed))
    np.savez(out, **globals()[function](dict(np.load(path)), model))
