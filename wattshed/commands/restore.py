"""`wattshed restore`: give everything back with no operator running."""

import typer

from wattshed.options import Context, Kubeconfig, OperatorNamespace


def restore(
    kubeconfig: Kubeconfig = None, context: Context = None, namespace: OperatorNamespace = None
) -> None:
    """Undo what Wattshed did, with no operator running.

    Powers on, uncordons, ungates and unthrottles all that it touched.
    """
    import asyncio

    from controller.kube.client import connect
    from controller.kube.credentials import own_namespace
    from controller.operator import restore as restoring

    async def give_back() -> None:
        async with connect(kubeconfig, context) as api:
            await restoring.restore(api, namespace or own_namespace(), typer.echo)

    asyncio.run(give_back())
