"""Booking one waiting pod: whole and on time if it can be, else giving up the least."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from policies.estimate.slack import latest_start
from policies.model.arrays import Floats, Ints
from policies.model.envelope import Precedence
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.search.degrading import qos_of, slowed
from policies.published.rostirolla.search.methods import (
    Method,
    Options,
    StartChoice,
    earliest,
    most_spare_energy,
)
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.fleet import Fleet
from policies.published.rostirolla.timetable.lags import openings, openings_now
from policies.published.rostirolla.timetable.slots import (
    INSTANT,
    distinct,
    fine_cut,
    slot_budget,
    slots_at,
)
from policies.published.rostirolla.timetable.table import TENANTS, Booking, Timetable
from policies.scheduling.filters.fit import could_ever_fit

# The last of a job's slack is not spent on better power: it is there for what goes wrong.
KEPT_SLACK = 0.15
# The running sums cannot see a battery run down, so an opening may fail when it is booked.
MAX_ATTEMPTS = 16
# The earliest start is looked for among this many, and then among four times as many more.
FIRST_STARTS, SAMPLES_OF_EARLIEST = 64, 4
# Splitting slots copies the timetable, so for this many jobs it is cut finely once.
MANY_JOBS = 400
# Degrading is worked out exactly, so only for this many starts and nodes of each sort.
DEGRADED_STARTS, DEGRADED_NODES = 2, 2


class Booker:
    def __init__(self, timetable: Timetable, snapshot: Snapshot, method: Method) -> None:
        self.timetable, self.snapshot, self.method = timetable, snapshot, method
        self._rows: dict[Hashable, Ints] = {}
        self._kinds = _kinds_of(timetable.fleet)
        self._grain_seconds = 0.0  # jobs at least this long make do with the slots there are

    def expect(self, pods: list[Pod]) -> None:
        if len(pods) >= MANY_JOBS:
            timetable, now = self.timetable, self.snapshot.now
            until = min(max(pod.due_at or timetable.edges[-1] for pod in pods), timetable.edges[-1])
            room = slot_budget(timetable.site_size) - len(timetable.edges)
            self._grain_seconds, times = fine_cut(now, until, self.snapshot.step_seconds, room)
            timetable.split(times)

    def rows_for(self, pod: Pod) -> Ints:
        """The nodes that could ever take it, as small as it may be made."""
        least = min(pod.least_cpu or pod.cpu_request, pod.cpu)
        kind = (least, pod.memory_bytes, *pod.extended.items(), id(pod.constraints))
        if kind not in self._rows:
            fleet, snapshot = self.timetable.fleet, self.snapshot
            able = could_ever_fit(
                replace(pod, resized_request=least), snapshot.cluster, snapshot.members
            )
            self._rows[kind] = np.flatnonzero(
                able[fleet.cluster_rows] & np.isfinite(fleet.ready_at)
            )
        return self._rows[kind]

    def released(self, pod: Pod) -> float:
        now, step = self.snapshot.now, self.snapshot.step_seconds
        if pod.run_now or pod.not_before <= now:
            return now
        return now + math.ceil((pod.not_before - now) / step) * step

    def chooses_start(self, pod: Pod) -> bool:
        """With no forecast, no time is known to be better than now."""
        forecast = self.snapshot.envelope.renewable
        return self.method.start is not earliest and pod.may_wait and forecast is not None

    def last_easy_start(self, pod: Pod, demand: Demand) -> float:
        """The last start that a job with a due date is given by choice."""
        last = min(latest_start(pod, self.snapshot), (pod.due_at or math.inf) - demand.seconds)
        return last - KEPT_SLACK * max(last - max(pod.created_at, pod.not_before), 0.0)

    def starts(self, low: float, high: float) -> Floats:
        """Something changes at an edge or when a node is ready, so the best start is at one."""
        timetable = self.timetable
        if high < low:
            return np.zeros(0)
        edges = timetable.edges[
            timetable.edges.searchsorted(low) : timetable.edges.searchsorted(high, "right")
        ]
        times = np.concatenate([[low], edges, timetable.fleet.ready_at])
        return distinct(times[(times >= low) & (times <= high) & (times < timetable.edges[-1])])

    def commit(self, booking: Booking, within_envelope: bool = True) -> bool:
        timetable = self.timetable
        if booking.pod.is_batch and not 0 < self._grain_seconds <= booking.demand.seconds:
            timetable.split(booking.start + booking.demand.offsets)
            if timetable.supply.limited:
                timetable.split(self._switching(booking))
        return timetable.try_book(booking, within_envelope)

    def _switching(self, booking: Booking) -> Floats:
        """When its node would begin to boot for it, and would have stopped after it."""
        timetable, row, step = self.timetable, booking.row, self.snapshot.step_seconds
        boots = booking.start - math.ceil(timetable.fleet.boot_seconds[row] / step) * step
        stopped = booking.end + math.ceil(timetable.fleet.shutdown_seconds[row] / step) * step
        times = np.array([boots, stopped])
        off: Floats = times[timetable.cells[TENANTS, row, slots_at(timetable.edges, times)] < 0.5]
        return off

    def book_job(self, pod: Pod, demand: Demand) -> Booking | None:
        rows = self._distinct_rows(self.rows_for(pod))
        if not len(rows):
            return None
        low = self.released(pod)
        if pod.run_now or pod.due_at is None:
            found = self._whole(pod, demand, rows, low, math.inf, earliest, not pod.run_now)
            return found or self._first_of(self._degraded(pod, demand, rows, low, math.inf))
        on_time, easy = pod.due_at - demand.seconds, self.last_easy_start(pod, demand)
        choice = self.method.start if self.chooses_start(pod) else earliest
        found = self._whole(pod, demand, rows, low, easy, choice)
        found = found or self._whole(pod, demand, rows, max(low, easy), on_time, earliest)
        return found or self._squeeze(pod, demand, rows, pod.due_at)

    def book_service(self, pod: Pod, demand: Demand) -> tuple[Booking | None, bool]:
        """It starts whatever the supply. Also returns whether it stays within the envelope."""
        timetable, rows = self.timetable, self._distinct_rows(self.rows_for(pod))
        if not len(rows):
            return None, True
        low = self.released(pod)
        starts = distinct(np.maximum(timetable.fleet.ready_at[rows], low)).tolist()
        for start in starts:
            if found := self._first_of(self._service_at(pod, demand, rows, start, True)):
                return found, True
        least = demand.capped(self._floor(pod))
        for start in starts:
            roomy = self._service_at(pod, least, rows, start, False)
            options = [
                replace(each, demand=_from(demand, start - timetable.edges[0])) for each in roomy
            ]
            if self.method.degrades:
                options = [slowed(timetable, each, forced=True) or each for each in options]
                options.sort(key=lambda each: -round(qos_of(each), 3))
            if found := self._first_of(iter(options)):
                return found, True
            if found := self._first_of(iter(options), within_envelope=False):
                return found, False
        return None, True

    def _service_at(
        self, pod: Pod, demand: Demand, rows: Ints, start: float, powered: bool
    ) -> Iterator[Booking]:
        demand = _from(demand, start - self.timetable.edges[0])
        rows = rows[openings_now(self.timetable, demand, rows, start, powered)]
        if len(rows):
            for row in self.method.node(self.timetable, demand, rows, start).tolist():
                yield Booking(pod, row, start, demand)

    def _squeeze(self, pod: Pod, demand: Demand, rows: Ints, due_at: float) -> Booking | None:
        """Nothing whole is on time: slow it down, else break the limit or the due date."""
        low, on_time = self.released(pod), due_at - demand.seconds
        punctual = self._degraded(pod, demand, rows, low, on_time)
        if found := self._first_of(each for each in punctual if each.end <= due_at):
            return found
        if self.snapshot.envelope.precedence is Precedence.DUE_DATE:
            # The fast path lets a job over the limit only once it can wait no longer.
            last = max(low, min(latest_start(pod, self.snapshot), on_time))
            return self._whole(pod, demand, rows, last, math.inf, earliest, powered=False)
        late = self._options(pod, demand, rows, low, math.inf, earliest)
        soonest = list(islice(late, 1))
        slow = self._degraded(pod, demand, rows, low, soonest[0].start if soonest else math.inf)
        return self._first_of(chain(sorted([*soonest, *slow], key=lambda each: each.end), late))

    def book_sooner(self, booking: Booking) -> Booking | None:
        """Move a job to as soon as it is released and a node is up, if it fits there whole."""
        pod, demand = booking.pod, booking.slowed_from or booking.demand
        rows = self._distinct_rows(self.rows_for(pod))
        low = self.released(pod)
        ready = self.timetable.fleet.ready_at[rows]
        high = min(float(ready.max(initial=low)), booking.start - self.snapshot.step_seconds)
        if not len(rows) or high < low:
            return None
        self.timetable.cancel(booking)
        found = self._whole(pod, demand, rows, low, high, earliest)
        if found is None:
            self.timetable.book(booking)
        return found

    def _whole(
        self,
        pod: Pod,
        demand: Demand,
        rows: Ints,
        low: float,
        high: float,
        choice: StartChoice,
        powered: bool = True,
    ) -> Booking | None:
        return self._first_of(self._options(pod, demand, rows, low, high, choice, powered), powered)

    def _options(
        self,
        pod: Pod,
        demand: Demand,
        rows: Ints,
        low: float,
        high: float,
        choice: StartChoice,
        powered: bool = True,
    ) -> Iterator[Booking]:
        """The best start on its best node, then ever sparser samples of the next best."""
        timetable, starts = self.timetable, self.starts(low, high)
        parts, samples = [starts], MAX_ATTEMPTS
        if choice is earliest:
            parts, samples = _ever_longer(starts), SAMPLES_OF_EARLIEST
        for options in self._open(demand, rows, parts, powered):
            ranked = np.argsort(choice(options), kind="stable")
            ranks = {round(len(ranked) ** (n / (samples - 1))) - 1 for n in range(samples)}
            for index in ranked[sorted(ranks)].tolist():
                start, able = float(options.starts[index]), rows[options.clear[:, index]]
                best = able if len(able) == 1 else self.method.node(timetable, demand, able, start)
                yield Booking(pod, int(best[0]), start, demand)

    def _open(
        self, demand: Demand, rows: Ints, parts: list[Floats], powered: bool
    ) -> Iterator[Options]:
        """For each list of starts that has any, those at which the pod fits somewhere."""
        for starts in filter(len, parts):
            clear = openings(self.timetable, demand, rows, starts, powered)
            if (possible := clear.any(axis=0)).any():
                yield Options(self.timetable, demand, rows, starts[possible], clear[:, possible])

    def _degraded(
        self, pod: Pod, demand: Demand, rows: Ints, low: float, high: float
    ) -> Iterator[Booking]:
        """Slowed bookings, the one that ends first first."""
        floor, starts = self._floor(pod), self.starts(low, high)
        yields = floor < max(demand.held.max(), demand.used.max()) or pod.interruptible
        if not (self.method.degrades and yields and len(starts)):
            return
        least = demand.capped(floor)
        if pod.interruptible:  # it need only get going: it can be paused after that
            least = Demand(least.offsets[:2] / 4, least.held[:1], least.used[:1], least.others)
        options = next(self._open(least, rows, _ever_longer(starts), True), None)
        if options is None:
            return
        count = len(options.starts)
        indexes = {(count - 1) * n // DEGRADED_STARTS for n in range(DEGRADED_STARTS)}
        indexes.add(int(most_spare_energy(replace(options, demand=demand)).argmin()))
        found = []
        for index in sorted(indexes):
            start, able = float(options.starts[index]), rows[options.clear[:, index]]
            best = able if len(able) == 1 else self.method.node(self.timetable, least, able, start)
            for row in best[:DEGRADED_NODES].tolist():
                if booking := slowed(self.timetable, Booking(pod, row, start, demand)):
                    found.append(booking)
        yield from sorted(found, key=lambda each: each.end)

    def _first_of(self, options: Iterator[Booking], within_envelope: bool = True) -> Booking | None:
        tried = islice(options, MAX_ATTEMPTS)
        return next((each for each in tried if self.commit(each, within_envelope)), None)

    def _floor(self, pod: Pod) -> float:
        return (pod.least_cpu if self.method.degrades else None) or math.inf

    def _distinct_rows(self, rows: Ints) -> Ints:
        """Of the nodes that are alike and unused throughout, one stands for all."""
        used = (self.timetable.fleet.always_on | self.timetable.ever_booked).tolist()
        firsts: dict[int, int] = {}
        for row in rows.tolist():
            firsts.setdefault(-1 - row if used[row] else self._kinds[row], row)
        return np.fromiter(firsts.values(), np.intp)


def _kinds_of(fleet: Fleet) -> list[int]:
    """A number for each node, which it shares with those that are like it."""
    numbers: dict[Hashable, int] = {}
    kinds = (
        (
            node.cpu,
            node.memory_bytes,
            node.max_pods,
            id(node.profile),
            ready_at,
            *node.extended.items(),
        )
        for node, ready_at in zip(fleet.nodes, fleet.ready_at.tolist(), strict=True)
    )
    return [numbers.setdefault(kind, len(numbers)) for kind in kinds]


def _ever_longer(starts: Floats) -> list[Floats]:
    parts, size = [], FIRST_STARTS
    while len(starts):
        parts.append(starts[:size])
        starts, size = starts[size:], 4 * size
    return parts


def _from(demand: Demand, seconds: float) -> Demand:
    """A service's demand without its first `seconds`, since its phases follow the clock."""
    if seconds <= INSTANT:
        return demand
    first = min(int(demand.offsets.searchsorted(seconds, "right")) - 1, len(demand.used) - 1)
    offsets = np.append(0.0, np.maximum(demand.offsets[first + 1 :] - seconds, 1.0))
    return replace(demand, offsets=offsets, held=demand.held[first:], used=demand.used[first:])
