"""Services that the operator calls on an envelope's behalf."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from controller.api.base import Duration, Model, PerKWh, SecretRef, TimeZone, Watts
from controller.api.telemetry import BaseUrl

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
BY_NAME: dict[str, Any] = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


class Panels(Model):
    """Solar panels that all face the same way."""

    peak_watts: float = Field(gt=0, le=1e12)
    """Their rated power together."""
    tilt: float = Field(ge=0, le=90)
    """Degrees from the horizontal."""
    azimuth: float = Field(ge=0, le=360)
    """The compass bearing that they face: 90 is east and 180 is south."""


class CurvePoint(Model):
    """A point of a turbine's power curve."""

    metres_per_second: float = Field(ge=0, le=100)
    """The wind speed at the hub."""
    watts: Watts
    """The output at that speed."""


class Turbine(Model):
    """A wind turbine."""

    hub_metres: float = Field(ge=1, le=300)
    """The hub's height above the ground."""
    curve: tuple[CurvePoint, ...] = Field(min_length=2, max_length=64)
    """Output by rising wind speed. There is none below the first point or above the last."""

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if any(a.metres_per_second >= b.metres_per_second for a, b in pairwise(self.curve)):
            raise ValueError("the curve's wind speeds must rise")
        return self


class ForecastSolar(Model):
    """Solar power from forecast.solar. A token is optional."""

    latitude: Latitude
    """Degrees north."""
    longitude: Longitude
    """Degrees east."""
    panels: Panels
    """The panels."""


class Solcast(Model):
    """Solar power of a rooftop site at solcast.com. It needs a token."""

    site: str = Field(pattern=r"^[0-9a-zA-Z-]+$", max_length=64)
    """The site's resource id."""
    estimate: Literal["P10", "P50", "P90"] = "P50"
    """Which estimate to plan on: P10 is the cloudy one."""


class OpenMeteo(Model):
    """Solar or wind power, worked out from the weather at open-meteo.com. A token is optional."""

    cel_rules: ClassVar = {"has(self.panels) || has(self.turbine)": "give panels or a turbine"}

    latitude: Latitude
    """Degrees north."""
    longitude: Longitude
    """Degrees east."""
    panels: Panels | None = None
    """Panels, whose output is modelled with pvlib."""
    turbine: Turbine | None = None
    """A turbine, whose output is read off its curve."""

    @model_validator(mode="after")
    def _generates(self) -> Self:
        if self.panels is None and self.turbine is None:
            raise ValueError("give panels or a turbine")
        return self


class CarbonIntensityUk(Model):
    """Great Britain's carbon intensity from carbonintensity.org.uk."""

    postcode: str | None = Field(default=None, pattern=r"^[A-Za-z]{1,2}[0-9][A-Za-z0-9]?$")
    """The first half of a postcode, such as RG10, for that region. By default the nation."""


class ElectricityMaps(Model):
    """A zone's carbon intensity from electricitymaps.com. It needs a token."""

    zone: str = Field(pattern=r"^[A-Za-z0-9-]+$", max_length=32)
    """The zone, such as DE or US-CAL-CISO."""


class EnergyCharts(Model):
    """A European bidding zone's day-ahead prices in euros, from energy-charts.info."""

    zone: str = Field(pattern=r"^[A-Za-z0-9-]+$", max_length=32)
    """The bidding zone, such as DE-LU, NL or DK1."""


class Entsoe(Model):
    """A European bidding zone's day-ahead prices from ENTSO-E. It needs a token."""

    area: str = Field(pattern=r"^[0-9A-Z-]{16}$")
    """The zone's EIC code, such as 10YNL----------L."""


class OctopusAgile(Model):
    """Great Britain's half-hourly Agile tariff from octopus.energy, in pounds before VAT."""

    product: str = Field(pattern=r"^[A-Z0-9-]+$", max_length=64)
    """The product's code, such as AGILE-24-10-01."""
    region: str = Field(pattern=r"^[A-P]$")
    """The letter at the end of the tariff's code, such as C for London."""


Text = Annotated[str, Field(max_length=256)]


class File(Model):
    """Any file that `wattshed forecast` can read, of 2 MiB at most. A token is optional."""

    url: str = Field(pattern=r"^https?://[^/?#@\s]+([/?][^#\s]*)?$", max_length=2048)
    """Where it is served. A Secret's `sendTo` is this without the query."""
    format: Literal["csv", "csv.gz", "xlsx", "xls", "epw"] | None = None
    """Needed if the address does not end in it, and the file is not plain CSV, JSON or XML."""
    column: Text | None = None
    """The column of values, or a part of its name."""
    where: tuple[Text, ...] = Field(default=(), max_length=8)
    """Takes only these rows, each given as COLUMN=VALUE."""
    unit: Text | None = None
    """The values' unit, such as kW, g/kWh or EUR/MWh, if the file names none."""
    timezone: TimeZone | None = Field(default=None, alias="timeZone")
    """The zone of times that name none."""
    time_column: Text | None = None
    """The column of times, if there are several."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read 01/06."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, as in 1.234."""
    gaps: Literal["hold", "zero"] | None = None
    """What a missing value stands for."""
    cumulative: bool | None = None
    """Whether the values are running totals of energy."""
    period_end: bool = False
    """Whether each time is the end of its period."""


