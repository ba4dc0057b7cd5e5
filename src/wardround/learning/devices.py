"""Where, and in what precision, a network runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from threadpoolctl import threadpool_limits

from wardround.files.errors import require_one_of

# oneDNN keeps a kernel for each shape that it has met. Ours seldom repeat, and 1,024 of them take a gigabyte.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "32")

Precision = Literal["auto", "float32", "bfloat16"]
_SMALL_NETWORK = 1_000_000


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA when present."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return torch.device(require_one_of("device", name, ["auto", *present]))


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """In torch, numpy and scikit-learn. None changes nothing."""
    before = torch.get_num_threads()
    try:
        with threadpool_limits(count):
            torch.set_num_threads(count or before)
            yield
    finally:
        torch.set_num_threads(before)


def uses_bfloat16(device: torch.device, precision: Precision, weights: int) -> bool:
    """bfloat16 is slower than float32 without instructions for it, and on a CPU for a small network too."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return weights > _SMALL_NETWORK and bool(torch.cpu._is_avx512_bf16_supported())
