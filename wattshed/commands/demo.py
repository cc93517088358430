"""`wattshed demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    seconds: Annotated[
        float, typer.Option(min=20, max=600, help="The day's length. Below 60, delays cost energy.")
    ] = 120,
    policy: Annotated[str, typer.Option(help="The envelope's policy.")] = "adaptive",
    keep: Annotated[bool, typer.Option("--keep", help="Keep the cluster until Ctrl-C.")] = False,
    kubernetes_version: Annotated[
        str | None, typer.Option(help="The version to fetch from conda-forge, such as 1.33.")
    ] = None,
    binaries: Annotated[
        Path | None,
        typer.Option(help="A folder with etcd and Kubernetes' programs, in place of fetching."),
    ] = None,
) -> None:
    """Watch a solar day on a local control plane with simulated nodes."""
    from simulator.local.binaries import Binaries
    from wattshed.demo.run import run_demo

    run_demo(policy, seconds, Binaries(kubernetes_version, binaries), keep=keep)
