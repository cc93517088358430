"""`wattshed forecast`: look at a forecast file, or put it into an envelope."""

from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from controller.errors import UserError
from wattshed.forecast.flags import File, FileFlags, OptionalFile
from wattshed.options import (
    Context,
    Kubeconfig,
    OperatorNamespace,
    on_cluster,
    seconds_of,
    with_flag_groups,
)

if TYPE_CHECKING:
    from controller.forecasts.files import ReadOptions
    from policies.model.series import Series

Step = Annotated[str | None, Option(help="Resample to this step, such as 15m, conserving energy.")]

forecast = typer.Typer(
    help="Show a forecast file, or apply it.", no_args_is_help=True, rich_markup_mode=None
)


@forecast.command()
@with_flag_groups
def show(
    file: OptionalFile = None,
    *,
    reading: FileFlags,
    envelope: Annotated[
        str | None, Option(help="In place of a file: what this PowerEnvelope plans on.")
    ] = None,
    step: Step = None,
    output: Annotated[
        Literal["chart", "csv"], Option("--output", "-o", help="CSV is in UTC, by period start.")
    ] = "chart",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Show a forecast as Wattshed reads it, from a file or from an envelope."""
    from wattshed.forecast import showing

    options = reading.options()
    zone = options.zone()
    if file and not envelope:
        series = _read(file, options, step)
    elif envelope and not file:
        from controller.kube.credentials import own_namespace
        from wattshed.forecast.stored import stored_forecast

        home = namespace or own_namespace()
        series, site_zone = on_cluster(
            kubeconfig, context, lambda api: stored_forecast(api, envelope, options.quantity, home)
        )
        series, zone = _in_steps(series, step), zone or site_zone
    else:
        raise UserError("give either a file or --envelope")
    if output == "csv":
        typer.echo(showing.as_csv(series, options.quantity))
    else:
        showing.print_chart(series, options.quantity, zone or UTC)


@forecast.command()
@with_flag_groups
def apply(
    file: File,
    envelope: Annotated[str, Option(help="The PowerEnvelope to put it in.")],
    reading: FileFlags,
    step: Step = None,
    merge: Annotated[bool, Option("--merge", help="Keep the times that the file lacks.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Replace an envelope's forecast of power, carbon or price with the one in a file."""
    from wattshed.forecast.applying import apply_forecast
    from wattshed.forecast.showing import summary

    options = reading.options()
    series, quantity = _read(file, options, step), options.quantity
    written = on_cluster(
        kubeconfig, context, lambda api: apply_forecast(api, envelope, series, quantity, merge)
    )
    typer.echo(f"powerenvelope/{envelope}: {quantity} forecast {'merged' if merge else 'applied'}")
    typer.echo(summary(written, quantity, options.zone() or UTC))


def _read(file: Path, options: "ReadOptions", step: str | None) -> "Series":
    from controller.forecasts.files import read_forecast

    return _in_steps(read_forecast(file, options), step)


def _in_steps(series: "Series", step: str | None) -> "Series":
    from controller.forecasts.curves import resampled

    if not step:
        return series
    if (seconds := seconds_of("--step", step)) < 1:
        raise UserError("--step must be 1s or more")
    return resampled(series, seconds)
