"""The linear program: how much work runs, and how many nodes are on, in each slot.

Jobs enter in groups and nodes in kinds, so its size does not depend on the cluster's. A cost is in
watts of grid power, at the usual price, held for the whole horizon.
"""

from dataclasses import dataclass, replace

import numpy as np

from policies.adaptive.fleet import Kind
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.slots import Slots
from policies.adaptive.work import Work
from policies.model.arrays import Floats, Ints
from policies.model.envelope import Battery, Precedence
from policies.model.estimator import DAY_SECONDS
from policies.model.linear import LinearProgram
from policies.model.snapshot import Snapshot

# A program of this size takes some milliseconds; this only ends a runaway.
TIME_LIMIT_SECONDS = 30.0
# Every slot has this much load, as the price of a core is undefined where there is none.
PROBE_CORES = 1e-4


@dataclass(frozen=True)
class Room:
    """One resource that is allotted by requests."""

    per_node: Floats  # by kind
    fixed: float  # what services hold
    per_core: float  # what batch work requests for each core that it uses


@dataclass(frozen=True)
class Problem:
    slots: Slots
    kinds: list[Kind]
    nodes_now: Floats  # by kind
    nodes_least: Floats  # by kind and slot: those that cannot be emptied yet
    rooms: list[Room]
    service_cores: Floats
    committed: Work  # what running jobs can give up neither by slowing nor by pausing
    blocks: Work  # groups of jobs that run to their end once started
    fluids: Work  # groups of jobs, or parts of jobs, that can stop and go on
    strain: float
    peak_price: float  # of a watt more than the grid's peak so far


@dataclass(frozen=True)
class Solution:
    nodes: Floats  # by kind and slot, as is the next
    cores: Floats
    started: Floats  # by block and slot: the share that starts
    flowing: Floats  # by fluid and slot: the share that runs
    watts: Floats  # the site's draw
    battery_watts: Floats  # what the battery gives
    peak_watts: float  # from the grid, and no less than is paid for; infinite if a peak is free
    watt_price: Floats  # of one more watt, where grid power at the usual price costs 1
    core_price: Floats  # of one more core in use, in such watts at its node


def strain_at(work: float, room: float) -> float:
    return min(max(4 * work / max(room, 1e-9) - 1, 0.0), 1.0)


def solve(problem: Problem, snapshot: Snapshot) -> Solution:
    """Wattshed does not dispatch the battery. Under a flat tariff and no limit its own rule is the
    best there is. Otherwise the program, which would save it up, is held to that rule."""
    slots, battery = problem.slots, snapshot.envelope.battery
    solution = _Program(problem, snapshot).solve(battery)
    if battery is None or not (slots.limited or np.ptp(slots.tariff)):
        return solution
    given = slots.battery_watts(battery, snapshot.battery_wh, solution.watts)
    supplied = replace(slots, renewable_watts=slots.renewable_watts + given)
    solution = _Program(replace(problem, slots=supplied), snapshot).solve(None)
    return replace(solution, battery_watts=given)


