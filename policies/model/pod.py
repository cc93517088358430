"""A pod as a policy sees it: what its owner declared and what has happened to it so far.

Its true run time and future use are not here, so no policy can reach them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

from policies.model.actions import Hold
from policies.model.constraints import UNCONSTRAINED, Constraints
from policies.model.reasons import Reason

# Kubernetes counts CPU in millicores, and the kernel's least quota is ten of them.
LEAST_CPU = 0.01
# A pod that uses this share of its limit is held back by it, and may want any amount more.
PRESSING = 0.9

CPU, MEMORY, PODS = "cpu", "memory", "pods"


class PodClass(StrEnum):
    BATCH = "batch"
    SERVICE = "service"


class Control(StrEnum):
    BIND = "bind"  # Wattshed is its scheduler
    GATE = "gate"  # another scheduler binds it once Wattshed lifts the gate
    NONE = "none"  # it is counted and may wake a node, but is never held or resized


class Latency(StrEnum):
    """How urgently a pod must start, for `wind-aware`. Only the lowest class waits for wind."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Workload(NamedTuple):
    namespace: str
    name: str


class Gang(NamedTuple):
    """Pods that start and stop together, or not at all."""

    name: str  # unique in the cluster
    size: int = 1  # the fewest members with which it can run
    counted: bool = True  # that is its whole need. Otherwise it needs every member that appears
    elastic: bool = False  # once it runs, further members join it one by one


@dataclass(frozen=True, slots=True)
class Phase:
    seconds: float
    cpu: float
    memory_bytes: float | None = None


@dataclass(frozen=True, slots=True)
class ResizeRefusal:
    """What the refusal of a resize has taught: no cut below `least`, and no raise above `most`."""

    reason: Reason
    least: float = 0.0
    most: float = math.inf


