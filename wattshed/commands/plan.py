"""`wattshed plan`."""

from pathlib import Path
from typing import Annotated

import typer

from controller.errors import UserError
from wattshed.options import Context, Format, Kubeconfig, OperatorNamespace, Output, on_cluster


def plan(
    envelope: Annotated[str | None, typer.Argument(help="Default: every PowerEnvelope.")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            help="Score the PowerEnvelopes in this file against the present work, "
            "without applying them. Repeat it to compare; - is standard input.",
        ),
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(min=0.01, max=168, help="How far to look. Default: as far as the plan goes."),
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Also write a page to this file.")] = None,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Show the operator's plan as a timeline, or score candidate envelopes."""
    from controller.kube.client import Api
    from controller.kube.credentials import context_namespace, own_namespace
    from wattshed.plan.candidates import read_candidates
    from wattshed.plan.terminal import print_plans
    from wattshed.plan.timeline import Plans

    if files and envelope:
        raise UserError(f"give an envelope's name or -f, not both; for a file, say -f {envelope}")
    candidates = read_candidates(files or ())

    async def look(api: Api) -> Plans:
        if candidates:
            from wattshed.plan.rehearsing import rehearse

            return await rehearse(api, namespace or own_namespace(), candidates, hours)
        from wattshed.inspection.objects import if_allowed
        from wattshed.plan.live import live_plans
        from wattshed.plan.own import own_plans

        whole = await if_allowed(
            live_plans(api, namespace or own_namespace(), envelope, hours), None
        )
        if whole is not None:
            return whole
        return await own_plans(api, namespace or context_namespace(kubeconfig, context), hours)

    plans = on_cluster(kubeconfig, context, look)
    if html:
        from wattshed.plan.page import render

        html.write_text(render(plans), encoding="utf-8")
        typer.echo(f"Wrote {html}", err=True)
    if output is Format.JSON:
        typer.echo(plans.model_dump_json(indent=2, exclude_none=True))
    else:
        print_plans(plans)
