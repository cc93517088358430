"""The one meter of quarter hours. The month's peak is kept in the envelope's status."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from controller import metrics
from controller.api.status import Basis, PeakStatus
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from policies.model.snapshot import Peak
from policies.power.peak import QuarterHours


def peak_so_far(stored: PeakStatus | None, zone: tzinfo, now: float) -> Peak:
    """One of an earlier month counts for nothing."""
    first = datetime.fromtimestamp(now, zone).replace(
        day=1, hour=0, minute=0, second=0, microsecond=0
    )
    end = (first + timedelta(days=31)).replace(day=1).timestamp()
    return Peak(stored.watts if stored and stored.at >= first else 0.0, end)


class PeakRecord:
    def __init__(
        self, site: Site, stored: PeakStatus | None, ended: Callable[[float, float], None]
    ) -> None:
        """`ended` is told each quarter hour's start and mean watts."""
        self.status = stored
        self._site, self._ended, self._quarter_hours = site, ended, QuarterHours()
        self._basis: Basis = "Modelled"

    def follow(self, since: float, now: float, power: Balance) -> None:
        """Count the present draw from `since` on, and tell the site's policy of a new peak."""
        site, self._basis = self._site, power.basis
        self._take(self._quarter_hours.add(since, now, power.grid))
        if (peak := self._so_far(now)) != site.peak:
            site.peak = peak
            site.planning.edited |= bool(site.envelope.demand_charge_per_kw)
        if not peak.watts:
            self.status = None
        name, per_kw = metrics.label(site.name), site.envelope.demand_charge_per_kw
        metrics.PEAK.labels(name).set(peak.watts)
        charge = per_kw * peak.watts / 1000 if per_kw else None
        metrics.set_or_drop(metrics.DEMAND_CHARGE, charge, name)

    def close(self) -> None:
        """Count the quarter hour that is under way."""
        self._take(self._quarter_hours.close())

    def _take(self, quarter_hours: list[tuple[float, float]]) -> None:
        for start, mean in quarter_hours:
            self._ended(start, watts := round(mean))
            if watts > self._so_far(start).watts:
                at = datetime.fromtimestamp(start, UTC)
                self.status = PeakStatus(watts=watts, at=at, basis=self._basis)

    def _so_far(self, now: float) -> Peak:
        return peak_so_far(self.status, self._site.spec.zone if self._site.spec else UTC, now)