class _Program:
    def __init__(self, problem: Problem, snapshot: Snapshot) -> None:
        self.problem, self.snapshot, self.slots = problem, snapshot, problem.slots
        self.lp, self.pue = LinearProgram(), snapshot.envelope.pue
        self.horizon = float(self.slots.elapsed[-1])
        self.lead = np.sqrt(np.minimum(self.slots.elapsed[:-1] / DAY_SECONDS, 1))
        self.core_watts = self.pue * problem.kinds[0].best_watts_per_core
        pressed = max(problem.strain, self._peak_strain())
        impatience = PARAMETERS.impatience + PARAMETERS.haste * pressed
        self.waited = impatience * self.slots.elapsed[:-1] / self.horizon
        # Work that is left when the horizon ends is charged as ordinary grid work.
        usual = float(self.slots.tariff @ self.slots.shares)
        self.leftover = usual + PARAMETERS.green_price + impatience
        self.late, self.over = PARAMETERS.breach_price, PARAMETERS.breach_price**2
        if snapshot.envelope.precedence is Precedence.DUE_DATE:
            self.late, self.over = self.over, self.late

        committed = problem.committed.cores[:, None] * problem.committed.running(self.slots)
        off = sum(kind.off_watts * len(kind.rows) for kind in problem.kinds)
        fixed_watts = self.pue * (off + problem.committed.device_watts @ committed)
        self.power = self.lp.at_most(-fixed_watts)  # the draw, less what covers it
        self.load = self.lp.exactly(-problem.service_cores - committed.sum(axis=0) - PROBE_CORES)

    def solve(self, battery: Battery | None) -> Solution:
        sources = self._sources()
        rise = self._peak(sources)
        flows = self._battery(battery) if battery else np.zeros((2, 0), dtype=np.intp)
        nodes, cores_each = self._nodes()
        self._rooms(nodes, cores_each)
        group, slot, started = self._blocks()
        flowing = self._fluids()
        optimum = self.lp.minimise(seconds=TIME_LIMIT_SECONDS)
        values, shares = optimum.values, self.slots.shares
        starts = np.zeros((len(self.problem.blocks), len(self.slots)))
        starts[group, slot] = values[started]
        given = values[flows[1]] - values[flows[0]] if battery else np.zeros(len(shares))
        return Solution(
            nodes=values[nodes].sum(axis=1),
            cores=(values[nodes] * cores_each).sum(axis=1),
            started=starts,
            flowing=values[flowing],
            watts=values[sources].sum(axis=0) + given,
            battery_watts=given,
            peak_watts=np.inf if rise is None else self.snapshot.peak.watts + values[rise].item(),
            watt_price=-optimum.prices[self.power] / shares,
            core_price=-optimum.prices[self.load] / shares / self.pue,
        )

    def _peak_strain(self) -> float:
        """From 0 to 1, as the jobs go from a quarter to half of what the peak leaves for them."""
        problem, snapshot = self.problem, self.snapshot
        if not snapshot.envelope.demand_charge_per_kw:
            return 0.0
        work = problem.committed + problem.blocks + problem.fluids
        carried = (snapshot.peak.watts + self.slots.renewable_watts) / self.core_watts
        room = float((carried - problem.service_cores) @ self.slots.seconds)
        return strain_at(float(work.cores @ work.mean_seconds), room)

    def _sources(self) -> Ints:
        """Power in tiers of rising price.

        The further off a slot is, the wider the band around its forecast in which a watt may or may
        not be renewable, so a surplus that is here counts for more than one that is promised.
        """
        slots, limit = self.slots, self.slots.limit_watts * PARAMETERS.limit_share
        renewable, tariff, lead = slots.renewable_watts, slots.tariff, self.lead
        doubt = PARAMETERS.supply_error * lead * renewable
        safe = limit * (1 - PARAMETERS.power_reserve * self.problem.strain)
        tiers = [
            (renewable - doubt, 0 * tariff),
            (renewable, tariff / 4),
            (renewable + np.minimum(doubt, safe), tariff * 3 / 4),
            (renewable + safe, tariff),
            (renewable + limit, tariff + lead),
            (np.inf * slots.shares, tariff + self.over),
        ]
        tops, prices = np.array(tiers).transpose(1, 0, 2)
        floors = np.vstack([0 * tariff, tops[:-1]])
        widths = np.subtract(tops, floors, out=np.zeros_like(tops), where=tops > floors)
        sources = self.lp.variables(widths, (prices + PARAMETERS.green_price) * slots.shares)
        self.lp.add(self.power, sources, -1)
        return sources

    def _peak(self, sources: Ints) -> Ints | None:
        """The watts by which the grid's peak rises above what is paid for."""
        problem, lp = self.problem, self.lp
        if not problem.peak_price:
            return None
        rise = lp.variables(np.array([np.inf]), problem.peak_price)
        share = 1 - PARAMETERS.peak_reserve * self.lead
        under = lp.at_most(self.slots.renewable_watts + share * self.snapshot.peak.watts)
        lp.add(under, sources)
        lp.add(under, rise, -share)
        return rise

    def _battery(self, battery: Battery) -> Ints:
        """The watts that charge it, and that drain it."""
        lp, hours, none = self.lp, self.slots.seconds / 3600, np.zeros(len(self.slots))
        charge = lp.variables(np.minimum(self.slots.renewable_watts, battery.max_watts))
        drain = lp.variables(none + battery.max_watts, self.waited * self.slots.shares / 10)
        lp.add(self.power, charge)
        lp.add(self.power, drain, -1)
        room_wh = battery.capacity_wh - battery.reserve_wh
        # What is left at the end may yet save grid energy, or may be in the way of a surplus.
        stored = lp.variables(room_wh, np.append(none[1:], -0.5 * 3600 / self.horizon))
        level = lp.exactly(np.append(min(self.snapshot.battery_wh, room_wh), none[1:]))
        lp.add(level, stored)
        lp.add(level[1:], stored[:-1], -1)
        lp.add(level, charge, -battery.efficiency * hours)
        lp.add(level, drain, hours)
        return np.array([charge, drain])

    def _nodes(self) -> tuple[Ints, Floats]:
        """By kind, point and slot: the nodes that are idle, at their best load, and full."""
        problem, lp, kinds = self.problem, self.lp, self.problem.kinds
        cores = np.array([[0, kind.best_cores, kind.full_cores] for kind in kinds])
        slopes = np.array([[0, k.watts_per_core_below, k.watts_per_core_above] for k in kinds])
        idle = np.array([[kind.idle_watts] for kind in kinds])
        watts = idle + (slopes * np.diff(cores, prepend=0)).cumsum(axis=1)
        nodes = lp.variables(np.full((*cores.shape, len(self.slots)), np.inf))
        lp.add(self.load, nodes, -cores[..., None])
        lp.add(self.power, nodes, self.pue * watts[..., None])
        # Load that no node has room for must not make the program infeasible.
        homeless = PARAMETERS.breach_price**3 * self.core_watts * self.slots.shares
        lp.add(self.load, lp.variables(np.inf, homeless), -1)

        least = problem.nodes_least
        more = lp.variables(np.maximum([[len(kind.rows)] for kind in kinds] - least, 0))
        counted = lp.exactly(least)
        lp.add(counted[:, None], nodes)
        lp.add(counted, more, -1)
        cycle = np.array([[kind.cycle_joules] for kind in kinds])
        waste = cycle + idle * PARAMETERS.emptying * _typical_seconds(problem)
        woken = lp.variables(np.inf + least, self.pue * waste / self.horizon)
        rise = lp.at_most(-np.diff(least, prepend=problem.nodes_now[:, None]))
        lp.add(rise, more)
        lp.add(rise[:, 1:], more[:, :-1], -1)
        lp.add(rise, woken, -1)
        return nodes, cores[..., None]

    def _rooms(self, nodes: Ints, cores: Floats) -> None:
        """Enough nodes for the pods' requests."""
        problem, lp = self.problem, self.lp
        for room in problem.rooms:
            free = PARAMETERS.packing * room.per_node[:, None, None] - room.per_core * cores
            fixed = room.fixed - room.per_core * problem.service_cores
            if (free.min(axis=1) * problem.nodes_least).sum(axis=0).min() >= max(fixed.max(), 0):
                continue
            unit = float(room.per_node.mean())
            enough = lp.at_most(-fixed / unit)
            lp.add(enough, nodes, -free / unit)
            homeless = PARAMETERS.breach_price**3 * self.core_watts * problem.kinds[0].full_cores
            lp.add(enough, lp.variables(np.inf, homeless * self.slots.shares), -1)

    def _blocks(self) -> tuple[Ints, Ints, Ints]:
        """The share of a block that starts in a slot, for each pair that is possible."""
        lp, slots, work = self.lp, self.slots, self.problem.blocks
        last, index = slots.at(work.latest), np.arange(len(slots))
        first = np.minimum(slots.edges.searchsorted(work.release), last)
        in_time = index <= last[:, None]
        group, slot = np.nonzero((index >= first[:, None]) & (in_time | slots.limited))
        running = work[group].running(slots, slots.elapsed[slot])
        length = work.mean_seconds / self.horizon
        cost = self.leftover * (length[group] - running @ slots.shares)
        cost += length[group] * (self.waited[slot] + self._lateness(work)[group, slot])
        watts = self.core_watts * work.cores
        started = lp.variables(1.0, watts[group] * cost)
        self._runs(started[:, None], work[group], running)
        whole = lp.exactly(np.ones(len(work)))
        lp.add(whole[group], started)
        undone = self.leftover + np.where(last < len(slots), 3 * self.late, 0)
        lp.add(whole, lp.variables(1.0, watts * length * undone))
        return group, slot, started

    def _fluids(self) -> Ints:
        """The share of each fluid's cores that run in each slot."""
        lp, slots, work = self.lp, self.slots, self.problem.fluids
        window = work.latest - slots.edges[0] + work.mean_seconds
        in_time, watts = slots.covered(window), self.core_watts * work.cores
        late = self._lateness(replace(work, latest=slots.edges[0] + window))
        most = np.where(late > 0, float(slots.limited), in_time)
        flowing = lp.variables(most, watts[:, None] * (self.waited + late) * slots.shares)
        self._runs(flowing, work, 1.0)
        whole = lp.exactly(work.mean_seconds / self.horizon)
        lp.add(whole[:, None], flowing, slots.shares)
        beyond = np.maximum(window / self.horizon - 1, 0)
        lp.add(whole, lp.variables(beyond, watts * self.leftover))
        lp.add(whole, lp.variables(np.inf, watts * (self.leftover + 3 * self.late)))
        return flowing

    def _lateness(self, work: Work) -> Floats:
        """By group and slot: nothing until `latest`, then a price that grows with the delay."""
        delay = (self.slots.edges[:-1] - work.latest[:, None]) / self.horizon
        return np.where(delay > 0, self.late * (1 + delay), 0.0)

    def _runs(self, variables: Ints, work: Work, running: Floats | float) -> None:
        cores = work.cores[:, None] * running
        self.lp.add(self.load, variables, cores)
        self.lp.add(self.power, variables, self.pue * work.device_watts[:, None] * cores)


def _typical_seconds(problem: Problem) -> float:
    """The run time of the job that a typical core-second belongs to."""
    work = problem.committed + problem.blocks + problem.fluids
    effort = work.cores * work.mean_seconds
    return float(effort @ work.mean_seconds / effort.sum()) if effort.any() else 0.0
