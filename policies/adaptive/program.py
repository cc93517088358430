"""How much work to start, and how many nodes to keep on, in each slot.

Jobs enter in a few groups of like length, and nodes in kinds, so the program's size does not
depend on the cluster's. Costs are in watts of grid power held for the whole horizon.
"""

import math
from dataclasses import dataclass

import numpy as np

from policies.adaptive.fleet import Kind
from policies.adaptive.linear import LinearProgram
from policies.adaptive.work import Work
from policies.model.arrays import Floats, Ints
from policies.model.snapshot import Snapshot

# Renewable energy counts for this much of grid energy, so that a surplus is not wasted for fun.
GREEN_COST = 0.02
# Waiting the whole horizon counts for this share of a job's energy: of equals, the earliest wins.
IMPATIENCE = 0.02
# The share of a grid limit that is planned on; the rest is for what the plan cannot foresee.
LIMIT_SHARE = 0.95
# Of later slots' grid power this share is kept free if at all possible, since a burst of jobs or a
# dull day cannot be made up for. So under a tight limit work is done as early as power allows.
RESERVED_SHARE = 0.7
RESERVE_COST = 1.0
OVER_LIMIT_COST = 20.0
NO_ROOM_COST = 100.0
# A node's jobs do not end together, so each time that it is woken it later spends about this
# share of a job's run time part empty.
EMPTYING_SHARE = 0.2
# The share of requested CPU and memory that packing achieves.
PACKING = 0.95


@dataclass(frozen=True)
class Room:
    """One resource that is allotted by requests."""

    per_node: Floats  # by kind
    fixed: float  # what services and daemons hold
    per_core: float  # what batch work requests for each core that it uses


@dataclass(frozen=True)
class Problem:
    edges: Floats
    renewable_watts: Floats
    grid_cost: Floats
    kinds: list[Kind]
    nodes_now: Floats  # by kind
    nodes_least: Floats  # by kind and slot: those that cannot be emptied yet
    rooms: list[Room]
    service_cores: Floats
    committed_cores: Floats  # running jobs that cannot pause
    device_watts_per_core: float
    job_seconds: float  # the run time of a typical core-second of work
    blocks: list[Work]  # each job runs to its end once started
    fluids: list[Work]  # these may pause


@dataclass(frozen=True)
class Solution:
    nodes: Floats  # by kind and slot, as are the next
    cores: Floats
    started: list[Floats]  # for each block: the cores that start in each slot
    flowing: list[Floats]  # for each fluid: the cores that run in each slot
    watts: Floats


def solve(problem: Problem, snapshot: Snapshot) -> Solution:
    return _Program(problem, snapshot).solve()


