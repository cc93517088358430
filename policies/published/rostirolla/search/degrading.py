"""Giving a pod less CPU where there is too little, and as little less as possible."""

import math
from dataclasses import replace

import numpy as np

from policies.model.arrays import Floats
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.slots import INSTANT, slot_at, slots_at
from policies.published.rostirolla.timetable.table import (
    DEVICE_WATTS,
    USED,
    WATTS,
    Booking,
    Timetable,
)


def slowed(timetable: Timetable, whole: Booking, forced: bool = False) -> Booking | None:
    """The booking with each phase held to what its node and the envelope leave.

    A job then takes longer; a service serves less. None if even `min-cpu` does not fit,
    unless the pod is `forced` on the timetable, as one that is running is.
    """
    pod, demand = whole.pod, whole.demand
    first = slot_at(timetable.edges, whole.start)
    floor = pod.least_cpu or math.inf
    longest = math.inf if pod.interruptible else demand.seconds * max(demand.used.max() / floor, 1)
    # One slot more, since the last stands for all that follows.
    last = min(slot_at(timetable.edges, whole.start + longest) + 2, len(timetable.edges) - 1)
    slots, rows = slice(first, last), np.array([whole.row])
    free = np.floor(timetable.free_cores(rows, slots)[0] * 1000) / 1000
    cores = np.minimum(free, _cores_powered(timetable, whole, slots))
    blocked = ~timetable.has_room(demand, rows, slots)[0] | (free < min(floor, demand.held.max()))
    starved = cores < min(floor, demand.used.max())
    if pod.interruptible and pod.is_batch:
        cores = np.where(starved, 0.0, np.where(math.isinf(floor), math.inf, cores))
    else:
        cores, blocked = np.maximum(cores, floor), blocked | starved
    edges = np.append(0.0, timetable.edges[first + 1 : last + 1] - whole.start)
    stretch = _stretched if pod.is_batch else _thinned
    offsets, phases, touched = stretch(demand, edges, cores)
    if not forced and (blocked[touched].any() or not cores[0]):
        return None
    used = np.minimum(demand.used[phases], cores[touched])
    held = np.minimum(demand.held[phases], np.maximum(free[touched], floor))
    less = _merged(replace(demand, offsets=offsets, held=held, used=used))
    return replace(whole, demand=less, slowed_from=demand)


def qos_of(booking: Booking) -> float:
    """Received over needed, as a mean over the time that a service is booked for."""
    whole, less = booking.slowed_from, booking.demand
    if whole is None:
        return 1.0
    offsets = np.union1d(whole.offsets, less.offsets)
    needed, received = (each.used[slots_at(each.offsets, offsets[:-1])] for each in (whole, less))
    shares = np.divide(received, needed, out=np.ones(len(needed)), where=needed > 0)
    return float(shares @ np.diff(offsets) / offsets[-1])


def _cores_powered(timetable: Timetable, booking: Booking, slots: slice) -> Floats:
    row, rows = booking.row, np.array([booking.row])
    if not timetable.supply.limited:
        return np.full(slots.stop - slots.start, math.inf)
    most = timetable.cells[WATTS, row, slots] + timetable.spare_watts(rows, slots)[0]
    most -= timetable.cells[DEVICE_WATTS, row, slots] + timetable.device_watts(booking.demand, rows)
    cores: Floats = timetable.fleet.cores_for(row, most) - timetable.cells[USED, row, slots]
    return np.floor(cores * 1000) / 1000


Pieces = tuple[Floats, list[int], list[int]]  # their offsets, and the phase and slot of each


def _stretched(demand: Demand, edges: Floats, cores: Floats) -> Pieces:
    """A phase advances at the share that it gets of the cores that it wants."""
    offsets, phases, slots = [0.0], [], []
    slot, last = 0, len(cores) - 1
    closes, given = edges[1:].tolist(), cores.tolist()
    for phase, wanted in enumerate(demand.used.tolist()):
        work = float(demand.offsets[phase + 1] - demand.offsets[phase])
        while work > INSTANT:
            speed = 1.0 if given[slot] >= wanted or slot == last else given[slot] / wanted
            room = math.inf if slot == last else closes[slot] - offsets[-1]
            seconds = min(room, work / speed) if speed else room
            offsets.append(offsets[-1] + seconds)
            phases.append(phase)
            slots.append(slot)
            work -= seconds * speed
            slot += seconds >= room - INSTANT
    return np.array(offsets), phases, slots


def _thinned(demand: Demand, edges: Floats, cores: Floats) -> Pieces:
    """A service's phases keep their times, whatever they get."""
    offsets = np.union1d(demand.offsets, edges[edges < demand.seconds])
    phases = slots_at(demand.offsets, offsets[:-1])
    slots = slots_at(edges, offsets[:-1])
    return offsets, phases.tolist(), slots.tolist()


def _merged(demand: Demand) -> Demand:
    changes = (np.diff(demand.used, prepend=-1.0) != 0) | (np.diff(demand.held, prepend=-1.0) != 0)
    offsets = np.append(demand.offsets[:-1][changes], demand.seconds)
    return replace(demand, offsets=offsets, held=demand.held[changes], used=demand.used[changes])