class OpenAdr(Model):
    """An OpenADR 3 server (VTN). Its events with IMPORT_CAPACITY_LIMIT or SIMPLE are followed."""

    query: dict[str, Text] = Field(default_factory=dict, max_length=8)
    """Chooses among its events, such as by programID. Absent: all that it lists."""
    level_watts: tuple[Watts, ...] = Field(default=(), max_length=3)
    """The limits that the SIMPLE levels 1, 2 and 3 stand for."""


Service = (
    ForecastSolar
    | Solcast
    | OpenMeteo
    | CarbonIntensityUk
    | ElectricityMaps
    | EnergyCharts
    | Entsoe
    | OctopusAgile
    | File
    | OpenAdr
)


class RateLimit(Model):
    """How many calls an account may make."""

    calls: int = Field(ge=1, le=1000)
    """The most calls in any period."""
    per: Duration = Field(gt=0, le=31 * 86_400)
    """The period, of 31 days at most."""


ONE_ADDRESS = "a file's address goes in file.url alone"


def _exactly_one(*fields: str) -> dict[str, str]:
    present = ", ".join(f"has(self.{field})" for field in fields)
    return {
        f"[{present}].exists_one(x, x)": f"give exactly one of {', '.join(fields)}",
        "!(has(self.file) && has(self.url))": ONE_ADDRESS,
    }


class Source(Model):
    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)
    """What the status calls it."""
    secret_ref: SecretRef | None = None
    """A Secret with the `token`, and with the service's address under `sendTo`."""
    url: BaseUrl | None = None
    """The address of a mirror or proxy, in place of the service's own."""
    refresh: Duration = 1800
    """How often to fetch. It is stretched as far as the rate limit needs."""
    rate_limit: RateLimit | None = None
    """The limit of a paid plan, in place of the free one's."""
    scale: float = Field(default=1, gt=0, le=1e6)
    """Multiplies the forecast, such as by the cluster's share of a roof."""

    @model_validator(mode="after")
    def _one_service(self) -> Self:
        if sum(isinstance(value, Service) for _, value in self) != 1:
            raise ValueError(next(iter(self.cel_rules.values())))
        if self.url and isinstance(self.service, File):
            raise ValueError(ONE_ADDRESS)
        return self

    @property
    def service(self) -> Service:
        return next(value for _, value in self if isinstance(value, Service))


class RenewableSource(Source):
    """A forecast of solar or wind power from one service."""

    cel_rules: ClassVar = _exactly_one("forecastSolar", "solcast", "openMeteo", "file")

    forecast_solar: ForecastSolar | None = None
    solcast: Solcast | None = None
    open_meteo: OpenMeteo | None = None
    file: File | None = None


class CarbonSource(Source):
    """A forecast of carbon intensity from one service."""

    cel_rules: ClassVar = _exactly_one("carbonIntensityUk", "electricityMaps", "file")

    carbon_intensity_uk: CarbonIntensityUk | None = None
    electricity_maps: ElectricityMaps | None = None
    file: File | None = None


class PriceSource(Source):
    """Prices from one service. A kWh costs (price * scale + feePerKWh) * (1 + taxPercent / 100)."""

    cel_rules: ClassVar = _exactly_one("energyCharts", "entsoe", "octopusAgile", "file")

    energy_charts: EnergyCharts | None = None
    entsoe: Entsoe | None = None
    octopus_agile: OctopusAgile | None = None
    file: File | None = None
    scale: float = Field(default=1, gt=0, le=1e6)
    """Multiplies the service's price, such as by an exchange rate."""
    fee_per_kwh: PerKWh = Field(default=0, alias="feePerKWh")
    """What the supplier, the network and levies add to each kWh, before tax."""
    tax_percent: float = Field(default=0, ge=0, le=1000)
    """The tax on the price and the fee, such as VAT."""


class CurtailmentSource(Source):
    """A utility's server, whose events become curtailments."""

    url: BaseUrl
    """Its address, without /events."""
    secret_ref: SecretRef | None = None
    """A Secret with `clientId` and `clientSecret`, and with this url under `sendTo`. It may also
    have a `scope`, and a `tokenUrl` if that is not /auth/token."""
    open_adr: OpenAdr = Field(alias="openADR")
    refresh: Duration = 30
    """How often to poll, and so how long an unannounced event may go unnoticed."""
    scale: float = Field(default=1, gt=0, le=1e6)
    """Multiplies each limit, such as by the cluster's share of the site."""
    evict_below_priority: int | None = Field(default=None, ge=-(2**31), lt=2**31)
    """As in grid.curtailments."""


RenewableSources = Annotated[
    tuple[RenewableSource, ...], Field(max_length=8, json_schema_extra=BY_NAME)
]
CarbonSources = Annotated[tuple[CarbonSource, ...], Field(max_length=2, json_schema_extra=BY_NAME)]
PriceSources = Annotated[tuple[PriceSource, ...], Field(max_length=4, json_schema_extra=BY_NAME)]
CurtailmentSources = Annotated[
    tuple[CurtailmentSource, ...], Field(max_length=2, json_schema_extra=BY_NAME)
]
