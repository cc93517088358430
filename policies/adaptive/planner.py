"""The slow half of `adaptive`: state the problem, solve it, and share the solution out."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from policies.adaptive import program
from policies.adaptive.admission import queue_order, start_of
from policies.adaptive.fleet import Kind, kinds
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import CapacityPlan, Prices
from policies.adaptive.program import Problem, Room, Solution
from policies.adaptive.ranking import node_plans, service_nodes
from policies.adaptive.reserving import reserve
from policies.adaptive.sizing import usual_use
from policies.adaptive.slots import curtailed, peak_price, signals, slots_until, why_prices_differ
from policies.adaptive.turns import bring_forward, job_plans, share_out, together
from policies.adaptive.work import Work, describe, expected, later_waves
from policies.model.arrays import Floats
from policies.model.cluster import requests
from policies.model.estimator import DAY_SECONDS
from policies.model.plan import Plan, Start
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.scheduling.fair_sharing import as_if_all_fit
from policies.scheduling.filters.fit import could_ever_fit, feasible

# The shortest life of a plan without jobs, so that an idle cluster stays idle.
REST_SECONDS = 300.0


def plan(snapshot: Snapshot) -> Plan:
    now, fleet = snapshot.now, kinds(snapshot)
    waiting = [pod for pod in snapshot.waiting() if not pod.terminating]
    at_once = {pod.key: Start(now, Why.AT_ONCE()) for pod in waiting}
    if not fleet:
        return Plan(now, now + REST_SECONDS, at_once)
    pods = [pod for pod in snapshot.running() if not pod.terminating]
    planning = _Planning(snapshot, fleet, pods + _able_to_start(waiting, snapshot))
    problem = planning.problem()
    made = planning.plan(problem, program.solve(problem, snapshot))
    return replace(made, starts=at_once | dict(made.starts))


class _Planning:
    def __init__(self, snapshot: Snapshot, fleet: list[Kind], pods: list[Pod]) -> None:
        self.snapshot, self.fleet = snapshot, fleet
        jobs = [pod for pod in pods if pod.is_batch]
        jobs.sort(key=lambda pod: (-pod.priority, queue_order(pod, snapshot)))
        self.jobs = as_if_all_fit(jobs, snapshot.cluster)
        self.services = [pod for pod in pods if not pod.is_batch]
        self.usual_cores, self.present_cores = _service_use(self.services, snapshot)
        self.batch_cores = _usual_batch_cores(snapshot)
        self.strain = self._strain()
        self.work = work = describe(self.jobs, snapshot, self.strain)
        waves = later_waves(self.jobs, work, snapshot.now)
        self.slots = slots_until(_planning_until(self.jobs, work + waves, snapshot), snapshot)
        arrivals = snapshot.estimator.arrivals_ahead(snapshot.envelope, self.slots.edges)
        self.coming = waves + expected(arrivals, self.slots) if arrivals else waves

        self.running = np.array([pod.node is not None for pod in self.jobs], dtype=bool)
        self.starts = ~self.running & ~(work.pausable & (work.release <= snapshot.now))
        # Of a job that runs and cannot pause, only what slowing would free can be moved.
        self.fixed = np.where(self.running & ~work.pausable, work.least_cores, 0.0)
        self.flows = ~self.starts & (self.fixed < work.cores)
        self.blocks, self.block_of = (work[self.starts] + self.coming).grouped(self.slots)
        self.movable = replace(work, cores=work.cores - self.fixed)[self.flows]
        self.fluids, self.fluid_of = self.movable.grouped(self.slots)

        self.rooms = self._rooms()
        steady_cores = self.usual_cores + self.batch_cores
        self.for_services = service_nodes(snapshot, fleet, self.rooms, steady_cores)
        self.held = self._held()

    def problem(self) -> Problem:
        awake = self.snapshot.awake()
        return Problem(
            slots=self.slots,
            kinds=self.fleet,
            nodes_now=np.array([awake[kind.rows].sum() for kind in self.fleet], dtype=float),
            nodes_least=np.array([self.held[kind.rows, :-1].sum(axis=0) for kind in self.fleet]),
            rooms=self.rooms,
            service_cores=self._service_cores(),
            committed=replace(self.work, cores=self.fixed)[self.fixed > 0],
            blocks=self.blocks,
            fluids=self.fluids,
            strain=self.strain,
            peak_price=peak_price(self.snapshot, self.slots),
        )

    def plan(self, problem: Problem, solution: Solution) -> CapacityPlan:
        snapshot, slots, work = self.snapshot, self.slots, self.work
        now, pue = snapshot.now, snapshot.envelope.pue
        prices = self._prices(solution)
        plans = job_plans(self.jobs, work, prices, self._turns(solution, prices))
        expires_at = max(slots.edges[1], now + snapshot.step_seconds)
        starts = {
            pod.key: start_of(job, prices, snapshot)
            for pod, job in zip(self.jobs, plans, strict=True)
            if pod.node is None and pod.control is not Control.NONE
        }
        if reservation := reserve(self.jobs, work, snapshot):
            starts[reservation.pod] = Start(now, Why.AT_ONCE())
        most = slots.renewable_watts + slots.limit_watts + np.maximum(solution.battery_watts, 0)
        most = most / pue - sum(kind.off_watts * len(kind.rows) for kind in self.fleet)
        services = np.maximum(problem.service_cores, self._service_peak())
        held = self.held @ prices.slots.seconds
        return CapacityPlan(
            made_at=now,
            expires_at=expires_at if self.jobs else max(expires_at, now + REST_SECONDS),
            starts=starts,
            demand=Series(slots.edges, solution.watts),
            supply=Series(slots.edges, slots.renewable_watts),
            prices=prices,
            most_watts=np.append(most, math.inf),
            peak_watts=solution.peak_watts,
            service_cores=np.append(services, 0.0),
            jobs={pod.key: job for pod, job in zip(self.jobs, plans, strict=True)},
            nodes=node_plans(snapshot, self.fleet, solution, held, self.for_services),
            reservation=reservation,
            core_seconds=float(work.cores @ work.mean_seconds),
            curtailments=frozenset(snapshot.envelope.curtailments),
        )

    def _prices(self, solution: Solution) -> Prices:
        slots = self.slots.with_tail()
        watt = np.append(solution.watt_price, slots.tariff[-1])
        core = np.append(solution.core_price, slots.tariff[-1] * self.fleet[0].best_watts_per_core)
        why = why_prices_differ(self.snapshot)
        return Prices(slots, watt, core, self.strain, self._turnover_at(), why)

    def _turns(self, solution: Solution, prices: Prices) -> Floats:
        work, slots, turns = self.work, self.slots, self.work.release.copy()
        started = solution.started.cumsum(axis=1)
        blocks = share_out(work[self.starts] + self.coming, self.block_of, started, slots)
        turns[self.starts] = blocks[: np.count_nonzero(self.starts)]
        # A fluid may never run whole, and then all of it has its turn when the most does.
        flowing = np.maximum.accumulate(solution.flowing, axis=1)
        flowing /= np.maximum(flowing[:, -1:], 1e-9)
        turns[self.flows] = share_out(self.movable, self.fluid_of, flowing, slots)
        if not slots.limited:
            turns = np.minimum(turns, work.latest)
        alone = ~self.running & (work.latest <= prices.turnover_at)
        pue = self.snapshot.envelope.pue
        turns = bring_forward(work, turns, alone, slots, solution.watts, self.fleet[0], pue)
        return together(self.jobs, turns)

    def _strain(self) -> float:
        """From 0 to 1, as a usual day's jobs go from a quarter to half of the grid power that the
        services leave."""
        envelope = self.snapshot.envelope
        carried = envelope.grid_limit_watts / envelope.pue / self.fleet[0].best_watts_per_core
        return program.strain_at(self.batch_cores, carried - self.usual_cores)

    def _service_cores(self) -> Floats:
        """Their present use, tending to their usual use; declared phases are followed."""
        slots, estimator = self.slots, self.snapshot.estimator
        fading = np.exp(-slots.elapsed[:-1] / PARAMETERS.service_memory_seconds)
        cores: Floats = self.usual_cores + (self.present_cores - self.usual_cores) * fading
        for pod in self.services:
            if pod.phases:
                cores += estimator.cpu_ahead(pod, slots.edges, 0.5)
        return cores

    def _service_peak(self) -> float:
        if not self.slots.limited:
            return 0.0
        estimator, now = self.snapshot.estimator, self.snapshot.now
        peaks = sum(estimator.peak_cpu(pod, now, 0.5) for pod in self.services if not pod.phases)
        return max(peaks, self.present_cores) if self.snapshot.cluster.measures_use else 0.0

    def _rooms(self) -> list[Room]:
        def request(pod: Pod) -> float:
            resized = pod.node is None and pod.min_cpu is not None
            return usual_use(pod, self.snapshot) if resized else pod.cpu_request

        cores = max(float(self.work.cores.sum()), 1e-9)
        services = [pod for pod in self.services if not pod.daemon]
        return [
            Room(
                np.array([kind.free_cores for kind in self.fleet]),
                sum(map(request, services)),
                sum(map(request, self.jobs)) / cores,
            ),
            Room(
                np.array([kind.free_memory_bytes for kind in self.fleet]),
                sum(pod.memory_bytes for pod in services),
                sum(pod.memory_bytes for pod in self.jobs) / cores,
            ),
        ]

    def _held(self) -> Floats:
        """For each node and slot, the chance that something there keeps it on."""
        cluster, slots = self.snapshot.cluster, self.slots.with_tail()
        rows = np.array([cluster.rows[pod.node] for pod in self.jobs if pod.node], dtype=np.intp)
        emptied = np.ones((len(cluster.nodes), len(slots)))
        np.multiply.at(emptied, rows, 1 - self.work[self.running].pinning(slots))
        emptied[self.for_services | (self.snapshot.usable() & (cluster.anchors > 0))] = 0.0
        return 1 - emptied

    def _turnover_at(self) -> float:
        running, coming = self.work[self.running], self.coming
        times = np.append(self.snapshot.now + running.mean_seconds, coming.release)
        order = times.argsort()
        cores = np.append(running.cores, coming.cores)[order].cumsum()
        enough = cores.searchsorted(self.fleet[0].best_cores, "right")
        return float(np.append(times[order], math.inf)[enough])


def _able_to_start(waiting: list[Pod], snapshot: Snapshot) -> list[Pod]:
    """Only these are load. A job waits for room, but a service that fits nowhere may never run."""
    cluster, reachable = snapshot.cluster, snapshot.reachable()
    fitting: dict[Hashable, bool] = {}  # spares a Job's other pods the same search

    def able(pod: Pod) -> bool:
        wait = 0.0 if pod.run_now else pod.not_before - snapshot.now
        if not pod.is_batch:
            return wait <= 0 and bool(feasible(pod, cluster, reachable).any())
        like = (id(pod.constraints), *requests(pod))
        if like not in fitting:
            fitting[like] = bool(could_ever_fit(pod, cluster, snapshot.members).any())
        return wait < PARAMETERS.horizon_seconds and fitting[like]

    return list(filter(able, waiting))


def _usual_batch_cores(snapshot: Snapshot) -> float:
    day = snapshot.now + np.array([0, DAY_SECONDS])
    arrivals = snapshot.estimator.arrivals_ahead(snapshot.envelope, day)
    return float(arrivals.core_seconds[0]) / DAY_SECONDS if arrivals else 0.0


def _service_use(services: list[Pod], snapshot: Snapshot) -> tuple[float, float]:
    """The usual and the present cores of those that declare no phases."""
    usual = present = 0.0
    for pod in services:
        if not pod.phases:
            mean = snapshot.estimator.mean_cpu(pod, 0.5)
            measured = snapshot.cluster.measured_use(pod.key)
            usual, present = usual + mean, present + (mean if measured is None else measured)
    return usual, present


def _planning_until(jobs: list[Pod], work: Work, snapshot: Snapshot) -> float:
    """The last due date. The forecast's end if there is no job, for the demand curve, or if one
    has no due date and may have to wait for power. At least the curtailments' end."""
    ends = work.latest + np.maximum(work.seconds[:, -1], work.longest)
    undated = any(pod.due_at is None and pod.node is None for pod in jobs)
    if not jobs or (undated and math.isfinite(snapshot.envelope.grid_limit_watts)):
        ends = np.append(ends, [series.end for series in signals(snapshot)])
    ends = np.append(ends, [each.end for each in curtailed(snapshot)])
    return float(ends.max()) if len(ends) else snapshot.now + PARAMETERS.unknown_job_seconds
