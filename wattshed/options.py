"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option(help="Default: $KUBECONFIG, the pod's service account, or ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
_WHERE = (
    "Where the operator's Lease, Secrets and state are. Default: the pod's own, or wattshed-system."
)
OperatorNamespace = Annotated[
    str | None, typer.Option("--namespace", "--operator-namespace", "-n", help=_WHERE)
]
Aim = Annotated[
    Literal["GridEnergy", "Carbon", "Cost"] | None,
    typer.Option("--objective", help="What to use least of. Default: the scenario's own."),
]
# For a command whose -n is a pod's namespace.
OperatorNamespaceInFull = Annotated[str | None, typer.Option("--operator-namespace", help=_WHERE)]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="For a person, or for a program.")]