@dataclass(frozen=True, slots=True)
class Pod:
    key: str  # unique among live pods: namespace/name
    cpu: float  # the request that its owner declared
    memory_bytes: float
    extended: Mapping[str, float] = field(default_factory=dict)  # every other resource
    uid: str = ""
    namespace: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    constraints: Constraints = UNCONSTRAINED
    priority: int = 0
    owner: str = ""  # who submits it: a namespace, or a user in a job log
    workload: str = ""  # its Deployment, CronJob or the like: a name that outlives the pod
    in_job: bool = False  # a Job owns it, whatever class it declares
    created_at: float = 0.0
    control: Control = Control.BIND

    # The workload that it is a part of.
    gang: Gang | None = None
    runs_after: float = 0.0  # further runs like its own, which its Job makes once it has ended
    job_due_at: float | None = None  # if that is later than its own `due_at`
    admitted: bool = False  # it has already waited for its time, in a queue such as Kueue's

    # What its annotations declare.
    pod_class: PodClass = PodClass.SERVICE
    latency: Latency | None = None
    not_before: float = 0.0
    due_at: float | None = None
    estimate_seconds: float | None = None
    phases: tuple[Phase, ...] = ()
    interruptible: bool = False
    run_now: bool = False  # an admin released it by hand
    allow_over_limit: bool = True  # if not, neither run-now nor its class takes a job past a limit

    # How it may be resized. `min_cpu` is None without consent, or where Kubernetes would refuse.
    min_cpu: float | None = None
    declared_limit: float = math.inf
    guaranteed: bool = False  # its request and limit must stay equal
    keeps_request: bool = False  # an autoscaler reads its request, so only the limit may move
    refusal: ResizeRefusal | None = None

    # Whether it may be moved.
    daemon: bool = False  # belongs to its node: neither blocks a drain nor is evicted by one
    daemon_set: str = ""  # namespace/name of the DaemonSet that owns it
    pinned: Reason | None = None  # why it is never evicted
    retried: bool = True  # its Job has the backoffLimit left to replace it after an eviction
    budgets: tuple[str, ...] = ()  # the disruption budgets that an eviction would have to pass

    # What has happened to it.
    node: str | None = None
    nominated_node: str | None = None
    started_at: float | None = None
    ready: bool = True  # as its kubelet says; where there is none, a pod serves once it is bound
    terminating: bool = False
    hold: Hold | None = None  # the last reason given for its waiting
    resized_request: float | None = None
    resized_limit: float | None = None
    limit_in_force: float | None = None  # a higher one, until the kubelet confirms the cut
    node_speed: float = 1.0  # the share of full speed that its node's power cap leaves
    work_seconds: float = 0.0  # done by `work_counted_at`, in seconds at full speed
    work_counted_at: float | None = None  # None: at `started_at`

    @property
    def is_batch(self) -> bool:
        return self.pod_class is PodClass.BATCH

    @property
    def replica_of(self) -> Workload | None:
        """The service that it is a replica of. The pods of a job do not stand in for each other."""
        if not self.workload or self.daemon or self.pod_class is PodClass.BATCH:
            return None
        return Workload(self.namespace, self.workload)

    @property
    def takes_turns(self) -> bool:
        """Whether it counts towards its namespace's share of the work that ends."""
        return self.in_job or self.pod_class is PodClass.BATCH

    @property
    def may_wait(self) -> bool:
        """Whether a policy is free to choose its start."""
        return (
            self.pod_class is PodClass.BATCH
            and self.due_at is not None
            and self.control is not Control.NONE
            and not (self.run_now or self.admitted)
        )

    @property
    def final_due_at(self) -> float | None:
        """The due date that its owner gave. `due_at` leaves time for what must follow the pod."""
        return self.due_at if self.job_due_at is None else self.job_due_at

    @property
    def cpu_request(self) -> float:
        return self.cpu if self.resized_request is None else self.resized_request

    @property
    def cpu_limit(self) -> float:
        return self.declared_limit if self.resized_limit is None else self.resized_limit

    @property
    def peak_cpu(self) -> float:
        """The most that it has said it will use."""
        if not self.phases:
            return self.cpu
        return min(max(phase.cpu for phase in self.phases), self.declared_limit)

    @property
    def least_cpu(self) -> float | None:
        """The lowest limit that it may be given; None if it may not be resized."""
        if self.min_cpu is None or self.control is Control.NONE:
            return None
        refused = min(self.refusal.least, self.cpu_limit) if self.refusal else 0.0
        floor = max(self.min_cpu, LEAST_CPU, refused, self.cpu_request * self.keeps_request)
        return floor if floor < math.inf else None

    @property
    def resizable(self) -> bool:
        """Whether its request may follow its use."""
        return self.least_cpu is not None and not (self.keeps_request or self.terminating)

    def size_within_bounds(self, request: float, limit: float) -> tuple[float, float]:
        """The nearest request and limit that its owner, Kubernetes and its kubelet allow."""
        floor = self.min_cpu or 0.0
        least_request = max(min(floor, self.cpu), self.cpu_request * self.keeps_request)
        least_limit, most_request, most_limit = floor, self.cpu, self.declared_limit
        if self.refusal:
            least, most = self.refusal.least, self.refusal.most
            least_request = max(least_request, min(least, self.cpu_request))
            least_limit = max(least_limit, min(least, self.cpu_limit))
            most_request = min(most_request, max(most, self.cpu_request))
            most_limit = min(most_limit, max(most, self.cpu_limit))
        limit = min(max(limit, least_limit, least_request), most_limit)
        request = min(max(request, least_request), most_request, limit)
        return request, request if self.guaranteed else limit

    @property
    def throttled(self) -> bool:
        return self.resized_limit is not None and self.resized_limit < self.declared_limit

    @property
    def speed(self) -> float:
        """The least share of full speed at which it runs under its limit and its node's cap."""
        if self.resized_limit is None:
            return self.node_speed
        peak = self.peak_cpu
        return self.node_speed * (min(self.resized_limit / peak, 1.0) if peak else 1.0)

    def work_done(self, now: float) -> float:
        """Seconds at full speed that it has behind it, at the least."""
        if self.started_at is None:
            return self.work_seconds
        since = self.started_at if self.work_counted_at is None else self.work_counted_at
        return self.work_seconds + max(now - since, 0.0) * self.speed

    def bound(self, node: str, now: float) -> Self:
        return replace(
            self,
            node=node,
            nominated_node=None,
            started_at=now,
            work_counted_at=None,
            hold=None,
        )

    def resized(self, request: float, limit: float, now: float) -> Self:
        in_force = self.limit_in_force
        return replace(
            self,
            limit_in_force=in_force if in_force is not None and in_force > limit else None,
            resized_request=None if request == self.cpu else request,
            resized_limit=None if limit >= self.declared_limit else limit,
            work_seconds=self.work_done(now),
            work_counted_at=None if self.started_at is None else now,
        )

    def slowed(self, node_speed: float, now: float) -> Self:
        return replace(
            self, node_speed=node_speed, work_seconds=self.work_done(now), work_counted_at=now
        )

    def successor(self, now: float) -> Self:
        """The pending pod that replaces this one after an eviction."""
        return replace(
            self,
            node=None,
            started_at=None,
            terminating=False,
            resized_request=None,
            resized_limit=None,
            limit_in_force=None,
            node_speed=1.0,
            work_seconds=self.work_done(now) if self.interruptible else 0.0,
            work_counted_at=None,
        )


def requests(pod: Pod) -> list[tuple[str, float]]:
    return [(CPU, pod.cpu_request), (MEMORY, pod.memory_bytes), (PODS, 1), *pod.extended.items()]
