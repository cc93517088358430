"""An envelope's three forecasts and its utility's events, and why one of them cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.api.base import Condition, condition
from controller.api.envelope import Carbon, PowerEnvelopeSpec, Price, Renewable
from controller.api.sources import Source
from controller.forecasts import curves
from controller.forecasts.feed import Feed
from controller.forecasts.fetching.store import Store
from controller.health import summarised
from controller.kube.client import Api
from controller.kube.secrets import Secrets
from controller.kube.times import timestamp
from policies.model.envelope import Curtailment, Objective
from policies.model.series import Series

CONDITION, EVENTS_CONDITION = "ForecastReady", "CurtailmentSourcesReady"
DAY = 86_400
TARIFF_DAYS = 15  # how far a time-of-use table is written out, anew each day


@dataclass(eq=False)
class Input:
    """A part of the spec that may have sources."""

    field: str
    sources: Sequence[Source] = ()
    feed: Feed | None = None


@dataclass(eq=False)
class Forecast(Input):
    inline: Series | None = None
    problem: str | None = None  # with the inline points
    tariff: Series | None = None  # for the times that nothing else covers
    _combined: tuple[object, Series | None] = ((), None)  # the parts, and what came of them

    @property
    def series(self) -> Series | None:
        """The same object until there is news."""
        parts = [self.inline, *(self.feed.series if self.feed else ()), self.tariff]
        if self._combined[0] != parts:
            given = [part for part in parts if part is not None]
            combine = curves.summed if self.field.startswith("renewable") else curves.overlaid
            self._combined = parts, combine(given) if len(given) > 1 else next(iter(given), None)
        return self._combined[1]

    def read(self, section: Renewable | Carbon | Price) -> None:
        self.sources, self.tariff = section.sources, None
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
        if now < self.series.start:
            begins = f"it begins at {timestamp(self.series.start)}"
            return "NotStarted", f"{self.field} does not cover the present: {begins}"
        return None


class Forecasts:
    def __init__(self) -> None:
        self.renewable = Forecast("renewable.forecast")
        self.carbon = Forecast("grid.carbon.forecast")
        self.price = Forecast("grid.price.forecast")
        self.events = Input("grid.curtailmentSources")
        self.inputs = (self.renewable, self.carbon, self.price, self.events)
        self._spec = PowerEnvelopeSpec()

    @classmethod
    async def stored(
        cls, name: str, spec: PowerEnvelopeSpec, api: Api, namespace: str
    ) -> "Forecasts":
        """For the command line, with what the operator last fetched. No service is called."""
        forecasts, store, secrets = cls(), Store(api, namespace), Secrets(api, namespace)
        forecasts.adopt(spec)
        for each in forecasts.inputs:
            if each.sources:
                each.feed = Feed(name, each.sources, store, secrets)
                await each.feed.load()
        return forecasts

    def adopt(self, spec: PowerEnvelopeSpec) -> None:
        self._spec = spec
        self.renewable.read(spec.renewable)
        self.carbon.read(spec.grid.carbon)
        self.price.read(spec.grid.price)
        self.events.sources = spec.grid.curtailment_sources

    def usable(self, now: float) -> tuple[Series | None, Series | None, Series | None]:
        self._write_out_tariff(now)
        return self.renewable.usable(now), self.carbon.usable(now), self.price.usable(now)

    def curtailments(self, now: float) -> tuple[Curtailment, ...]:
        """The spec's windows, and those that its sources gave."""
        fetched = self.events.feed.curtailments if self.events.feed else ()
        return self._spec.curtailments(now) + fetched

    def condition(self, spec: PowerEnvelopeSpec, now: float) -> Condition:
        """Judge the forecast that the objective needs, and then any other that was given."""
        self._write_out_tariff(now)
        needed = {
            Objective.GRID_ENERGY: self.renewable,
            Objective.CARBON: self.carbon,
            Objective.COST: self.price,
        }[spec.objective]
        if fault := needed.fault(now):
            reason, message = fault
            effect = "pods are placed at once"
            if spec.grid.limit_watts is not None or self.curtailments(now):
                effect = "pods are placed as soon as the envelope has room for them"
            if spec.grid.demand_charge:
                effect = "pods wait only to keep the peak down, or for room in the envelope"
            if needed.usable(now) is None:
                message = f"{message}, so {effect}"
            return condition(CONDITION, False, reason, message)
        for forecast in (self.renewable, self.carbon, self.price):
            if (fault := forecast.fault(now)) and fault[0] != "Missing":
                return condition(CONDITION, False, *fault)
        if needed.tariff is not None:
            return condition(CONDITION, True, "Current", "grid.price.timeOfUse never expires")
        assert needed.series is not None
        message = f"{needed.field} reaches until {timestamp(needed.series.end)}"
        return condition(CONDITION, True, "Current", message)

    def events_condition(self) -> Condition | None:
        feed = self.events.feed
        return summarised(EVENTS_CONDITION, feed.health, "SourceFailing") if feed else None

    def _write_out_tariff(self, now: float) -> None:
        table, written = self._spec.grid.price.time_of_use, self.price.tariff
        yesterday = int(now // DAY - 1) * DAY
        if table and (written is None or written.start != yesterday):
            end = yesterday + TARIFF_DAYS * DAY
            self.price.tariff = table.series(self._spec.zone, yesterday, end)
