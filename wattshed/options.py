"""The flags of every command that talks to a cluster."""

from pathlib import Path
from typing import Annotated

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
