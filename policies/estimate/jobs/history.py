"""The jobs that have ended, and which of them resemble a new one."""

import math
from collections import deque
from typing import NamedTuple, Self

from policies.model.estimator import DAY_SECONDS
from policies.model.pod import Pod

MAX_GROUPS = 1000  # owners, and workloads; the one that has been quiet longest is forgotten
KEPT_PER_OWNER = 48
KEPT_PER_WORKLOAD = 12
CONSULTED = 16
# An amount that is off by more than this, about 10^11 times, was not declared in earnest.
LARGEST_LOG_RATIO = 25.0

# An earlier job counts for less with each one that has ended since, and for more with each
# thing that it has in common with the new one.
FADE = 0.75
SAME_WORKLOAD, SAME_DECLARED, SAME_SIZE = 8.0, 6.0, 3.0


class Submission(NamedTuple):
    """What was known of a job at submission. `declared` is its owner's figure for the amount."""

    owner: str
    workload: str
    declared: float
    estimate_seconds: float
    cpu: float
    memory_bytes: float
    priority: int
    created_at: float

    @classmethod
    def of(cls, pod: Pod, declared: float) -> Self:
        estimate = pod.estimate_seconds or 0.0
        asked = (estimate, pod.cpu, pod.memory_bytes, pod.priority, pod.created_at)
        return cls(pod.owner, pod.workload, declared, *asked)


class Ended(NamedTuple):
    job: Submission
    started_at: float
    ended_at: float
    outcome: float  # the logarithm of the true amount over the declared one

    @property
    def plausible(self) -> bool:
        """Whether it may be learned from. What is learned is shared by every owner."""
        return self.job.declared > 0 and abs(self.outcome) <= LARGEST_LOG_RATIO


class Precedents(NamedTuple):
    """Earlier jobs of the same owner, newest first, with how much each resembles the new one."""

    jobs: list[Ended]
    weights: list[float]
    of_workload: bool  # they are all runs of its own workload


class History:
    def __init__(self) -> None:
        self._by_owner: dict[str, deque[Ended]] = {}
        self._by_workload: dict[tuple[str, str], deque[Ended]] = {}

    def add(self, ended: Ended) -> None:
        job = ended.job
        self._by_owner[job.owner] = self._by_owner.pop(job.owner, deque(maxlen=KEPT_PER_OWNER))
        self._by_owner[job.owner].append(ended)
        if len(self._by_owner) > MAX_GROUPS:
            del self._by_owner[next(iter(self._by_owner))]
        if job.workload:
            key = (job.owner, job.workload)
            self._by_workload[key] = self._by_workload.pop(key, deque(maxlen=KEPT_PER_WORKLOAD))
            self._by_workload[key].append(ended)
            if len(self._by_workload) > MAX_GROUPS:
                del self._by_workload[next(iter(self._by_workload))]

    def latest(self, owner: str) -> Ended | None:
        jobs = self._by_owner.get(owner)
        return jobs[-1] if jobs else None

    def everything(self) -> set[Ended]:
        groups = [*list(self._by_owner.values()), *list(self._by_workload.values())]
        return {ended for group in groups for ended in list(group)}

    def precedents(self, job: Submission, before: float) -> Precedents:
        """A workload's own runs if it has some, so a busy owner cannot drown a nightly job."""
        jobs = _ended_before(self._by_workload.get((job.owner, job.workload)), before)
        of_workload = len(jobs) >= 2
        if not of_workload:
            jobs = _ended_before(self._by_owner.get(job.owner), before)
        weights, recency = [], 1.0
        for ended in jobs:
            other, weight = ended.job, recency
            if job.workload and other.workload == job.workload:
                weight *= SAME_WORKLOAD
            if other.declared == job.declared:
                weight *= SAME_DECLARED
            if other.cpu == job.cpu:
                weight *= SAME_SIZE
            weights.append(weight)
            recency *= FADE
        return Precedents(jobs, weights, of_workload)


def _ended_before(group: deque[Ended] | None, before: float) -> list[Ended]:
    # Copied in one step, since a planner's thread reads while jobs end.
    jobs = list(group or ())
    while jobs and jobs[-1].ended_at > before:
        jobs.pop()
    return jobs[: -CONSULTED - 1 : -1]


def features(job: Submission, precedents: Precedents) -> list[float]:
    """The submission, then its owner's record. Names enter only through that record."""
    days = job.created_at / DAY_SECONDS
    sizes = [math.log1p(size) for size in (job.estimate_seconds, job.cpu, job.memory_bytes)]
    submission = [*sizes, job.priority, days % 1, days % 7]
    jobs, weights, _ = precedents
    if not jobs:
        return submission + [0.0] * 9
    total = sum(weights)
    mean = square = 0.0
    for ended, weight in zip(jobs, weights, strict=True):
        mean += weight * ended.outcome / total
        square += weight * ended.outcome**2 / total
    last, closest = jobs[0], jobs[weights.index(max(weights))]
    return [
        *submission,
        mean,
        math.sqrt(max(square - mean**2, 0.0)),
        math.log(total),
        closest.outcome,
        last.outcome,
        jobs[min(1, len(jobs) - 1)].outcome,
        max(ended.outcome for ended in jobs[:6]),
        last.outcome + math.log(last.job.declared / job.declared),
        math.log1p(abs(job.created_at - closest.job.created_at)),
    ]
