"""Finding what the files of a package offer, so that a new one needs no other edit."""

import importlib
import pkgutil
from typing import Any


def discover(package: str, name: str) -> list[Any]:
    """Everything in the list `name` of each of the package's modules."""
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    return [each for module in found for each in getattr(importlib.import_module(module.name), name, ())]
