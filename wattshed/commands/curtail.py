"""`wattshed curtail`: draw less from the grid for a while."""

import sys
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer

from controller.errors import UserError
from wattshed.options import Context, Format, Kubeconfig, OperatorNamespace, Output, on_cluster

_TIME = (
    "17:00 or 2027-07-12T17:00, by the clock of the envelope's timeZone unless it has an offset."
)
Envelope = Annotated[str | None, typer.Argument(help="Default: the only PowerEnvelope.")]
To = Annotated[str | None, typer.Option(help="The most to draw from the grid, such as 3kW.")]
From = Annotated[str, typer.Option("--from", help=_TIME)]
Until = Annotated[str | None, typer.Option(help="Likewise.")]
For = Annotated[str | None, typer.Option("--for", help="Its length, in place of --until.")]
Name = Annotated[str | None, typer.Option(help="It replaces a curtailment of this name.")]
Repeat = Annotated[str | None, typer.Option(help="daily, weekdays, weekends, or such as Mon,Thu.")]
EvictBelow = Annotated[
    int | None,
    typer.Option(help="As a last resort, evict jobs below this priority without their consent."),
]
Cancel = Annotated[str | None, typer.Option(metavar="NAME", help="End or remove this one instead.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even at a terminal.")]


def curtail(
    envelope: Envelope = None,
    to: To = None,
    start: From = "now",
    until: Until = None,
    length: For = None,
    name: Name = None,
    repeat: Repeat = None,
    evict_below_priority: EvictBelow = None,
    cancel: Cancel = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Lower the grid limit for a while. It first says whether that can be met, and at what cost."""
    from controller.kube.credentials import own_namespace
    from wattshed.curtail import editing
    from wattshed.curtail.order import Order
    from wattshed.curtail.preview import preview, print_preview
    from wattshed.inspection.envelopes import list_envelopes

    if (to is None) == (cancel is None) or (cancel and dry_run):
        raise UserError("give either --to, such as --to 3kW, or only --cancel NAME")
    run = partial(on_cluster, kubeconfig, context)
    found = on_cluster(kubeconfig, context, partial(list_envelopes, only=envelope))
    if len(found) != 1:
        names = ", ".join(each.name for each in found) or "none"
        raise UserError(f"name a PowerEnvelope; the cluster has {names}")
    envelope, spec = found[0].name, found[0].spec
    if cancel is not None:
        run(partial(editing.cancel, envelope=envelope, name=cancel))
        typer.echo(f"Cancelled {cancel}.", err=True)
        return
    if spec is None:
        raise UserError(f"PowerEnvelope {envelope} cannot be read: {found[0].problem}")
    order = Order(to or "", start, until, length, name, repeat, evict_below_priority)
    new = order.curtailment(datetime.now(UTC), spec.zone)
    look = partial(
        preview, namespace=namespace or own_namespace(), name=envelope, spec=spec, new=new
    )
    shown = on_cluster(kubeconfig, context, look)
    if output is Format.JSON:
        typer.echo(shown.model_dump_json(indent=2, exclude_none=True))
    else:
        print_preview(shown)
    if dry_run:
        return
    if sys.stdin.isatty() and not yes:
        typer.confirm("Go ahead?", abort=True, err=True)
    run(partial(editing.add, envelope=envelope, new=new))
    typer.echo(f"Added {new.name} to {envelope}. `wattshed status` follows it.", err=True)
