"""Gradient-weighted attention relevance (Chefer 2021), as in the paper's equations 7 to 9."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wardround.arrays import Floats
from wardround.learning.batching import Windows
from wardround.policies.explanations.decision import Decision


def token_relevance(decision: Decision) -> Floats:
    """Each token's share in the logit of the recommended action, as [steps, tokens a step]."""
    network = decision.policy.network
    maps: list[Tensor] = []
    with torch.enable_grad():
        logits = network(decision.steps, Windows(np.array([0]), np.array([decision.length])), maps=maps)
        gradients = torch.autograd.grad(logits[-1, decision.action], maps)
    asking = (decision.length - 1) * len(network.tokens) + network.answer_token
    shares = propagate([each[0].detach() for each in maps], [each[0] for each in gradients], asking)
    return shares.reshape(decision.length, -1)


def propagate(maps: Sequence[Tensor], gradients: Sequence[Tensor], asking: int) -> Floats:
    """From each layer's [heads, tokens, tokens] attention and its gradient, every token's share for one token."""
    tokens = maps[0].shape[-1]
    relevance = np.eye(tokens)
    for attention, gradient in zip(maps, gradients, strict=True):
        relevance += (attention * gradient).clamp(min=0).mean(dim=0).cpu().double().numpy() @ relevance
    gained = (relevance - np.eye(tokens))[asking]
    # Early tokens are seen by more positions, which alone would make them look relevant.
    gained /= np.maximum(asking + 1 - np.arange(tokens), 1)
    shares: Floats = gained / gained.sum() if gained.any() else np.eye(tokens)[asking]
    return shares
