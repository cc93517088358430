"""The month's peak, on which a demand charge is billed. It is kept in the envelope's status."""

from datetime import UTC, datetime, timedelta, tzinfo

from controller import metrics
from controller.api.status import PeakStatus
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
    def __init__(self, site: Site, stored: PeakStatus | None) -> None:
        self.status = stored
        self._site, self._quarter_hours = site, QuarterHours()

    def follow(self, since: float, now: float, power: Balance) -> None:
        """Count the present draw from `since` on, and tell the site's policy of a new peak."""
        site = self._site
        zone = site.spec.zone if site.spec else UTC
        for start, watts in self._quarter_hours.add(since, now, power.grid):
            if round(watts) > peak_so_far(self.status, zone, start).watts:
                at = datetime.fromtimestamp(start, UTC)
                self.status = PeakStatus(watts=round(watts), at=at, basis=power.basis)
        if (peak := peak_so_far(self.status, zone, now)) != site.peak:
            site.peak = peak
            site.planning.edited |= bool(site.envelope.demand_charge_per_kw)
        if not peak.watts:
            self.status = None
        name, per_kw = metrics.label(site.name), site.envelope.demand_charge_per_kw
        metrics.PEAK.labels(name).set(peak.watts)
        charge = per_kw * peak.watts / 1000 if per_kw else None
        metrics.set_or_drop(metrics.DEMAND_CHARGE, charge, name)
