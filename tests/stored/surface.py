"""The public surface, one name a line. For a release, with its code: python -m tests.stored.surface > FILE"""

import dataclasses
import inspect
import sys
import tarfile
import tempfile
from pathlib import Path

from typer.main import get_command

import wardround
from wardround.cli import app
from wardround.console.guard import Access
from wardround.console.server import make_app


def functions():
    for name in wardround.__all__:
        yield f"name {name}"
        if inspect.isfunction(each := getattr(wardround, name)) or dataclasses.is_dataclass(each):
            for place, argument in enumerate(inspect.signature(each).parameters.values()):
                is_positional = argument.kind == argument.POSITIONAL_OR_KEYWORD
                yield f"argument {name} {argument.name}" + (f" at {place}" if is_positional else "")


def flags(command, path="wardround"):
    yield from (f"flag {path} {name}" for each in command.params for name in (*each.opts, *each.secondary_opts))
    for name, each in getattr(command, "commands", {}).items():
        yield from flags(each, f"{path} {name}")


def fields(schema, known):
    schema = known[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for name, each in schema.get("properties", {}).items():
        yield from (f"{name}.{inner}".rstrip(".") for inner in ("", *fields(each, known)))
    for each in (schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())):
        yield from fields(each, known) if isinstance(each, dict) else ()


def routes(folder):
    api = make_app(folder, Access(), "cpu").openapi()
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            names = [each["name"] for each in route.get("parameters", ())]
            for side, body in (("takes", route.get("requestBody", {})), ("gives", route["responses"]["200"])):
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                names += [f"{side} {name}" for name in fields(schema, api["components"]["schemas"])]
            yield from (f"route {method} {path} {name}" for name in names)


def columns(study):
    for path in (*study.glob("*/*.csv"), *study.glob("*/figures/*.csv"), *study.glob("sepsis/cohort/*.csv")):
        yield from (f"column {path.relative_to(study)} {name}" for name in path.read_text().split("\n")[0].split(","))


def surface(folder):
    """Of both studies, as a release stored them and today's code makes them again."""
    with tarfile.open(Path(__file__).with_name("format-1-8c8e7e9.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    for name, study in (("sepsis", wardround.sepsis_study), ("encounters", wardround.encounters_study)):
        study(folder / "raw", folder / name, config=folder / name / "settings.toml", jobs=1, cache="none")
    return {*functions(), *flags(get_command(app)), *routes(folder), *columns(folder)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.stdout.writelines(f"{line}\n" for line in sorted(surface(Path(scratch))))
