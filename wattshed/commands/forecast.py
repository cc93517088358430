"""`wattshed forecast`: look at a forecast file, or put it into an envelope."""

from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from controller.errors import UserError
from wattshed.forecast.flags import File, FileFlags
from wattshed.options import Context, Kubeconfig, on_cluster, seconds_of, with_flag_groups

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
    file: File,
    reading: FileFlags,
    step: Step = None,
    output: Annotated[
        Literal["chart", "csv"], Option("--output", "-o", help="CSV is in UTC, by period start.")
    ] = "chart",
) -> None:
    """Show a forecast as Wattshed reads it."""
    from wattshed.forecast import showing

    options = reading.options()
    series = _read(file, options, step)
    if output == "csv":
        typer.echo(showing.as_csv(series, options.quantity))
    else:
        showing.print_chart(series, options.quantity, options.zone() or UTC)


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
    from controller.forecasts.curves import resampled
    from controller.forecasts.files import read_forecast

    if not step:
        return read_forecast(file, options)
    if (seconds := seconds_of("--step", step)) < 1:
        raise UserError("--step must be 1s or more")
    return resampled(read_forecast(file, options), seconds)