class _Program:
    def __init__(self, problem: Problem, snapshot: Snapshot) -> None:
        self.problem, self.snapshot = problem, snapshot
        self.lp = LinearProgram()
        self.seconds = np.diff(problem.edges)
        self.horizon = self.seconds.sum()
        self.share = self.seconds / self.horizon
        self.slots = len(self.seconds)
        self.pue = snapshot.envelope.pue
        self.core_watts = self.pue * problem.kinds[0].best_watts_per_core
        # Work that is left when the horizon ends is charged as ordinary grid work.
        usual = float(np.maximum(problem.grid_cost, 0) @ self.share)
        self.leftover_cost = self.core_watts * (usual + GREEN_COST) / self.horizon
        self.delay_cost = (
            IMPATIENCE * self.core_watts * (problem.edges[:-1] - problem.edges[0]) / self.horizon**2
        )

    def solve(self) -> Solution:
        problem, lp = self.problem, self.lp
        draw = self._supply()
        off = sum(kind.off_watts * len(kind.rows) for kind in problem.kinds)
        idle = self.pue * (off - problem.device_watts_per_core * problem.service_cores)
        self.power = lp.rows(self.slots, idle, idle)
        lp.add(self.power, draw)
        fixed = problem.service_cores + problem.committed_cores
        self.load = lp.rows(self.slots, fixed, fixed)
        lp.add(self.load, lp.variables(self.slots, NO_ROOM_COST * self.core_watts * self.share))
        nodes, cores = zip(*(self._kind(index) for index in range(len(problem.kinds))), strict=True)
        self._rooms(np.array(nodes), np.array(cores))
        started = [self._block(block) for block in problem.blocks]
        flowing = [self._fluid(fluid) for fluid in problem.fluids]
        values = lp.minimise()
        return Solution(
            nodes=values[np.array(nodes)],
            cores=values[np.array(cores)].sum(axis=1),
            started=[values[variables] for variables in started],
            flowing=[values[variables] for variables in flowing],
            watts=values[draw],
        )

    def _supply(self) -> Ints:
        """The site's draw, which renewable power, the battery and the grid must cover."""
        problem, lp, envelope = self.problem, self.lp, self.snapshot.envelope
        draw = lp.variables(self.slots, GREEN_COST * self.share)
        covered = lp.rows(self.slots, most=problem.renewable_watts)
        cost = np.maximum(problem.grid_cost, 0) * self.share
        limit = envelope.grid_limit_watts * LIMIT_SHARE
        grid = lp.variables(self.slots, cost, most=limit * (1 - RESERVED_SHARE))
        if math.isfinite(limit):
            ahead = (problem.edges[:-1] - problem.edges[0]) / self.horizon
            dearer = cost + RESERVE_COST * np.sqrt(ahead) * self.share
            lp.add(covered, lp.variables(self.slots, dearer, most=limit * RESERVED_SHARE), -1)
        over = lp.variables(self.slots, cost + OVER_LIMIT_COST * self.share)
        lp.add(covered, draw)
        lp.add(covered, np.array([grid, over]), -1)
        if battery := envelope.battery:
            most_in = np.minimum(problem.renewable_watts, battery.max_watts)
            charge = lp.variables(self.slots, most=most_in)
            discharge = lp.variables(self.slots, most=battery.max_watts)
            kept = np.append(np.zeros(self.slots - 1), -0.5 * 3600 / self.horizon)
            stored_wh = lp.variables(
                self.slots, kept, most=battery.capacity_wh - battery.reserve_wh
            )
            before = np.append(self.snapshot.battery_wh, np.zeros(self.slots - 1))
            before = np.minimum(before, battery.capacity_wh - battery.reserve_wh)
            level = lp.rows(self.slots, before, before)
            lp.add(level, stored_wh)
            lp.add(level[1:], stored_wh[:-1], -1)
            lp.add(level, charge, -battery.efficiency * self.seconds / 3600)
            lp.add(level, discharge, self.seconds / 3600)
            lp.add(covered, charge)
            lp.add(covered, discharge, -1)
        return draw

    def _kind(self, index: int) -> tuple[Ints, Ints]:
        """The nodes of a kind that are on, and their cores below and above the best load."""
        problem, lp, kind = self.problem, self.lp, self.problem.kinds[index]
        nodes = lp.variables(self.slots, least=problem.nodes_least[index], most=len(kind.rows))
        lp.add(self.power, nodes, -self.pue * kind.idle_watts)
        # A negative price pays for work done, not for nodes left idling.
        paid = np.minimum(problem.grid_cost, 0) * self.share * self.core_watts
        parts = []
        for width, watts in (
            (kind.best_cores, kind.watts_per_core_below),
            (kind.full_cores - kind.best_cores, kind.watts_per_core_above),
        ):
            cores, within = lp.variables(self.slots, paid), lp.rows(self.slots, most=0)
            lp.add(within, cores)
            lp.add(within, nodes, -width)
            lp.add(self.load, cores)
            lp.add(self.power, cores, -self.pue * (watts + problem.device_watts_per_core))
            parts.append(cores)
        waste = kind.cycle_joules + kind.idle_watts * EMPTYING_SHARE * problem.job_seconds
        woken = lp.variables(self.slots, self.pue * waste / self.horizon)
        before = np.append(problem.nodes_now[index], np.zeros(self.slots - 1))
        rise = lp.rows(self.slots, most=before)
        lp.add(rise, nodes)
        lp.add(rise[1:], nodes[:-1], -1)
        lp.add(rise, woken, -1)
        return nodes, np.array(parts)

    def _rooms(self, nodes: Ints, cores: Ints) -> None:
        """Enough nodes for the pods' requests, and for `minOn`."""
        problem, lp = self.problem, self.lp
        total = sum(len(kind.rows) for kind in problem.kinds)
        lp.add(lp.rows(self.slots, min(self.snapshot.envelope.node_power.min_on, total)), nodes)
        for room in problem.rooms:
            unit = max(float(room.per_node.mean()), 1e-9)
            enough = lp.rows(
                self.slots, (room.fixed - room.per_core * problem.service_cores) / unit
            )
            lp.add(enough, nodes, PACKING * room.per_node[:, None] / unit)
            lp.add(enough, cores, -room.per_core / unit)
            node_watts = self.core_watts * problem.kinds[0].best_cores
            lp.add(enough, lp.variables(self.slots, NO_ROOM_COST * node_watts * self.share))

    def _block(self, work: Work) -> Ints:
        """The cores that start in each slot: none before release, all by their latest start."""
        lp, edges = self.lp, self.problem.edges
        total = work.cores.sum()
        done = work.core_seconds_by(edges[:, None] - edges[:-1]) / total
        whole = float(work.cores @ work.mean_seconds) / total
        unstarted = self.leftover_cost * whole + 1.05 * self.delay_cost[-1] * whole
        cost = self.leftover_cost * (whole - done[-1]) + self.delay_cost * whole - unstarted
        started = lp.variables(self.slots, cost)
        lp.add(self.load[:, None], started, -np.diff(done, axis=0) / self.seconds[:, None])
        first, last = slot_range(work, edges)
        released, due = (
            np.bincount(slot, work.cores, self.slots + 1)[:-1].cumsum() for slot in (first, last)
        )
        so_far = lp.variables(self.slots, least=np.minimum(due, released), most=released)
        sums = lp.rows(self.slots, 0, 0)
        lp.add(sums, so_far)
        lp.add(sums[1:], so_far[:-1], -1)
        lp.add(sums, started, -1)
        return started

    def _fluid(self, work: Work) -> Ints:
        """The cores that run in each slot: enough to finish with no more pause than is safe."""
        lp, edges = self.lp, self.problem.edges
        total = work.cores.sum()
        whole = float(work.cores @ work.mean_seconds)
        ends_by = float(work.cores @ (work.latest + work.mean_seconds)) / total
        allowed = np.clip((ends_by - edges[:-1]) / self.seconds, 0, 1)
        cost = (self.delay_cost - 1.05 * self.delay_cost[-1] - self.leftover_cost) * self.seconds
        running = lp.variables(self.slots, cost, most=total * allowed)
        lp.add(self.load, running, -1)
        inside = whole - total * max(ends_by - edges[-1], 0.0)
        least = min(inside, total * float(allowed @ self.seconds)) * (1 - 1e-9)
        lp.add(lp.rows(1, least / self.horizon, whole / self.horizon), running, self.share)
        return running


def slot_range(work: Work, edges: Floats) -> tuple[Ints, Ints]:
    """The first and last slot in which each job may start; one past the end for "later"."""
    last = edges.searchsorted(work.latest, "right") - 1
    return np.minimum(edges.searchsorted(work.release), last), last
