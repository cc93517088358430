"""The slow half of `adaptive`: solve the program, then share its totals out to jobs and nodes."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from policies.adaptive import problem as problems
from policies.adaptive.fleet import kinds
from policies.adaptive.levers import Levers
from policies.adaptive.plan import CapacityPlan
from policies.adaptive.program import Problem, solve
from policies.adaptive.ranking import node_plans
from policies.adaptive.reserving import reserve
from policies.adaptive.slots import signals, slot_edges
from policies.adaptive.turns import bring_forward, share_out
from policies.adaptive.work import Arrivals, Work, describe, job_plans
from policies.model.actions import Wait
from policies.model.arrays import Floats, Mask
from policies.model.envelope import Objective
from policies.model.estimator import DAY_SECONDS
from policies.model.plan import Plan, Start
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.policy import Sizing
from policies.scheduling.filters.fit import could_ever_fit

# With this many jobs running, or five times as many arrived this week, one ends soon enough that
# its room is worth waiting for.
CROWDED_JOBS = 20
# How long a job whose turn has come waits for such room, as a share of the horizon.
PATIENCE = 1 / 24
# The shortest life of a plan in which nothing changes, so that an idle cluster stays idle.
REST_SECONDS = 300.0
# Once a job on a crowded site has had to wait for power, the site is short of it for this long.
SHORTAGE_SECONDS = 3 * DAY_SECONDS
# A new planner does not know whether a grid limit binds, and assumes so for this long.
DOUBT_SECONDS = 2 * DAY_SECONDS
# Where power is short, services are expected to return to their peak of the last this long.
PEAK_SECONDS = 3 * 3600.0

REASONS = {
    Objective.GRID_ENERGY: Why.RENEWABLE_POWER(),
    Objective.CARBON: Why.CLEANER_POWER(),
    Objective.COST: Why.CHEAPER_POWER(),
}


@dataclass
class Planner:
    levers: Levers
    size: Sizing | None
    arrivals: Arrivals = field(default_factory=Arrivals)
    service_use: list[tuple[float, float]] = field(default_factory=list)  # (when, cores)
    short_until: float | None = None

    def __call__(self, snapshot: Snapshot) -> Plan:
        now = snapshot.now
        pods = [pod for pod in snapshot.running() + snapshot.waiting() if not pod.terminating]
        unfit = {pod.key: Start(now, Why.AT_ONCE()) for pod in pods if not _can_run(pod, snapshot)}
        jobs = [pod for pod in pods if pod.is_batch and pod.key not in unfit]
        services = [pod for pod in pods if not pod.is_batch and pod.key not in unfit]
        running = np.array([pod.node is not None for pod in jobs], dtype=bool)
        crowded = max(running.sum(), len(self.arrivals.past or ()) / 5) >= CROWDED_JOBS
        short = self._short_of_power(jobs, snapshot, bool(crowded))
        work = self._work(jobs, snapshot, bool(crowded), short)
        self.arrivals.note(jobs, work, now)
        fleet = kinds(snapshot, snapshot.cluster.measures_use and self.levers.best_load)
        if not fleet:
            return CapacityPlan(
                now, now + REST_SECONDS, dict.fromkeys(_keys(pods), Start(now, Why.AT_ONCE()))
            )

        edges = slot_edges(snapshot, _planning_until(snapshot, work, short))
        horizon = edges[-1] - now
        flows = work.pausable & (work.release <= now) | (work.elastic > 0)
        coming = self.arrivals.expected(now, edges[-1]) if crowded and self.levers.arrivals else []
        every = Work.join(work, *coming)
        starting = np.append(~running & ~flows, np.ones(len(every) - len(work), dtype=bool))
        blocks = problems.groups(every, starting, horizon, by_slack=False)
        every = replace(every, cores=every.cores * np.where(every.elastic > 0, every.elastic, 1))
        fluids = problems.groups(every[: len(work)], flows, horizon, by_slack=True)
        plans = dict(
            zip((pod.key for pod in jobs), job_plans(work, work.latest, edges), strict=True)
        )
        busy = problems.busy_chance(snapshot, plans, len(edges) - 1)
        problem = problems.build(
            snapshot,
            edges,
            fleet,
            busy,
            self.size,
            services,
            jobs,
            work,
            [every[group] for group in blocks],
            [every[group] for group in fluids],
        )
        solution = solve(problem, snapshot)

        turns = share_out(every, blocks, fluids, solution, edges)[: len(work)]
        if not crowded:
            turns = bring_forward(work, turns, ~running, problem, solution.watts, snapshot.envelope)
        patient = np.array([crowded and _fits_anywhere(pod) for pod in jobs], dtype=bool)
        starts = _starts(snapshot, jobs, work, turns, patient, horizon)
        if (reservation := reserve(jobs, work, snapshot)) and reservation.pod in starts:
            starts[reservation.pod] = Start(now, Why.AT_ONCE())
        in_turn = np.lexsort((-work.cores, work.latest, turns))
        most_watts = _most_watts(problem, snapshot)
        return CapacityPlan(
            made_at=now,
            expires_at=edges[2] if jobs else max(edges[2], now + REST_SECONDS),
            starts=starts | unfit,
            demand=Series(edges, solution.watts),
            supply=Series(edges, problem.renewable_watts),
            edges=edges,
            jobs={
                key: replace(job, turn=turn)
                for (key, job), turn in zip(plans.items(), turns.tolist(), strict=True)
            },
            nodes=node_plans(snapshot, problem, solution, busy, most_watts if short else None),
            queue=tuple(jobs[index].key for index in in_turn if patient[index]),
            cores=tuple(solution.cores[:, 0].tolist()),
            most_watts=most_watts,
            service_cores=np.maximum(problem.service_cores, self._service_peak(problem, now)),
            reservation=reservation,
            why=_why(snapshot),
            spreads_services=self.size is not None and any(pod.resizable for pod in services),
            short_of_power=short,
            crowded=bool(crowded),
        )

    def _service_peak(self, problem: Problem, now: float) -> float:
        recent = [seen for seen in self.service_use if 0 <= now - seen[0] < PEAK_SECONDS]
        self.service_use = [*recent, (now, float(problem.service_cores[0]))]
        return max(cores for _, cores in self.service_use)

    def _short_of_power(self, jobs: list[Pod], snapshot: Snapshot, crowded: bool) -> bool:
        now, limited = snapshot.now, math.isfinite(snapshot.envelope.grid_limit_watts)
        if crowded and any(map(_waits_for_power, jobs)):
            self.short_until = now + SHORTAGE_SECONDS
        elif crowded and limited and self.short_until is None:
            self.short_until = now + DOUBT_SECONDS
        return limited and self.short_until is not None and now < self.short_until

    def _work(self, jobs: list[Pod], snapshot: Snapshot, crowded: bool, short: bool) -> Work:
        work = describe(jobs, snapshot, short_of_power=short)
        if short or not (crowded and self.levers.slowing and self.levers.shifting):
            work = replace(work, elastic=np.zeros(len(work)))
        if not self.levers.pausing:
            work = replace(work, pausable=np.zeros(len(work), dtype=bool))
        if not self.levers.shifting or not _has_reason_to_wait(snapshot):
            work = replace(work, latest=work.release)
        return replace(work, pausable=work.pausable & (work.latest > work.release))


def _waits_for_power(pod: Pod) -> bool:
    return pod.node is None and pod.hold is not None and pod.hold.cause is Wait.ENVELOPE


def _why(snapshot: Snapshot) -> Reason:
    return REASONS[snapshot.envelope.objective] if signals(snapshot) else Why.EVEN_LOAD()


def _most_watts(problem: Problem, snapshot: Snapshot) -> Floats:
    envelope = snapshot.envelope
    stored = envelope.battery.max_watts if envelope.battery else 0.0
    site = problem.renewable_watts + envelope.grid_limit_watts + stored
    return site / envelope.pue - sum(kind.off_watts * len(kind.rows) for kind in problem.kinds)


def _keys(jobs: list[Pod]) -> list[str]:
    return [pod.key for pod in jobs if pod.node is None]


def _has_reason_to_wait(snapshot: Snapshot) -> bool:
    """With no forecast, tariff, meter or limit, pods start at once."""
    limited = math.isfinite(snapshot.envelope.grid_limit_watts)
    return bool(signals(snapshot)) or limited or snapshot.readings.renewable_watts is not None


def _planning_until(snapshot: Snapshot, work: Work, short: bool) -> float:
    """The last due date; with no job, the forecast's end, for the demand curve."""
    if len(work):
        seconds = np.maximum(work.seconds[:, -1], work.longest * short)
        return float((work.latest + seconds).max())
    return max((series.end for series in signals(snapshot)), default=snapshot.now + 3600)


def _fits_anywhere(pod: Pod) -> bool:
    """The program counts cores only, so it cannot promise room to a pod that needs more."""
    return pod.may_wait and not (pod.constraints.choosy or pod.extended)


def _starts(
    snapshot: Snapshot, jobs: list[Pod], work: Work, turns: Floats, patient: Mask, horizon: float
) -> dict[str, Start]:
    now = snapshot.now
    times = np.where(patient, np.minimum(turns + PATIENCE * horizon, work.latest), turns)
    ends = times + work.mean_seconds
    why = _why(snapshot)
    starts = {}
    for pod, turn, at, end in zip(jobs, turns.tolist(), times.tolist(), ends.tolist(), strict=True):
        if pod.node is None and pod.control is not Control.NONE:
            reason = why if turn > now else Why.ROOM_ON_RUNNING_NODE()
            starts[pod.key] = Start(at, reason, end)
    return starts


def _can_run(pod: Pod, snapshot: Snapshot) -> bool:
    """A pod that no node could ever hold would otherwise fill the whole plan."""
    return bool(pod.node or could_ever_fit(pod, snapshot.cluster, snapshot.members).any())
