"""Pods as the API server last showed them, with our own decisions assumed to have worked.

Without the assumptions, a watch event from just before a binding would free the room again
and a second pod would be put into it.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus

from controller.cache.changes import Changes
from controller.cache.pod.record import Outcome, PodRecord
from controller.cache.reader import Reader
from controller.kube.client import ApiError
from controller.kube.events import Events, Subject
from controller.kube.resources import PODS
from policies.model.actions import Bind, Evict, Resize
from policies.model.cluster import Cluster
from policies.model.pod import Control, Pod, ResizeRefusal
from policies.model.reasons import Reason, Why
from policies.power.slowing import note_slowed_pods

Effect = Bind | Resize | Evict

# How long after a write the watch has to show it: longer than a stalled watch goes unnoticed.
CONFIRM_SECONDS = 30.0
# A resize is rounded to millicores in each container.
SAME_CORES = 0.01


@dataclass(slots=True, eq=False)
class Assumption:
    action: Effect
    uid: str
    made_at: float
    expires_at: float = math.inf  # by the monotonic clock, once the write is over

    def is_shown_by(self, pod: Pod) -> bool:
        match self.action:
            case Bind():
                return pod.node is not None or pod.control is Control.NONE
            case Resize(cpu_request=request, cpu_limit=limit):
                limit = min(limit, pod.declared_limit)
                same_limit = math.isclose(pod.cpu_limit, limit, abs_tol=SAME_CORES)
                return same_limit and math.isclose(pod.cpu_request, request, abs_tol=SAME_CORES)
            case Evict():
                return pod.terminating

    def applied_to(self, pod: Pod) -> Pod:
        match self.action:
            case Bind(node=node):
                return pod.bound(node, self.made_at)
            case Resize(cpu_request=request, cpu_limit=limit):
                in_force = pod.limit_in_force or pod.cpu_limit if pod.node else None
                return replace(pod, limit_in_force=in_force).resized(
                    request, min(limit, pod.declared_limit), self.made_at
                )
            case Evict():
                return replace(pod, terminating=True)


@dataclass(frozen=True, slots=True)
class _Refusals:
    """What the API server would not let be done to one pod, so that policies try something else."""

    uid: str
    expires_at: float  # by the monotonic clock
    resize: ResizeRefusal | None
    eviction: Reason | None


class PodCache:
    def __init__(self, cluster: Cluster, reader: Reader, changes: Changes, events: Events) -> None:
        self.ended: Callable[[Pod, Outcome], None] = lambda pod, outcome: None
        self._cluster, self._reader, self._changes, self._events = cluster, reader, changes, events
        self._assumed: dict[str, list[Assumption]] = {}
        self._resizing = False  # there may be a Resize among those
        self._refusals: dict[str, _Refusals] = {}
        self._told: dict[str, tuple[str, ...]] = {}
        self._slowed: set[str] = set()  # by a power cap, now or earlier

    def refresh(self, key: str) -> None:
        """Bring the Cluster's pod into line with what has been read and assumed."""
        old, pod = self._cluster.pods.get(key), self._reader.pod(key)
        if pod is None:
            self._remove(key, old)
            return
        if pod.control is not Control.NONE:
            self._warn_of_problems(pod)
            if old is not None and pod.node is None and old.hold is not None:
                pod = replace(pod, hold=old.hold)
        if key in self._slowed and old is not None and old.uid == pod.uid:
            pod = replace(pod, node_speed=old.node_speed, work_seconds=old.work_seconds)
            pod = replace(pod, work_counted_at=old.work_counted_at)
        pod = self._with_assumptions(pod)
        if pod != old:
            self._cluster.put_pod(pod)
            self._note(key, old, pod)

    def follow_caps(self) -> Mapping[str, Pod]:
        """Count the work of pods on capped nodes more slowly. Returns those pods."""
        note_slowed_pods(self._cluster, time.time())
        self._slowed |= self._cluster.slowed.keys()
        return self._cluster.slowed

    def assume(self, actions: Sequence[Effect]) -> list[Assumption]:
        """Keep the effects that a Transaction has put into the Cluster, until they show.

        From here on a cut counts as unconfirmed, so no later decision spends its watts.
        """
        pods = self._cluster.pods
        assumptions = [Assumption(each, pods[each.pod].uid, time.time()) for each in actions]
        for assumption in assumptions:
            self._assumed.setdefault(assumption.action.pod, []).append(assumption)
        for action in actions:
            if isinstance(action, Resize):
                self._resizing = True
                if pods[action.pod].throttled:
                    self.refresh(action.pod)
        return assumptions

    @contextmanager
    def evicting(self, pod: Pod) -> Iterator[None]:
        """Assume an eviction that a drain makes inside, unless the API server refuses it."""
        (assumption,) = self.assume([Evict(pod.key, Why.NODE_GOES_OFF(node=pod.node))])
        self.refresh(pod.key)
        try:
            yield
        except ApiError as error:
            if HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.GATEWAY_TIMEOUT:
                self.retract(assumption)
            raise
        finally:
            self.written(assumption)

    def written(self, assumption: Assumption) -> None:
        assumption.expires_at = time.monotonic() + CONFIRM_SECONDS

    def retract(self, assumption: Assumption) -> None:
        """Take back an action that failed, and those that were decided on top of it."""
        key = assumption.action.pod
        standing = self._assumed.get(key, [])
        if assumption in standing:
            del standing[standing.index(assumption) :]
        self.refresh(key)

    def stands(self, assumption: Assumption) -> bool:
        return assumption in self._assumed.get(assumption.action.pod, ())

    def shown_cpu(self, key: str) -> float:
        """A pod's request as the API server last showed it: the larger one during a resize."""
        record = self._reader.records.get(key)
        return record.resources.cpu if record else 0.0

    def unconfirmed_cpu(self, node: str) -> float:
        """Cores that count as free on a node only because resizes are assumed to have worked."""
        cores = 0.0
        if not self._resizing:
            return cores
        for pod in self._cluster.pods_on(node):
            actions = [each.action for each in self._assumed.get(pod.key, ())]
            if sizes := [each.cpu_request for each in actions if isinstance(each, Resize)]:
                cores += max(self.shown_cpu(pod.key), *sizes) - pod.cpu_request
        return cores

    def record(self, key: str) -> PodRecord:
        return self._reader.records[key]

    def shown(self, key: str) -> Pod | None:
        """As the API server last showed it, with what has been refused."""
        pod = self._reader.pod(key)
        return pod and self._with_refusals(pod)

    def refused(
        self,
        pod: Pod,
        seconds: float,
        resize: ResizeRefusal | None = None,
        eviction: Reason | None = None,
    ) -> None:
        """Remember a refusal for a while. It shows once the failed action is retracted."""
        earlier = self._refusals.get(pod.key)
        if earlier is not None and earlier.uid == pod.uid:
            resize, eviction = resize or earlier.resize, eviction or earlier.eviction
        self._refusals[pod.key] = _Refusals(pod.uid, time.monotonic() + seconds, resize, eviction)

    def expire(self) -> None:
        """Believe the API server again where it never showed what was assumed."""
        now = time.monotonic()
        self._resizing &= bool(self._assumed)
        for key, standing in list(self._assumed.items()):
            if any(each.expires_at <= now for each in standing):
                standing[:] = [each for each in standing if each.expires_at > now]
                self.refresh(key)
        for key in [key for key, each in self._refusals.items() if each.expires_at <= now]:
            del self._refusals[key]
            self.refresh(key)

    def _with_refusals(self, pod: Pod) -> Pod:
        refused = self._refusals.get(pod.key)
        if refused is None or refused.uid != pod.uid:
            return pod
        return replace(pod, refusal=refused.resize, pinned=pod.pinned or refused.eviction)

    def _with_assumptions(self, pod: Pod) -> Pod:
        pod = self._with_refusals(pod)
        standing = []
        for assumption in self._assumed.pop(pod.key, ()):
            if assumption.uid == pod.uid and not assumption.is_shown_by(pod):
                pod = assumption.applied_to(pod)
                standing.append(assumption)
        if standing:
            self._assumed[pod.key] = standing
        return pod

    def _remove(self, key: str, old: Pod | None) -> None:
        self._assumed.pop(key, None)
        self._told.pop(key, None)
        self._slowed.discard(key)
        if old is None:
            return
        record = self._reader.records.get(key)
        if record is not None and record.outcome is not None and old.node is not None:
            self.ended(old, record.outcome)
        self._cluster.remove_pod(key)
        self._note(key, old, None)

    def _note(self, key: str, old: Pod | None, new: Pod | None) -> None:
        changes = self._changes
        changes.count += 1
        if (old is not None and old.node is None) or (new is not None and new.node is None):
            changes.pods.add(key)
            changes.urgent.set()
        elif old is not None and (new is None or new.cpu_request < old.cpu_request):
            changes.urgent.set()

    def _warn_of_problems(self, pod: Pod) -> None:
        problems = self._reader.problems(pod.key)
        for problem in problems:
            if problem not in self._told.get(pod.key, ()):
                self._events.warning(Subject(PODS, pod.key, pod.uid), "InvalidAnnotation", problem)
        if problems:
            self._told[pod.key] = problems
