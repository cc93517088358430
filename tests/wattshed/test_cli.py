"""What holds for every command: help is quick, and a failure is one line."""

import os
import subprocess
import sys

import pytest
import typer

from simulator.local.credentials import write_certificate, write_key, write_kubeconfig
from simulator.local.processes import LOOPBACK, free_ports
from tests.support.cluster import ROOT
from wattshed.cli import app

# Each takes a tenth of a second or more to import. Typer itself loads pydantic.
SLOW = {"aiohttp", "kopf", "kubernetes", "numpy", "pandas", "scipy", "sklearn"}
HELP = """
import sys
from wattshed.cli import app
for words in sys.argv[1:]:
    app([*words.split(), "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def commands(command, words=""):
    yield words
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{words} {name}")


def python(*arguments, folder):
    env = os.environ | {"PYTHONPATH": str(ROOT), "KUBECONFIG": str(folder / "absent")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)


def test_help_loads_no_slow_library(tmp_path):
    every = list(commands(typer.main.get_command(app)))
    done = python("-c", HELP, *every, folder=tmp_path)

    assert done.stdout.count("Usage:") == len(every) > 10
    assert SLOW & set(done.stderr.split()) == set()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("demo --policy=fastest", "there is no policy 'fastest'"),
        ("demo --binaries=.", "no executable named kube-apiserver"),
        ("simulate absent.yaml --policy=adaptive --out=out", "absent.yaml"),
        ("restore", "cannot use kubeconfig"),
        ("restore --kubeconfig=nobody-listens", LOOPBACK),
    ],
)
@pytest.mark.slow
def test_a_failure_is_one_line_that_names_the_cause(tmp_path, words, cause):
    write_certificate(tmp_path / "ca.crt", write_key(tmp_path / "ca.key"))
    server = f"https://{LOOPBACK}:{free_ports(1)[0]}"
    write_kubeconfig(tmp_path / "nobody-listens", server, tmp_path / "ca.crt", "token")

    done = python("-m", "wattshed", *words.split(), folder=tmp_path)

    (line,) = done.stderr.splitlines()
    assert done.returncode != 0
    assert line.startswith("wattshed: ") and cause in line
