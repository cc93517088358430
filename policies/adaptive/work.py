"""Batch jobs as arrays: how many cores each takes, for how long, and when it may start."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from policies.adaptive.plan import JobPlan
from policies.estimate.slack import SAFE_QUANTILE, boot_seconds
from policies.framework.disruption import why_pinned
from policies.model.arrays import Floats, Ints, Mask
from policies.model.estimator import DAY_SECONDS
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A run time is a spread of equally likely values, one at each of these quantiles.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# For the room that a job of unknown length takes; such a job is never held.
UNKNOWN_SECONDS = 3600.0
# The share of its slack that a job never spends waiting: its estimate may be short, and many
# jobs may want a node at once.
KEPT_SLACK = 0.1
# The same where power has lately run short. The less a job can give way once it runs, the sooner
# it is fitted in, and the others fill the room around it.
KEPT_IF_PAUSABLE, KEPT_IF_SLOWABLE, KEPT_IF_RIGID = 0.5, 0.9, 1.0
# There, a job that may be slowed is expected to take this many times as long.
SLOWED = 1.3
ARRIVAL_DAYS = 7
MAX_ARRIVALS = 50_000


@dataclass(frozen=True)
class Work:
    cores: Floats  # mean use
    seconds: Floats  # still to run: a row of QUANTILES for each job
    longest: Floats  # the same, if it takes as long as its due date must allow for
    release: Floats
    latest: Floats  # to start, or to go on after a pause
    pausable: Mask
    elastic: Floats  # the share of its cores that slowing it would free

    def __len__(self) -> int:
        return len(self.cores)

    def __getitem__(self, index: Mask | Ints | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[index] for each in fields(self)))

    @classmethod
    def join(cls, *parts: Self) -> Self:
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*(np.concatenate(column) for column in columns))

    @property
    def mean_seconds(self) -> Floats:
        mean: Floats = self.seconds.mean(axis=1)
        return mean

    def core_seconds_by(self, elapsed: Floats) -> Floats:
        """The work that all these jobs have done, this long after starting together."""
        order = self.seconds.argsort(axis=None)
        ends = np.append(0.0, self.seconds.ravel()[order])
        cores = np.repeat(self.cores / len(QUANTILES), len(QUANTILES))[order]
        running = cores[::-1].cumsum()[::-1]
        done: Floats = np.interp(elapsed, ends, np.append(0.0, (running * np.diff(ends)).cumsum()))
        return done


def describe(pods: list[Pod], snapshot: Snapshot, *, short_of_power: bool = False) -> Work:
    now, estimator = snapshot.now, snapshot.estimator
    left = np.array([_seconds_left(pod, snapshot) for pod in pods]).reshape(-1, len(QUANTILES) + 1)
    release = np.array([now if pod.run_now else max(pod.not_before, now) for pod in pods])
    due = np.array([pod.due_at if pod.may_wait else -math.inf for pod in pods], dtype=float)
    window = due - np.array([max(pod.created_at, pod.not_before) for pod in pods])
    safe = left[:, -1]
    pausable = np.array([why_pinned(pod) is None for pod in pods], dtype=bool)
    kept = np.array([kept_when_short(pod) for pod in pods]) if short_of_power else KEPT_SLACK
    margin = kept * np.maximum(window - safe, 0) + boot_seconds(snapshot)
    latest = np.fmax(due - safe - margin - snapshot.step_seconds, release)
    cores = np.array([estimator.mean_cpu(pod, 0.5) for pod in pods])
    seconds = np.nan_to_num(left[:, :-1], nan=UNKNOWN_SECONDS)
    if short_of_power:
        seconds *= np.where(
            np.array([pod.resizable for pod in pods], bool) & ~pausable, SLOWED, 1.0
        )[:, None]
    floors = np.maximum([_floor(pod) for pod in pods], 1e-9)
    return Work(
        cores=cores,
        seconds=np.maximum(seconds, snapshot.step_seconds),
        longest=np.nan_to_num(safe, nan=UNKNOWN_SECONDS),
        release=release,
        latest=latest,
        pausable=pausable,
        elastic=np.where(pausable | (latest <= release), 0, 1 - floors / np.maximum(cores, floors)),
    )


def kept_when_short(pod: Pod) -> float:
    if why_pinned(pod) is None:
        return KEPT_IF_PAUSABLE
    return KEPT_IF_SLOWABLE if pod.resizable and pod.min_cpu != pod.cpu else KEPT_IF_RIGID


def floor_cores(pod: Pod) -> float:
    """The most that a job may still use when it has been slowed as far as it allows."""
    return min(pod.peak_cpu, pod.min_cpu) if pod.min_cpu is not None else pod.peak_cpu


def _floor(pod: Pod) -> float:
    slows = pod.node is not None and pod.resizable and not pod.guaranteed
    return pod.min_cpu if slows and pod.min_cpu is not None else pod.cpu


def _seconds_left(pod: Pod, snapshot: Snapshot) -> list[float]:
    """At each of QUANTILES, then the time that its due date must allow for."""
    done = pod.work_done(snapshot.now)
    if done != pod.work_seconds:
        pod = replace(pod, work_seconds=done, work_counted_at=snapshot.now)
    run_seconds = snapshot.estimator.run_seconds
    safe = run_seconds(pod, SAFE_QUANTILE)
    if safe is None:
        return [math.nan] * (len(QUANTILES) + 1)
    wholes = [run_seconds(pod, quantile) or safe for quantile in QUANTILES]
    return [whole - done for whole in (*wholes, max(safe, pod.estimate_seconds or 0.0))]


def job_plans(work: Work, turns: Floats, edges: Floats) -> list[JobPlan]:
    def running(seconds: Floats) -> Floats:
        shares = (seconds[:, :, None] - (edges[:-1] - edges[0])) / np.diff(edges)
        mean: Floats = np.clip(shares, 0, 1).mean(axis=1)
        return mean

    # A pausable job can wait out its slack, so only what is left after that pins a node.
    slack = np.where(work.pausable, work.latest - work.release, 0.0)
    columns = (work.cores, turns, work.latest, work.pausable, work.elastic > 0)
    pinning = work.seconds * (slack <= 0)[:, None]
    curves = map(running, (work.seconds, pinning, work.longest[:, None]))
    return [
        JobPlan(*row) for row in zip(*(each.tolist() for each in columns), *curves, strict=True)
    ]


def chance_of_emptying(node: Node, pods: list[Pod], jobs: list[JobPlan]) -> Floats | float:
    """For each slot, the chance that nothing on a node keeps it on."""
    if node.stays_on or any(pod.pinned and not (pod.daemon or pod.is_batch) for pod in pods):
        return 0.0
    pinning = [job.pinning for job in jobs if not job.pausable]
    return (1 - np.array(pinning)).prod(axis=0) if pinning else 1.0


@dataclass
class Arrivals:
    """Expects each coming day to bring the mean of the last few days' jobs."""

    since: float | None = None
    seen: set[str] = field(default_factory=set)
    past: Work | None = None

    def note(self, pods: list[Pod], work: Work, now: float) -> None:
        """Remember those of the present jobs that were not here last time."""
        if self.since is None:  # these gathered over an unknown time
            self.since, self.past = now, work[:0]
        elif self.past is not None:
            fresh = [pod.key not in self.seen and not pod.work_seconds for pod in pods]
            recent = self.past[self.past.release > now - ARRIVAL_DAYS * DAY_SECONDS]
            self.past = Work.join(recent, work[np.array(fresh, dtype=bool)])[-MAX_ARRIVALS:]
        self.seen = {pod.key for pod in pods}

    def expected(self, now: float, until: float) -> list[Work]:
        if self.since is None or self.past is None or not len(self.past):
            return []
        days = np.clip((now - self.since) / DAY_SECONDS, 1, ARRIVAL_DAYS)
        past, coming = self.past, []
        for day in range(math.ceil((until - now) / DAY_SECONDS)):
            shift = (np.floor((now - past.release) / DAY_SECONDS) + 1 + day) * DAY_SECONDS
            again = Work(
                past.cores / days,
                past.seconds,
                past.longest,
                past.release + shift,
                past.latest + shift,
                np.zeros(len(past), dtype=bool),
                np.zeros(len(past)),
            )
            coming.append(again[(again.release > now) & (again.release < until)])
        return coming
