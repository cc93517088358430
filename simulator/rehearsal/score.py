"""Scoring a candidate envelope: demand curve, lateness, QoS and value. Nothing is changed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from policies.model import value
from policies.model.envelope import Curtailment, Envelope, Prices
from policies.model.estimator import DAY_SECONDS
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.compliance import Compliance, compliance_of
from policies.power.curtailing import return_seconds
from policies.power.peak import QuarterHours
from policies.published.rostirolla.timetable.slots import (
    INSTANT,
    MAX_SPAN_SECONDS,
    MIN_SPAN_SECONDS,
)
from simulator.rehearsal.rehearsal import Rehearsal

# The step is the shortest of these that covers the horizon in `MAX_STEPS`.
STEP_CHOICES = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
MAX_STEPS = 300


@dataclass(frozen=True, slots=True)
class JobScore:
    starts_at: float | None  # None: not within the horizon, and likewise the end
    ends_at: float | None
    late_seconds: float  # for a job that does not end, at the least


@dataclass(frozen=True, slots=True)
class CurtailmentScore:
    window: Curtailment
    compliance: Compliance
    obstacle: Reason | None  # when the draw is highest


@dataclass(frozen=True)
class Score:
    """Modelled throughout. Jobs, QoS and value are of the pods that opted in."""

    demand: Series  # the site's watts, with PUE
    grid: Series  # those that neither renewable power nor the battery gives
    over_limit_kwh: float
    curtailments: tuple[CurtailmentScore, ...]
    jobs: Mapping[str, JobScore]
    service_qos: float  # 1 if there are no services
    value: float  # after credits; a job that does not end earns nothing
    credits: float

    @property
    def energy_kwh(self) -> float:
        return _kwh(self.demand)

    @property
    def grid_kwh(self) -> float:
        return _kwh(self.grid)

    @property
    def peak_grid_watts(self) -> float:
        """The highest mean of a quarter hour; of the whole, if that ends before one does."""
        meter, edges = QuarterHours(), self.grid.edges.tolist()
        steps = zip(edges, edges[1:], self.grid.values.tolist(), strict=False)
        means = [watts for step in steps for _, watts in meter.add(*step)]
        return max(means, default=float(self.grid.values.mean()))

    def cost(self, price: Series | None) -> float | None:
        """Of the grid's energy, as far as prices are known."""
        edges = self.grid.edges
        return _kwh(Series(edges, self.grid.values * price.means(edges))) if price else None

    @property
    def jobs_late(self) -> int:
        return sum(job.late_seconds > 0 for job in self.jobs.values())

    @property
    def jobs_unfinished(self) -> int:
        return sum(job.ends_at is None for job in self.jobs.values())

    @property
    def max_lateness_seconds(self) -> float:
        return max((job.late_seconds for job in self.jobs.values()), default=0.0)


def horizon(snapshot: Snapshot, candidates: Sequence[Envelope]) -> float:
    """Until when to score candidates alike: the last forecast, due date or next curtailment,
    within a week."""
    now = snapshot.now
    ends = [each.renewable.end for each in candidates if each.renewable]
    windows = (window for each in candidates for window in each.curtailments if now < window.end)
    soonest = {each.name: each for each in sorted(windows, key=lambda each: -each.start)}
    ends += [each.end + 2 * return_seconds(each) for each in soonest.values()]
    ends += [due for pod in (*snapshot.running(), *snapshot.waiting()) if (due := pod.final_due_at)]
    span = max((end - now for end in ends if end > now), default=DAY_SECONDS)
    return now + min(max(span, MIN_SPAN_SECONDS), MAX_SPAN_SECONDS)


def score(snapshot: Snapshot, candidate: Envelope, policy: Policy, until: float) -> Score:
    """How the snapshot's nodes and pods would fare under `candidate`. `policy` must be fresh."""
    span = until - snapshot.now
    step = next((each for each in STEP_CHOICES if each * MAX_STEPS >= span), STEP_CHOICES[-1])
    edges = snapshot.now + np.arange(max(math.ceil(span / step), 1) + 1.0) * step
    played = Rehearsal(snapshot, candidate, policy, edges)
    watts, grid_watts = np.array([played.step() for _ in edges[1:]]).T

    ours = [pod for pod in played.pods.values() if pod.control is not Control.NONE]
    jobs = {pod.key: _job_score(pod, played, float(edges[-1])) for pod in ours if pod.is_batch}
    served = [fmean(played.qos[pod.key]) for pod in ours if pod.key in played.qos]
    worths = [_worth(pod, played, snapshot.now, step, candidate.prices) for pod in ours]
    over_watts = np.maximum(grid_watts - candidate.grid_limits(edges), 0.0)
    return Score(
        demand=Series(edges, watts),
        grid=Series(edges, grid_watts),
        over_limit_kwh=_kwh(Series(edges, over_watts)),
        curtailments=tuple(
            _curtailment_score(each, Series(edges, grid_watts), played)
            for each in candidate.curtailments
            if each.start < edges[-1] and snapshot.now < each.end
        ),
        jobs=jobs,
        service_qos=fmean(served or [1.0]),
        value=sum(earned for _, earned in worths),
        credits=sum(price - earned for price, earned in worths),
    )


def _curtailment_score(window: Curtailment, grid: Series, played: Rehearsal) -> CurtailmentScore:
    during = (grid.edges[:-1] < window.end) & (grid.edges[1:] > window.start)
    worst = int(np.where(during, grid.values, -1.0).argmax())
    found = compliance_of(window, grid.edges, grid.values)
    return CurtailmentScore(window, found, None if found.met else played.obstacles[worst])


def _job_score(pod: Pod, played: Rehearsal, until: float) -> JobScore:
    ends_at = played.ended_at.get(pod.key)
    # One that is unfinished at its due date is late, if only by a second so far.
    late = (ends_at or until + 1) - (pod.final_due_at or math.inf)
    starts_at = pod.started_at if pod.node else played.started_at.get(pod.key)
    return JobScore(starts_at, ends_at, late if late > INSTANT else 0.0)


def _worth(
    pod: Pod, played: Rehearsal, now: float, step: float, prices: Prices
) -> tuple[float, float]:
    """Its price, and what is left of that after credits."""
    if ended_at := played.ended_at.get(pod.key):
        seconds = pod.work_done(now) + played.worked[pod.key]
        pod = replace(pod, due_at=pod.final_due_at)
        return value.price(pod, seconds, prices), value.job_value(pod, seconds, ended_at, prices)
    if by_step := played.qos.get(pod.key):
        seconds = len(by_step) * step
        earned = value.service_value(pod, seconds, fmean(by_step), prices)
        return value.price(pod, seconds, prices), earned
    return 0.0, 0.0


def _kwh(watts: Series) -> float:
    return float(watts.values @ np.diff(watts.edges)) / 3.6e6
