"""`wattshed status`."""

from typing import Annotated

import typer

from wattshed.options import Context, Format, Kubeconfig, OperatorNamespace, Output, on_cluster


def status(
    envelope: Annotated[str | None, typer.Argument(help="Default: every PowerEnvelope.")] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Test each BMC, Secret, permission and telemetry query from this machine, "
            "without switching anything. Exits with 1 if one fails.",
        ),
    ] = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Show each envelope's power, nodes, pods and conditions."""
    from controller.kube.client import Api
    from controller.kube.credentials import own_namespace
    from wattshed.inspection.status.checks import Checks, run_checks
    from wattshed.inspection.status.overview import Overview, overview
    from wattshed.inspection.status.printing import print_checks, print_overview

    async def look(api: Api) -> Checks | Overview:
        gather = run_checks if check else overview
        return await gather(api, namespace or own_namespace(), envelope)

    found = on_cluster(kubeconfig, context, look)
    if output is Format.JSON:
        typer.echo(found.model_dump_json(indent=2, exclude_none=True))
    elif isinstance(found, Checks):
        print_checks(found)
    else:
        print_overview(found)
    if isinstance(found, Checks) and not found.passed:
        raise typer.Exit(1)
