"""`wattshed restore`: give everything back with no operator running."""

import typer

from wattshed.options import Context, Kubeconfig, OperatorNamespace


def restore(
    kubeconfig: Kubeconfig = None, context: Context = None, namespace: OperatorNamespace = None
) -> None:
    """Power on, uncordon, ungate and unthrottle all that Wattshed touched."""
    import asyncio

    from controller.kube.client import connect
    from controller.kube.credentials import own_namespace
    from controller.operator import restore as restoring

    async def give_back() -> None:
        async with connect(kubeconfig, context) as api:
            await restoring.restore(api, namespace or own_namespace(), typer.echo)

    asyncio.run(give_back())
