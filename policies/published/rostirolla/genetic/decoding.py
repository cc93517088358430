"""From genes to schedules: a gene is a job's node, and a greedy pass gives the job its time.

A whole population is decoded at once, on copies of a part of the timetable that lie side by side.
"""

import math
from dataclasses import dataclass

import numpy as np

from policies.model.arrays import Floats, Ints, Mask
from policies.published.rostirolla.search.booker import Booker
from policies.published.rostirolla.timetable.lags import openings, waking_joules
from policies.published.rostirolla.timetable.slots import INSTANT, slots_between
from policies.published.rostirolla.timetable.table import HELD, Booking

# Beyond the nodes and slots that a group has, it may move into this many more.
OTHER_NODES, OTHER_SLOTS = 4, 40
# A job is tried at no more starts than this, besides the one that it has.
MAX_STARTS = 48
# A start that is merely on time, with no slack kept, is taken only for want of an easy one.
TIGHT_JOULES = 1e12


@dataclass(frozen=True, slots=True)
class Schedules:
    """By individual, and then by job. A job that finds no place starts at infinity."""

    starts: Floats
    late: Mask
    joules: Floats


class Decoder:
    """Places a group of jobs, which have been taken off the timetable, among all that remains."""

    def __init__(self, booker: Booker, group: list[Booking]) -> None:
        self.timetable, self.group = booker.timetable, group
        timetable = self.timetable
        span = slots_between(
            timetable.edges, min(each.start for each in group), max(each.end for each in group)
        )
        last = len(timetable.edges) - 1
        self.slots = slice(max(span.start - OTHER_SLOTS, 0), min(span.stop + OTHER_SLOTS, last))
        theirs = np.unique([each.row for each in group])
        others = np.setdiff1d(np.flatnonzero(np.isfinite(timetable.fleet.ready_at)), theirs)
        busy = np.count_nonzero(timetable.cells[HELD, others, span] > 1e-6, axis=1)
        self.rows = np.append(theirs, others[np.argsort(-busy, kind="stable")[:OTHER_NODES]])
        # By job and gene: whether the node could take it at all.
        self.able = np.array([np.isin(self.rows, booker.rows_for(each.pod)) for each in group])
        self.choices = [np.flatnonzero(able).tolist() for able in self.able]
        self.present_genes: Ints = theirs.searchsorted([each.row for each in group])
        self._starts = [self._starts_of(booker, each) for each in group]
        self._easy = [booker.last_easy_start(each.pod, each.demand) for each in group]

    def __call__(self, genes: Ints) -> Schedules:
        size = len(genes)
        timetable = self.timetable.repeated(self.rows, self.slots, size)
        chosen, late = np.full(genes.shape, math.inf), np.ones(genes.shape, dtype=bool)
        sites = np.arange(size) * len(self.rows)
        for job, (booking, starts) in enumerate(zip(self.group, self._starts, strict=True)):
            demand, rows = booking.demand, sites + genes[:, job]
            clear = openings(timetable, demand, rows, starts, powered=True)
            clear &= self.able[job, genes[:, job], None]
            placed = clear.any(axis=1)
            if not placed.any():
                continue
            # Where its node is on anyway; of equals, and of those that leave no slack, the first.
            waking = waking_joules(timetable, demand.seconds, rows, starts).round()
            costs = np.where(starts <= self._easy[job], waking, TIGHT_JOULES)
            best = starts[np.where(clear, costs, math.inf).argmin(axis=1)][placed]
            timetable.book_in_each(demand, rows[placed], best)
            chosen[placed, job] = best
            late[placed, job] = best + demand.seconds > (booking.pod.due_at or math.inf) + INSTANT
        return Schedules(chosen, late, timetable.joules)

    def _starts_of(self, booker: Booker, booking: Booking) -> Floats:
        edges, seconds = self.timetable.edges, booking.demand.seconds
        low = max(booker.released(booking.pod), edges[self.slots.start])
        high = min(edges[self.slots.stop], booking.pod.due_at or math.inf) - seconds
        starts = booker.starts(low, max(high, booking.start))
        return np.union1d(starts[:: len(starts) // MAX_STARTS + 1], [booking.start])
