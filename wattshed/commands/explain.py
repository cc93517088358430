"""`wattshed explain`."""

from typing import Annotated

import typer

from wattshed.options import (
    Context,
    Format,
    Kubeconfig,
    OperatorNamespaceInFull,
    Output,
    on_cluster,
)


def explain(
    target: Annotated[list[str], typer.Argument(metavar="pod/NAME | job/NAME | node/NAME")],
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="The pod's or job's. Default: the context's."),
    ] = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    operator_namespace: OperatorNamespaceInFull = None,
) -> None:
    """Say why a pod waits or a node is on.

    Also says until when, and what would change that.
    """
    from controller.kube.client import Api
    from controller.kube.credentials import context_namespace, own_namespace
    from wattshed.inspection.explain import targets
    from wattshed.inspection.explain.explanation import Commands, Explanation, print_explanation

    wanted = targets.parse_target(target)
    given = {"kubeconfig": kubeconfig, "context": context}
    commands = Commands([f"--{flag}={value}" for flag, value in given.items() if value])

    async def look(api: Api) -> Explanation:
        home = namespace or context_namespace(kubeconfig, context)
        operator = operator_namespace or own_namespace()
        return await targets.explain(api, wanted, home, operator, commands)

    found = on_cluster(kubeconfig, context, look)
    if output is Format.JSON:
        typer.echo(found.model_dump_json(indent=2, exclude_none=True))
    else:
        print_explanation(found)
