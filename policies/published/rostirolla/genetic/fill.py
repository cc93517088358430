"""Booking jobs greedily, and then improving on that group by group until the budget is spent.

The thesis evolves one chromosome for all tasks. A job only competes with those that run near it
in time, so short chromosomes find more with the same effort. A group's new places are kept only
if the timetable itself finds them better, so the result is never worse than the greedy one.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from policies.model.pod import Pod
from policies.published.rostirolla.genetic.decoding import Decoder
from policies.published.rostirolla.genetic.evolving import evolve
from policies.published.rostirolla.genetic.pacing import pace
from policies.published.rostirolla.plan import is_late
from policies.published.rostirolla.planning import Planning, one_by_one
from policies.published.rostirolla.search.methods import shortest
from policies.published.rostirolla.timetable.slots import slots_between
from policies.published.rostirolla.timetable.table import TENANTS, Booking, Timetable

GROUP, LEAST_GROUP = 16, 4
MAX_GENERATIONS, MAX_PASSES = 12, 4
# A policy has no clock, and a simulation must repeat. So time is counted in work: what decoding
# one gene of a population takes on a small server, and how much more for each slot in its window.
GENE_SECONDS, SLOT_SECONDS = 0.8e-3, 1e-6
# Jobs that arrive a few at a time leave little to search: the budget for each, and for each pair.
JOB_SECONDS, PAIR_SECONDS = 6e-3, 5e-5


@dataclass(frozen=True)
class Genetic:
    alpha: float  # the weight of due dates; energy has the rest
    budget_seconds: float = 12.0

    def __call__(self, planning: Planning, pods: list[Pod]) -> Planning:
        planning = one_by_one(planning, [pod for pod in pods if not pod.is_batch])
        planning = _seeded(planning, [pod for pod in pods if pod.is_batch])
        keys = [pod.key for pod in pods if pod.may_wait]
        self._search(planning, keys)
        for booking in _whole(planning, keys):
            pace(planning, booking)
        return planning

    def _search(self, planning: Planning, keys: list[str]) -> None:
        random = np.random.default_rng(len(keys))
        seconds = min(self.budget_seconds, len(keys) * (JOB_SECONDS + PAIR_SECONDS * len(keys)))
        for turn in range(MAX_PASSES if len(keys) >= LEAST_GROUP else 0):
            for group in _groups(_whole(planning, keys), shifted=turn % 2 == 1):
                if seconds <= 0:
                    return
                if self.alpha < 1 or any(map(is_late, group)):
                    seconds -= self._improve(planning, group, seconds, random)

    def _improve(
        self, planning: Planning, group: list[Booking], seconds: float, random: np.random.Generator
    ) -> float:
        """Returns the part of `seconds` that it spent."""
        timetable = planning.timetable
        before = self._cost(planning, group)
        for booking in group:
            timetable.cancel(booking)
        if not (before[0] or any(_wakes(timetable, booking) for booking in group)):
            for booking in group:
                timetable.book(booking)
            return 0.0
        decode = Decoder(planning.booker, group)
        each = len(group) * (GENE_SECONDS + SLOT_SECONDS * (decode.slots.stop - decode.slots.start))
        allowed = min(int(seconds / each), MAX_GENERATIONS)
        genes, starts, generations = evolve(decode, self.alpha, allowed, random)
        moved = []
        for booking, row, start in zip(group, decode.rows[genes], starts, strict=True):
            option = replace(booking, row=int(row), start=float(start))
            if np.isinf(start) or not planning.booker.commit(option):
                break
            moved.append(option)
        if len(moved) == len(group) and self._cost(planning, moved) < before:
            for booking in moved:
                planning.note(booking)
        else:
            for booking in moved:
                timetable.cancel(booking)
            for booking in group:
                timetable.book(booking)
        return (generations + 1) * each

    def _cost(self, planning: Planning, group: list[Booking]) -> tuple[int, int]:
        """Between two schedules, any alpha over a half puts due dates first."""
        return sum(map(is_late, group)), round(
            planning.timetable.joules[0]
        ) if self.alpha < 1 else 0


def _seeded(planning: Planning, jobs: list[Pod]) -> Planning:
    """The best of the greedy plans. Genes cannot change the order, so it is chosen here."""
    if len(jobs) < LEAST_GROUP:
        return one_by_one(planning, jobs)
    seeds, keys = [], {pod.key for pod in jobs}
    for order in (planning.method.order, shortest):
        seed = planning.fork()
        seed.method = replace(planning.method, order=order)
        seeds.append(one_by_one(seed, jobs))
        seed.method = planning.method
        if not seed.missed() & keys:
            break
    return min(seeds, key=lambda seed: len(seed.missed()))


def _wakes(timetable: Timetable, booking: Booking) -> bool:
    slots = slots_between(timetable.edges, booking.start, booking.end)
    return bool(timetable.cells[TENANTS, booking.row, slots].min() < 0.5)


def _whole(planning: Planning, keys: list[str]) -> list[Booking]:
    bookings = (planning.bookings.get(key) for key in keys)
    return [each for each in bookings if each and each.slowed_from is None]


def _groups(bookings: list[Booking], shifted: bool) -> list[list[Booking]]:
    """Neighbours in time, those with a late job first. Each is in the order of its decoding."""
    ordered = sorted(bookings, key=lambda each: min(each.start, each.pod.due_at or 0.0))
    cuts = [0, *range(GROUP // 2 if shifted else GROUP, len(ordered), GROUP), len(ordered)]
    groups = [sorted(ordered[low:high], key=_turn) for low, high in pairwise(cuts)]
    return sorted(filter(None, groups), key=lambda group: not any(map(is_late, group)))


def _turn(booking: Booking) -> tuple[float, ...]:
    """The least free to move goes first, so that the others can gather round it."""
    pod = booking.pod
    return (-pod.priority, (pod.due_at or 0.0) - booking.demand.seconds)
