"""One plan in the making: a timetable, and who is booked where on it."""

import math
from collections.abc import Callable, Iterable

from policies.model.arrays import Floats
from policies.model.plan import Start
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.plan import NO_ROOM, Basis, SlotPlan, is_late, start_of
from policies.published.rostirolla.search.booker import Booker
from policies.published.rostirolla.search.methods import Method
from policies.published.rostirolla.timetable.demand import Demand, demand_of
from policies.published.rostirolla.timetable.slots import lattice_step
from policies.published.rostirolla.timetable.table import Booking, Timetable
from policies.scheduling.fair_sharing import as_if_all_fit

# A timetable lasts this many slots of its lattice, unless an event ends it sooner.
LIFE_SLOTS, LEAST_LIFE_STEPS = 4, 5


class Planning:
    def __init__(
        self, snapshot: Snapshot, method: Method, timetable: Timetable, basis: Basis
    ) -> None:
        self.snapshot, self.method, self.timetable, self.basis = snapshot, method, timetable, basis
        self.booker = Booker(timetable, snapshot, method)
        self.bookings: dict[str, Booking] = {}
        self.starts: dict[str, Start] = {}
        self.looked_to: dict[str, float] = {}
        self.paced: dict[str, float] = {}
        self.demands: dict[str, Demand] = {}
        self.cut = timetable.edges
        self.forced_services = False  # one had to be booked beyond the envelope

    @property
    def life_seconds(self) -> float:
        """How long a timetable is used before it is laid out again."""
        span = (self.timetable.edges[-1] - self.basis.laid_at) / 2
        return max(LIFE_SLOTS * lattice_step(span), LEAST_LIFE_STEPS * self.snapshot.step_seconds)

    def fork(self) -> "Planning":
        twin = Planning(
            self.snapshot, self.method, self.timetable.from_now(self.snapshot), self.basis
        )
        twin.bookings, twin.starts = dict(self.bookings), dict(self.starts)
        twin.looked_to, twin.paced = dict(self.looked_to), dict(self.paced)
        twin.demands, twin.cut = self.demands, self.cut
        return twin

    def demand(self, pod: Pod) -> Demand:
        if pod.key not in self.demands:
            self.demands[pod.key] = demand_of(pod, self.snapshot, self.cut)
        return self.demands[pod.key]

    def in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        snapshot = self.snapshot
        ordered = sorted(pods, key=lambda pod: (-pod.priority, self.method.order(pod, snapshot)))
        return as_if_all_fit(ordered, snapshot.cluster)

    def search(self, pod: Pod) -> None:
        if pod.is_batch:
            booking = self.booker.book_job(pod, self.demand(pod))
        else:
            booking, within = self.booker.book_service(pod, self.demand(pod))
            self.forced_services |= not within
        forecast = self.snapshot.envelope.renewable
        self.looked_to[pod.key] = forecast.end if forecast else math.inf
        if booking is not None:
            self.note(booking)
        elif len(self.booker.rows_for(pod)):
            self.starts[pod.key] = NO_ROOM
        else:  # the fast path says what it lacks
            self.starts[pod.key] = Start(self.snapshot.now, Why.NO_NODE_YET())

    def hold(self, booking: Booking) -> bool:
        """Book a job exactly so, if that still fits."""
        if booking.start < self.booker.released(booking.pod) or not self.booker.commit(booking):
            return False
        self.note(booking)
        return True

    def keep(self, pod: Pod, row: int, start: float) -> bool:
        """Book a job at a given place, if it still fits there whole."""
        start = max(start, self.booker.released(pod), float(self.timetable.fleet.ready_at[row]))
        return start < self.timetable.edges[-1] and self.hold(
            Booking(pod, row, start, self.demand(pod))
        )

    def note(self, booking: Booking) -> None:
        key, by_choice = booking.pod.key, self.booker.chooses_start(booking.pod)
        self.bookings[key] = booking
        self.starts[key] = start_of(booking, self.timetable, self.snapshot, by_choice)

    def drop(self, key: str) -> None:
        self.starts.pop(key, None)
        self.paced.pop(key, None)
        if booking := self.bookings.pop(key, None):
            self.timetable.cancel(booking)

    def missed(self) -> set[str]:
        """The waiting jobs that are late or have no place."""
        late = {key for key, each in self.bookings.items() if is_late(each) and not each.pod.node}
        return late | {key for key, start in self.starts.items() if start == NO_ROOM}

    def finished(self) -> SlotPlan:
        timetable, snapshot = self.timetable, self.snapshot
        return SlotPlan(
            made_at=snapshot.now,
            expires_at=self.basis.laid_at + self.life_seconds,
            starts=self.starts,
            demand=self._shown(timetable.draw_watts),
            supply=self._shown(timetable.supply.renewable),
            timetable=timetable,
            basis=self.basis,
            bookings=self.bookings,
            looked_to=self.looked_to,
            paced=self.paced,
        )

    def _shown(self, watts: Floats) -> Series:
        """Up to the end of the forecast or of the last job; the rest is only room to spare."""
        edges, forecast = self.timetable.edges, self.snapshot.envelope.renewable
        ends = [each.end for each in self.bookings.values() if each.pod.is_batch]
        end = max([*ends, forecast.end if forecast else (edges[0] + edges[-1]) / 2, edges[1]])
        return Series(edges, watts).between(edges[0], end)


# Books pods that have no place yet, and returns the Planning that holds the result.
Fill = Callable[[Planning, list[Pod]], Planning]


def one_by_one(planning: Planning, pods: list[Pod]) -> Planning:
    """In the method's order, unless jobs would take what a service needs to start at all."""
    pods = planning.in_order(pods)
    planning.booker.expect(pods)
    mixed = len({pod.is_batch for pod in pods}) > 1
    before = planning.fork() if mixed else None
    for pod in pods:
        planning.search(pod)
    if before is None or not planning.forced_services:
        return planning
    for pod in sorted(pods, key=lambda pod: pod.is_batch):
        before.search(pod)
    return before
