"""`wattshed forecast`: look at a forecast file, or put it into an envelope."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from wattshed.options import Context, Kubeconfig

# Both commands take these, and hand them on together as the context's parameters.
File = Annotated[Path, typer.Argument(help="CSV, TSV, Excel, or a forecast service's JSON.")]
Kind = Annotated[Literal["power", "carbon", "price"], Option(help="What the file forecasts.")]
Column = Annotated[str | None, Option(help="The column of values, or a part of its name.")]
Unit = Annotated[str | None, Option(help="Their unit, such as kW, kWh, g/kWh or EUR/MWh.")]
Zone = Annotated[str | None, Option(help="The zone of times that name none: Europe/Brussels.")]
Scale = Annotated[float | None, Option(help="Multiply every value by this.")]
Step = Annotated[str | None, Option(help="Resample to this step, such as 15m, conserving energy.")]
TimeColumn = Annotated[str | None, Option(help="The column of times, if there are several.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/06.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark, as in 1.234.")]
Gaps = Annotated[Literal["hold", "zero"] | None, Option(help="What a missing value stands for.")]
PeriodEnd = Annotated[bool, Option("--period-end", help="Each time is the end of its period.")]
Panels = Annotated[
    str | None,
    Option(metavar="WATTS,TILT,AZIMUTH", help="For Open-Meteo: panels, such as 5000,30,180."),
]
Turbine = Annotated[
    str | None,
    Option(metavar="METRES,M/S:WATTS,...", help="For Open-Meteo: hub height and power curve."),
]

forecast = typer.Typer(
    help="Show a forecast file, or apply it.", no_args_is_help=True, rich_markup_mode=None
)


@forecast.command()
def show(
    invocation: typer.Context,
    file: File,
    output: Annotated[
        Literal["chart", "csv"], Option("--output", "-o", help="CSV is in UTC, by period start.")
    ] = "chart",
    series: Kind = "power",
    column: Column = None,
    unit: Unit = None,
    timezone: Zone = None,
    scale: Scale = None,
    step: Step = None,
    time_column: TimeColumn = None,
    dates: Dates = None,
    decimal: Decimal = None,
    gaps: Gaps = None,
    period_end: PeriodEnd = False,
    panels: Panels = None,
    turbine: Turbine = None,
) -> None:
    """Show a forecast as Wattshed reads it."""
    from datetime import UTC

    from wattshed.forecast import showing
    from wattshed.forecast.flags import forecast_from
    from wattshed.inspection.terminal import Terminal

    curve, options = forecast_from(invocation.params)
    if output == "csv":
        typer.echo(showing.as_csv(curve, options.quantity))
        return
    zone, terminal = options.zone() or UTC, Terminal()
    for line in showing.chart(curve, options.quantity, terminal.width, zone):
        terminal.verbatim(line)
    typer.echo(f"\n{showing.summary(curve, options.quantity, zone)}")


@forecast.command()
def apply(
    invocation: typer.Context,
    file: File,
    envelope: Annotated[str, Option(help="The PowerEnvelope to put it in.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    series: Kind = "power",
    column: Column = None,
    unit: Unit = None,
    timezone: Zone = None,
    scale: Scale = None,
    step: Step = None,
    time_column: TimeColumn = None,
    dates: Dates = None,
    decimal: Decimal = None,
    gaps: Gaps = None,
    period_end: PeriodEnd = False,
    panels: Panels = None,
    turbine: Turbine = None,
) -> None:
    """Replace an envelope's forecast of power, carbon or price with the one in a file."""
    import asyncio
    import time
    from datetime import UTC

    from controller.kube.client import connect
    from wattshed.forecast.applying import apply_forecast, fitted
    from wattshed.forecast.flags import forecast_from
    from wattshed.forecast.showing import summary

    curve, options = forecast_from(invocation.params)
    curve = fitted(curve, time.time())

    async def write() -> None:
        async with connect(kubeconfig, context) as api:
            await apply_forecast(api, envelope, curve, options.quantity)

    asyncio.run(write())
    typer.echo(f"powerenvelope/{envelope}: {series} forecast applied")
    typer.echo(summary(curve, options.quantity, options.zone() or UTC))
