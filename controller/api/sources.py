"""Forecast services that the operator calls on an envelope's behalf."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from controller.api.base import Duration, Model, SecretRef, Watts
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


Service = ForecastSolar | Solcast | OpenMeteo | CarbonIntensityUk | ElectricityMaps


class RateLimit(Model):
    """How many calls an account may make."""

    calls: int = Field(ge=1, le=1000)
    """The most calls in any period."""
    per: Duration = Field(gt=0, le=31 * 86_400)
    """The period, of 31 days at most."""


def _exactly_one(*fields: str) -> dict[str, str]:
    present = ", ".join(f"has(self.{field})" for field in fields)
    return {f"[{present}].exists_one(x, x)": f"give exactly one of {', '.join(fields)}"}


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
            raise ValueError(*self.cel_rules.values())
        return self

    @property
    def service(self) -> Service:
        return next(value for _, value in self if isinstance(value, Service))


class RenewableSource(Source):
    """A forecast of solar or wind power from one service."""

    cel_rules: ClassVar = _exactly_one("forecastSolar", "solcast", "openMeteo")

    forecast_solar: ForecastSolar | None = None
    solcast: Solcast | None = None
    open_meteo: OpenMeteo | None = None


class CarbonSource(Source):
    """A forecast of carbon intensity from one service."""

    cel_rules: ClassVar = _exactly_one("carbonIntensityUk", "electricityMaps")

    carbon_intensity_uk: CarbonIntensityUk | None = None
    electricity_maps: ElectricityMaps | None = None


RenewableSources = Annotated[
    tuple[RenewableSource, ...], Field(max_length=8, json_schema_extra=BY_NAME)
]
CarbonSources = Annotated[tuple[CarbonSource, ...], Field(max_length=2, json_schema_extra=BY_NAME)]
