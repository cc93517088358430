"""`wattshed wake`: have nodes on for a while, for patching or an upgrade."""

from functools import partial
from typing import Annotated

import typer

from controller.errors import UserError
from wattshed.options import Context, Kubeconfig, OperatorNamespace, on_cluster, seconds_of

Selector = Annotated[
    str, typer.Option("--selector", "-l", help="A label selector, as for kubectl. Default: all.")
]
For = Annotated[str, typer.Option("--for", help="How long each node stays on, once it is on.")]
Batch = Annotated[
    int | None,
    typer.Option(min=1, help="Wake this many at a time; the next follow when their time is over."),
]
Wait = Annotated[bool, typer.Option(help="Show progress until the last node is on.")]
Cancel = Annotated[bool, typer.Option("--cancel", help="Let the nodes go again, now.")]


def wake(
    selector: Selector = "",
    duration: For = "2h",
    batch: Batch = None,
    wait: Wait = True,
    cancel: Cancel = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Wake nodes for a while, such as for patching.

    The operator wakes them within their envelope and its boot budget, and lets them go afterwards,
    also if this command is interrupted.
    """
    from controller.kube.credentials import own_namespace
    from wattshed import waking

    if cancel:
        on_cluster(kubeconfig, context, partial(waking.cancel, selector=selector))
        return
    seconds = seconds_of("--for", duration)
    if seconds < 1:
        raise UserError("--for: give at least 1s")
    order = waking.Order(selector, seconds, batch, wait, namespace or own_namespace())
    on_cluster(kubeconfig, context, partial(waking.wake, order=order))
