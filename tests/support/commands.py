"""`wattshed` commands, run in this process against a test's cluster."""

import json
import shlex

from typer.testing import CliRunner

from wattshed.cli import app


class Commands:
    """A refusal is raised as the UserError that the command line prints as one line."""

    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def run(self, *words, stdin=None):
        arguments = [*map(str, words), f"--kubeconfig={self.kubeconfig}"]
        return CliRunner().invoke(app, arguments, stdin, {"COLUMNS": "100"}, False)

    def text(self, *words, stdin=None):
        done = self.run(*words, stdin=stdin)
        assert done.exit_code == 0, done.output
        return done.stdout

    def json(self, *words, stdin=None):
        return json.loads(self.text(*words, "-o", "json", stdin=stdin))


def follow_advice(cluster, explanation, phrase):
    """Run the one kubectl command of an explanation that has this phrase, as it is printed."""
    commands = [each.get("command", "") for each in explanation["remedies"]]
    (command,) = [each for each in commands if phrase in each]
    program, *arguments = shlex.split(command)
    assert program == "kubectl" and f"--kubeconfig={cluster.kubeconfig}" in arguments
    cluster.kubectl(*arguments)
