"""A program that follows the released manual finds every name that it uses."""

import inspect
import tomllib
from pathlib import Path

import pandas as pd
from typer.main import get_command

import wardround
from tests.shortcuts import blank_figures, brief_fits
from tests.stored.test_formats import unpacked
from wardround.cli import app
from wardround.console.guard import Access
from wardround.console.server import make_app

NAMES = tomllib.loads(Path(__file__).with_name("documented_names.toml").read_text())


def test_functions_take_their_arguments():
    for name, shown in NAMES["functions"].items():
        signature = inspect.signature(getattr(wardround, name))
        in_order = [argument for argument in shown.split() if not argument.endswith("=")]
        assert list(signature.parameters)[: len(in_order)] == in_order, name
        signature.bind_partial(**{argument.removesuffix("="): None for argument in shown.split()})


def test_commands_take_their_flags():
    for name, shown in NAMES["commands"].items():
        command = get_command(app)
        for word in name.split():
            command = command.commands[word]
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(shown.split()) <= flags, name


@blank_figures()
@brief_fits()
def test_released_studies_run_again_and_have_their_columns_and_routes(tmp_path):
    root = unpacked("format-1-8c8e7e9", tmp_path)
    for name, study in (("sepsis", wardround.sepsis_study), ("encounters", wardround.encounters_study)):
        study(root / "raw", root / name, config=root / name / "settings.toml", jobs=1, cache="none")
    for file, shown in NAMES["columns"].items():
        assert set(shown.split()) <= set(pd.read_csv(root / file)), file
    paths = make_app(root, Access(), "cpu").openapi()["paths"]
    for method, shown in NAMES["routes"].items():
        assert all(method in paths[f"/api/{route}"] for route in shown.split())
