"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option(help="Default: $KUBECONFIG, the pod's service account, or ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
OperatorNamespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        help="Where the operator's Lease, Secrets and state are. "
        "Default: the pod's own, or wattshed-system.",
    ),
]
Aim = Annotated[
    Literal["GridEnergy", "Carbon", "Cost"] | None,
    typer.Option("--objective", help="What to use least of. Default: the scenario's own."),
]
