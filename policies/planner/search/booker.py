"""Booking one waiting pod: whole and on time if it can be, else giving up the least."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.model.envelope import Precedence
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.placement.fit import could_ever_fit
from policies.planner.board.board import TENANTS, Board, Booking
from policies.planner.board.demand import Demand
from policies.planner.board.lags import openings, openings_now
from policies.planner.board.slots import INSTANT, distinct, slots_at
from policies.planner.search.degrading import qos_of, slowed
from policies.planner.search.methods import (
    Method,
    Options,
    StartChoice,
    earliest,
    most_spare_energy,
)
from policies.rules.timing import latest_start
from policies.throttling.costs import least_cpu

# The last of a job's slack is not spent on better power: it is there for what goes wrong.
KEPT_SLACK = 0.15
# The running sums cannot see a battery run down, so an opening may fail when it is booked.
MAX_ATTEMPTS = 16
SAMPLED = np.linspace(0, 1, MAX_ATTEMPTS).tolist()
# Degrading is worked out exactly, so only for this many starts and nodes of each sort.
DEGRADED_STARTS, DEGRADED_NODES = 2, 2


class Booker:
    def __init__(self, board: Board, snapshot: Snapshot, method: Method) -> None:
        self.board, self.snapshot, self.method = board, snapshot, method

    def rows_for(self, pod: Pod) -> Ints:
        """The nodes that could ever take it, as small as it may be made."""
        fleet = self.board.fleet
        if (floor := least_cpu(pod)) is not None:
            pod = replace(pod, resized_request=min(floor, pod.cpu))
        able = could_ever_fit(pod, self.snapshot.cluster, self.snapshot.members)
        return np.flatnonzero(able[fleet.cluster_rows] & np.isfinite(fleet.ready_at))

    def released(self, pod: Pod) -> float:
        now, step = self.snapshot.now, self.snapshot.step_seconds
        if pod.run_now or pod.not_before <= now:
            return now
        return now + math.ceil((pod.not_before - now) / step) * step

    def last_easy_start(self, pod: Pod, demand: Demand) -> float:
        """The last start that a job with a due date is given by choice."""
        last = min(latest_start(pod, self.snapshot), (pod.due_at or math.inf) - demand.seconds)
        return last - KEPT_SLACK * max(last - max(pod.created_at, pod.not_before), 0.0)

    def starts(self, low: float, high: float) -> Floats:
        """Something changes at an edge or when a node is ready, so the best start is at one."""
        board = self.board
        times = np.concatenate([[low], board.edges[:-1], board.fleet.ready_at])
        return distinct(times[(times >= low) & (times <= high) & (times < board.edges[-1])])

    def commit(self, booking: Booking, within_envelope: bool = True) -> bool:
        board = self.board
        if booking.pod.is_batch:
            board.split(booking.start + booking.demand.offsets)
            if board.supply.limited:
                board.split(self._switching(booking))
        return board.try_book(booking, within_envelope)

    def _switching(self, booking: Booking) -> Floats:
        """When its node would begin to boot for it, and would have stopped after it."""
        board, row, step = self.board, booking.row, self.snapshot.step_seconds
        boots = booking.start - math.ceil(board.fleet.boot_seconds[row] / step) * step
        stopped = booking.end + math.ceil(board.fleet.shutdown_seconds[row] / step) * step
        times = np.array([boots, stopped])
        return times[board.cells[TENANTS, row, slots_at(board.edges, times)] < 0.5]

    def book_job(self, pod: Pod, demand: Demand) -> Booking | None:
        rows = self._distinct_rows(self.rows_for(pod))
        if not len(rows):
            return None
        low = self.released(pod)
        if pod.run_now or pod.due_at is None:
            found = self._whole(pod, demand, rows, low, math.inf, earliest, not pod.run_now)
            return found or self._first_of(self._degraded(pod, demand, rows, low, math.inf))
        on_time, easy = pod.due_at - demand.seconds, self.last_easy_start(pod, demand)
        # With no forecast, no time is known to be better than now.
        choice = (
            self.method.start if self.snapshot.envelope.renewable and pod.may_wait else earliest
        )
        found = self._whole(pod, demand, rows, low, easy, choice)
        found = found or self._whole(pod, demand, rows, max(low, easy), on_time, earliest)
        return found or self._squeeze(pod, demand, rows, pod.due_at)

    def book_service(self, pod: Pod, demand: Demand) -> tuple[Booking | None, bool]:
        """It starts whatever the supply. Also returns whether it stays within the envelope."""
        board, rows = self.board, self._distinct_rows(self.rows_for(pod))
        if not len(rows):
            return None, True
        low = self.released(pod)
        starts = distinct(np.maximum(board.fleet.ready_at[rows], low)).tolist()
        for start in starts:
            if found := self._first_of(self._service_at(pod, demand, rows, start, True)):
                return found, True
        least = demand.capped(self._floor(pod))
        for start in starts:
            roomy = self._service_at(pod, least, rows, start, False)
            options = [
                replace(each, demand=_from(demand, start - board.edges[0])) for each in roomy
            ]
            if self.method.degrades:
                options = [slowed(board, each, forced=True) or each for each in options]
                options.sort(key=lambda each: -round(qos_of(each), 3))
            if found := self._first_of(iter(options)):
                return found, True
            if found := self._first_of(iter(options), within_envelope=False):
                return found, False
        return None, True

    def _service_at(
        self, pod: Pod, demand: Demand, rows: Ints, start: float, powered: bool
    ) -> Iterator[Booking]:
        demand = _from(demand, start - self.board.edges[0])
        rows = rows[openings_now(self.board, demand, rows, start, powered)]
        if len(rows):
            for row in self.method.node(self.board, demand, rows, start).tolist():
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
        ready = self.board.fleet.ready_at[rows]
        high = min(float(ready.max(initial=low)), booking.start - self.snapshot.step_seconds)
        if not len(rows) or high < low:
            return None
        self.board.cancel(booking)
        found = self._whole(pod, demand, rows, low, high, earliest)
        if found is None:
            self.board.book(booking)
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
        board, starts = self.board, self.starts(low, high)
        if not len(starts):
            return
        clear = openings(board, demand, rows, starts, powered)
        possible = clear.any(axis=0)
        if not possible.any():
            return
        starts, clear = starts[possible], clear[:, possible]
        ranked = np.argsort(choice(Options(board, demand, rows, starts, clear)), kind="stable")
        for rank in sorted({round(len(ranked) ** power) - 1 for power in SAMPLED}):
            index = ranked[rank]
            start, able = float(starts[index]), rows[clear[:, index]]
            best = able if len(able) == 1 else self.method.node(board, demand, able, start)
            yield Booking(pod, int(best[0]), start, demand)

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
        clear = openings(self.board, least, rows, starts, True)
        possible = np.flatnonzero(clear.any(axis=0))
        if not len(possible):
            return
        options = Options(self.board, demand, rows, starts[possible], clear[:, possible])
        spread = np.linspace(0, len(possible) - 1, DEGRADED_STARTS, endpoint=False).astype(int)
        found = []
        for index in possible[np.union1d(spread, most_spare_energy(options).argmin())].tolist():
            start = float(starts[index])
            for row in self.method.node(self.board, least, rows[clear[:, index]], start)[
                :DEGRADED_NODES
            ]:
                if booking := slowed(self.board, Booking(pod, int(row), start, demand)):
                    found.append(booking)
        yield from sorted(found, key=lambda each: each.end)

    def _first_of(self, options: Iterator[Booking], within_envelope: bool = True) -> Booking | None:
        tried = islice(options, MAX_ATTEMPTS)
        return next((each for each in tried if self.commit(each, within_envelope)), None)

    def _floor(self, pod: Pod) -> float:
        return (least_cpu(pod) if self.method.degrades else None) or math.inf

    def _distinct_rows(self, rows: Ints) -> Ints:
        """Of the nodes that are alike and unused throughout, one stands for all."""
        fleet = self.board.fleet
        unused = self.board.cells[TENANTS, rows].max(axis=1) < 0.5
        kinds: dict[object, int] = {}
        for row in rows[unused].tolist():
            node = fleet.nodes[row]
            kind = (node.cpu, node.memory_bytes, id(node.profile), fleet.ready_at[row])
            kinds.setdefault((*kind, *node.extended.items()), row)
        return np.sort(np.append(rows[~unused], list(kinds.values()))).astype(np.intp)


def _from(demand: Demand, seconds: float) -> Demand:
    """A service's demand without its first `seconds`, since its phases follow the clock."""
    if seconds <= INSTANT:
        return demand
    first = min(int(demand.offsets.searchsorted(seconds, "right")) - 1, len(demand.used) - 1)
    offsets = np.append(0.0, np.maximum(demand.offsets[first + 1 :] - seconds, 1.0))
    return replace(demand, offsets=offsets, held=demand.held[first:], used=demand.used[first:])
