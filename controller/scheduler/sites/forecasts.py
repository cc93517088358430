"""An envelope's three forecasts, and why one of them cannot be used."""

from dataclasses import dataclass

from controller.api.base import Condition, condition
from controller.api.envelope import Carbon, PowerEnvelopeSpec, Price, Renewable
from controller.forecasts.feed import ForecastFeed
from controller.kube.times import timestamp
from policies.model.envelope import Objective
from policies.model.series import Series

CONDITION = "ForecastReady"


@dataclass
class Forecast:
    field: str
    inline: Series | None = None
    problem: str | None = None  # with the inline points
    feed: ForecastFeed | None = None

    @property
    def series(self) -> Series | None:
        return self.inline if self.feed is None else self.feed.combined(self.inline)

    def read(self, section: Renewable | Carbon | Price) -> None:
        try:
            self.inline, self.problem = section.series(), None
        except (ValueError, OverflowError) as error:
            self.inline, self.problem = None, str(error)

    def usable(self, now: float) -> Series | None:
        return self.series if self.series is not None and now < self.series.end else None

    def fault(self, now: float) -> tuple[str, str] | None:
        """Return what is wrong with it, as a condition's reason and message."""
        if self.problem:
            return "Invalid", f"{self.field} is invalid: {self.problem}"
        if self.feed is not None and self.feed.problem:
            return "Stale", f"{self.field} source {self.feed.problem}"
        if self.series is None:
            return "Missing", f"there is no {self.field}"
        if now >= self.series.end:
            return "Expired", f"{self.field} expired at {timestamp(self.series.end)}"
        return None


class Forecasts:
    def __init__(self) -> None:
        self.renewable = Forecast("renewable.forecast")
        self.carbon = Forecast("grid.carbon.forecast")
        self.price = Forecast("grid.price.forecast")

    def adopt(self, spec: PowerEnvelopeSpec) -> None:
        self.renewable.read(spec.renewable)
        self.carbon.read(spec.grid.carbon)
        self.price.read(spec.grid.price)

    def usable(self, now: float) -> tuple[Series | None, Series | None, Series | None]:
        return self.renewable.usable(now), self.carbon.usable(now), self.price.usable(now)

    def condition(self, spec: PowerEnvelopeSpec, now: float) -> Condition:
        """Judge the forecast that the objective needs, and then any other that was given."""
        needed = {
            Objective.GRID_ENERGY: self.renewable,
            Objective.CARBON: self.carbon,
            Objective.COST: self.price,
        }[spec.objective]
        if fault := needed.fault(now):
            reason, message = fault
            effect = "pods are placed at once"
            if spec.grid.limit_watts is not None:
                effect = "pods are placed as soon as the envelope has room for them"
            if needed.usable(now) is None:
                message = f"{message}, so {effect}"
            return condition(CONDITION, False, reason, message)
        for forecast in (self.renewable, self.carbon, self.price):
            if (fault := forecast.fault(now)) and fault[0] != "Missing":
                return condition(CONDITION, False, *fault)
        assert needed.series is not None
        message = f"{needed.field} reaches until {timestamp(needed.series.end)}"
        return condition(CONDITION, True, "Current", message)
