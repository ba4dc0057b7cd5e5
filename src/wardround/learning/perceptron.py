"""Plain hidden layers."""

from itertools import pairwise

from torch import nn


def perceptron(inputs: int, width: int, layers: int) -> nn.Sequential:
    sizes = pairwise([inputs, *[width] * layers])
    return nn.Sequential(*(part for size in sizes for part in (nn.Linear(*size), nn.GELU())))
