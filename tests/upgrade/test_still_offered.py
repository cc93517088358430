"""Every name that the last release offered is still offered. Both lists are read from the trees."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.cluster import ROOT

LIST_COMMANDS = """
import typer.main
from wattshed.cli import app

def show(command, path):
    print(path)
    for position, parameter in enumerate(command.params):
        is_argument = parameter.param_type_name == "argument"
        for name in [position] if is_argument else parameter.opts + parameter.secondary_opts:
            print(path, name)
    for name, child in getattr(command, "commands", {}).items():
        show(child, f"{path} {name}")

show(typer.main.get_command(app), "wattshed")
"""
LIST_POLICIES = "from policies.presets import PRESETS; print(*PRESETS, sep='\\n')"


def printed(tree, program):
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=tree, env=environment, text=True)


def commands_and_flags(tree):
    return printed(tree, LIST_COMMANDS).splitlines()


def policies(tree):
    return printed(tree, LIST_POLICIES).splitlines()


def metrics(tree):
    """Read from the reference page, which is generated from the code and checked against it."""
    page = (tree / "docs/reference/metrics.md").read_text()
    for name, kind, labels in re.findall(r"^\| `(\w+)` \| (\w+) \| (.*?) \|", page, re.M):
        yield f"{name} is a {kind}"
        yield from (f"{name} has the label {label}" for label in labels.split(", ") if label)


def crd_fields(tree):
    for path in tree.glob("deploy/crds/*.yaml"):
        spec = yaml.safe_load(path.read_text())["spec"]
        names = spec["names"]
        yield from (f"name {name}" for name in [names["plural"], *names.get("shortNames", ())])
        for version in spec["versions"]:
            top = f"{version['name']} {names['kind']}"
            yield from fields(version["schema"]["openAPIV3Schema"], top)
            columns = version.get("additionalPrinterColumns", ())
            yield from (f"{top} column {column['name']}" for column in columns)


def fields(schema, path):
    yield f"{path}: {schema.get('type')}"
    yield from (f"{path} may be {value}" for value in schema.get("enum", ()))
    for name, field in schema.get("properties", {}).items():
        if name not in schema.get("required", ()):
            yield f"{path}.{name} may be left out"
        yield from fields(field, f"{path}.{name}")
    if "items" in schema:
        yield from fields(schema["items"], f"{path}[]")


def helm_values(tree):
    return keys(yaml.safe_load((tree / "deploy/values.yaml").read_text()), "values")


def keys(value, path):
    yield path
    for key in value if isinstance(value, dict) else ():
        yield from keys(value[key], f"{path}.{key}")


@pytest.mark.parametrize(
    ("offered", "example"),
    [
        (commands_and_flags, "wattshed run --lease-seconds"),
        (policies, "adaptive"),
        (metrics, "wattshed_nodes has the label state"),
        (crd_fields, "v1alpha1 PowerEnvelope.spec.mode may be Observe"),
        (helm_values, "values.image.tag"),
    ],
)
def test_all_that_the_last_release_offered_still_is(released, offered, example):
    before = set(offered(released))
    assert example in before
    assert sorted(before - set(offered(ROOT))) == []
