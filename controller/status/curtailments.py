"""Judges each curtailment as it passes. The record is the envelope's status, so it outlives us."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from controller import metrics
from controller.api.status import BASES, Basis, CurtailmentOutcome, CurtailmentStatus
from controller.kube.events import Events
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from policies.model.envelope import Curtailment
from policies.model.wording import clock, span
from policies.power.compliance import REACTION_SECONDS, Compliance

# How many are listed, of those that are over and of those to come.
MOST_ENDED = MOST_PENDING = 32
# Time that went unseen, such as with no operator running, may all have been over the limit. One is
# called Met only if that and the time over come to no more than the time to react and this share.
UNSEEN_SHARE = 0.1
ENDED: tuple[CurtailmentOutcome, ...] = ("Met", "Missed", "Unknown")


@dataclass
class _Record:
    window: Curtailment
    announced_at: float
    outcome: CurtailmentOutcome = "Pending"
    seen: Compliance = field(default_factory=Compliance)
    basis: Basis | None = None

    @classmethod
    def of(cls, stored: CurtailmentStatus) -> "_Record":
        seen = Compliance(
            stored.seen_seconds or 0.0,
            stored.over_seconds or 0.0,
            (stored.over_wh or 0.0) * 3600,
            stored.peak_watts or 0.0,
        )
        announced_at = stored.announced_at.timestamp()
        return cls(stored.window, announced_at, stored.outcome, seen, stored.basis)

    def status(self) -> CurtailmentStatus:
        window, seen = self.window, self.seen
        figures = {
            "peakWatts": round(seen.peak_watts),
            "overWh": round(seen.over_joules / 3600, 3),
            "overSeconds": round(seen.over_seconds, 1),
            "seenSeconds": round(seen.seen_seconds, 1),
        }
        return CurtailmentStatus.model_validate(
            {
                "name": window.name,
                "from": datetime.fromtimestamp(window.start, UTC),
                "until": datetime.fromtimestamp(window.end, UTC),
                "limitWatts": window.limit_watts,
                "announcedAt": datetime.fromtimestamp(int(self.announced_at), UTC),
                "outcome": self.outcome,
                "basis": self.basis,
                **(figures if self.basis else {}),
            }
        )

    def verdict(self) -> CurtailmentOutcome:
        if not self.seen.met:
            return "Missed"
        length = self.window.end - max(self.window.start, self.announced_at)
        in_doubt = length - self.seen.seen_seconds + self.seen.over_seconds
        enough = self.basis is not None and in_doubt <= REACTION_SECONDS + UNSEEN_SHARE * length
        return "Met" if enough else "Unknown"


class CurtailmentRecords:
    def __init__(
        self,
        site: Site,
        stored: Iterable[CurtailmentStatus],
        events: Events,
        ended: Callable[[str, bool | None, float], None],
    ) -> None:
        """`ended` is told the name, whether it was met, if known, and the joules over."""
        self._site, self._events, self._ended = site, events, ended
        self._records = {each.window.key: each for each in map(_Record.of, stored)}
        self._label, self._exported = metrics.label(site.name), set[tuple[str, str]]()
        for outcome in ENDED:
            metrics.CURTAILMENTS.labels(self._label, outcome)

    def follow(self, since: float, now: float, power: Balance) -> None:
        """Count the present draw from `since` on, and move each record along."""
        windows = {each.key: each for each in self._site.envelope.curtailments}
        for window in _worth_listing(windows.values(), now):
            record = self._records.setdefault(window.key, _Record(window, now))
            if record.outcome in ENDED:  # it has been lengthened since
                record.outcome = "Pending"
        for key, record in list(self._records.items()):
            if record.outcome in ENDED:
                continue
            if key not in windows and now <= record.window.start:
                del self._records[key]
                continue
            cancelled = replace(record.window, end=min(record.window.end, now))
            record.window = windows.get(key, cancelled)
            if now >= record.window.end:
                self._end(record)
            elif now >= record.window.start:
                self._count(record, since, now, power)
        over = [key for key, each in self._records.items() if each.outcome in ENDED]
        for key in sorted(over)[:-MOST_ENDED]:
            del self._records[key]
        self._export()

    def status(self) -> tuple[CurtailmentStatus, ...]:
        return tuple(self._records[key].status() for key in sorted(self._records))

    def _count(self, record: _Record, since: float, now: float, power: Balance) -> None:
        window = record.window
        if record.outcome == "Pending":
            record.outcome = "Active"
            limit = f"{window.limit_watts:.0f} W until {clock(window.end, now)}"
            message = f"{window.name} limits the grid draw to {limit}"
            self._events.normal(self._site.subject, "CurtailmentStarted", message)
        # A draw that leaves nodes out can show a breach, but not that there was none.
        if not power.uncounted_nodes or power.grid > window.limit_watts:
            record.seen.add(window, max(since, record.announced_at), now, power.grid)
            if record.seen.seen_seconds:
                record.basis = power.basis if record.basis in (None, power.basis) else "Mixed"

    def _end(self, record: _Record) -> None:
        window, seen = record.window, record.seen
        record.outcome = outcome = record.verdict()
        message = f"{window.name}: "
        if record.basis is not None:
            message += (
                f"the grid draw peaked at {seen.peak_watts:.0f} W against {window.limit_watts:.0f} "
                f"W, and {seen.over_joules / 3600:.1f} Wh were over that, in "
                f"{span(seen.over_seconds)} ({BASES[record.basis]})"
            )
        if outcome == "Unknown":
            message += "; " * (record.basis is not None)
            message += f"the whole draw was known for only {span(seen.seen_seconds)} of it"
        tell = self._events.normal if outcome == "Met" else self._events.warning
        tell(self._site.subject, f"Curtailment{outcome}", message)
        metrics.CURTAILMENTS.labels(self._label, outcome).inc()
        met = None if outcome == "Unknown" else outcome == "Met"
        self._ended(window.name, met, seen.over_joules)

    def _export(self) -> None:
        """For each name, the latest window that has been seen."""
        seen = (self._records[key] for key in sorted(self._records) if self._records[key].basis)
        latest = {each.window.name: each for each in seen}
        shown = {(name, str(each.basis)): each for name, each in latest.items()}
        for labels in self._exported | shown.keys():
            each = shown.get(labels)
            judged = each is not None and each.outcome in ("Met", "Missed")
            for gauge, value in (
                (metrics.CURTAILMENT_MET, each.outcome == "Met" if each and judged else None),
                (metrics.CURTAILMENT_PEAK, each.seen.peak_watts if each else None),
                (metrics.CURTAILMENT_OVER, each.seen.over_joules if each else None),
            ):
                metrics.set_or_drop(gauge, value, self._label, *labels)
        self._exported = set(shown)
        active = [each.window for each in self._records.values() if each.outcome == "Active"]
        lowest = min((each.limit_watts for each in active), default=None)
        metrics.set_or_drop(metrics.CURTAILED, lowest, self._label)


def _worth_listing(windows: Iterable[Curtailment], now: float) -> list[Curtailment]:
    """Those under way, and the next of each name. One that was over when it came is ignored."""
    soonest: dict[str, Curtailment] = {}
    ahead = sorted((each for each in windows if now < each.end), key=lambda each: each.key)
    for each in ahead:
        if now < each.start and len(soonest) < MOST_PENDING:
            soonest.setdefault(each.name, each)
    return [*(each for each in ahead if each.start <= now), *soonest.values()]
