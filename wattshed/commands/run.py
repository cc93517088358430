"""`wattshed run`: the operator."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from wattshed.options import Context, Kubeconfig, OperatorNamespace


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def run(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
    metrics_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serves /metrics, /healthz and /readyz.")
    ] = "127.0.0.1:8080",
    webhook_address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Serves the admission webhook that WorkloadPolicies need. With a kubeconfig, "
            "API servers are told to call this very address.",
        ),
    ] = None,
    node_name: Annotated[
        str | None, typer.Option(envvar="NODE_NAME", help="The node it runs on, which stays on.")
    ] = None,
    leader_elect: Annotated[
        bool, typer.Option(help="Act only while holding the Lease. Needed with two replicas.")
    ] = True,
    lease_seconds: Annotated[
        int, typer.Option(min=3, help="How long a standby waits for a silent leader.")
    ] = 15,
    writes_per_second: Annotated[
        float, typer.Option(min=0, help="A cap on writes to the API server; 0 sets none.")
    ] = 0,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False)] = LogLevel.INFO,
) -> None:
    """Run the operator: place pods, switch nodes and serve metrics."""
    # Before NumPy loads: a fork can hang while another thread is using OpenBLAS's pool of threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from controller.kube.credentials import own_namespace
    from controller.operator.main import main
    from controller.operator.replica import Options

    options = Options(
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace or own_namespace(),
        metrics_address=metrics_address,
        webhook_address=webhook_address,
        own_node=node_name,
        leader_elect=leader_elect,
        lease_seconds=lease_seconds,
        writes_per_second=writes_per_second,
    )
    main(options, log_level.upper())
