"""The flags that say how to read a forecast file, for every command that reads one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from controller.errors import UserError

if TYPE_CHECKING:
    from controller.forecasts.files import ReadOptions

_FORMATS = "CSV, TSV, Excel, EPW or a service's reply; - is standard input."
File = Annotated[Path, Argument(help=_FORMATS)]
OptionalFile = Annotated[Path | None, Argument(help=_FORMATS)]
Kind = Annotated[Literal["power", "carbon", "price"], Option(help="What the file forecasts.")]
Column = Annotated[str | None, Option(help="The column of values, or a part of its name.")]
Where = Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Take only these rows.")]
Unit = Annotated[str | None, Option(help="The values' unit, such as kW, kWh, g/kWh or EUR/MWh.")]
Cumulative = Annotated[bool | None, Option(help="Whether the values are a meter's readings.")]
Zone = Annotated[str | None, Option(help="The zone of times that name none: Europe/Brussels.")]
Scale = Annotated[float | None, Option(help="Multiply every value by this.")]
TimeColumn = Annotated[str | None, Option(help="The column of times, if there are several.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="How to read 01/06.")]
Year = Annotated[int | None, Option(min=1990, max=2098, help="The year to lay a typical one on.")]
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


@dataclass(frozen=True)
class FileFlags:
    series: Kind = "power"
    column: Column = None
    where: Where = None
    unit: Unit = None
    cumulative: Cumulative = None
    timezone: Zone = None
    scale: Scale = None
    time_column: TimeColumn = None
    dates: Dates = None
    year: Year = None
    decimal: Decimal = None
    gaps: Gaps = None
    period_end: PeriodEnd = False
    panels: Panels = None
    turbine: Turbine = None

    def options(self) -> "ReadOptions":
        from pydantic import TypeAdapter, ValidationError

        from controller.api.base import first_problem
        from controller.forecasts.files import ReadOptions

        given = asdict(self) | {
            "quantity": self.series,
            "where": self.where or (),
            "panels": _panels(self.panels) if self.panels else None,
            "turbine": _turbine(self.turbine) if self.turbine else None,
        }
        try:
            return TypeAdapter(ReadOptions).validate_python(given)
        except ValidationError as error:
            raise UserError(f"--{first_problem(error)}") from error


def _panels(text: str) -> dict[str, Any]:
    if text.count(",") != 2:
        raise UserError("--panels takes peak watts, tilt and azimuth: 5000,30,180")
    return dict(zip(("peakWatts", "tilt", "azimuth"), text.split(","), strict=True))


def _turbine(text: str) -> dict[str, Any]:
    hub, *points = text.split(",")
    if any(point.count(":") != 1 for point in points):
        raise UserError("--turbine takes hub metres and m/s:watts pairs: 18,3:0,11:5000")
    pairs = (point.split(":") for point in points)
    return {"hubMetres": hub, "curve": [{"metresPerSecond": a, "watts": b} for a, b in pairs]}
