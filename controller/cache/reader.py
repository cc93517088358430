"""Turns watch events into Pods and Nodes, and says which ones each event may have changed."""

import time
from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from typing import NamedTuple

from controller.cache import describe
from controller.cache.kinds import KUEUE, QUEUED_WORKLOADS
from controller.cache.limits import selector_excess
from controller.cache.nodes import read_node
from controller.cache.pod.notes import GATE
from controller.cache.pod.record import PodRecord, read_record
from controller.cache.related.daemon_sets import DaemonSets
from controller.cache.related.kueue import Kueue, has_quota
from controller.cache.related.objects import Related, Topic
from controller.cache.related.replicas import DECLARING_KINDS, WantedReplicas
from controller.cache.related.workloads import disruptions_allowed
from controller.kube.credentials import DEFAULT_NAMESPACE
from controller.kube.events import Subject
from controller.kube.resources import JOBS, PODS, Raw, key_of
from policies.model.cluster import Cluster
from policies.model.node import Node
from policies.model.pod import Control, Pod

# How long room is kept for an ungated pod that its scheduler has neither bound nor turned away.
HANDOVER_SECONDS = 60.0
# The same for a Workload that has been admitted, until Kueue has made the first of its pods.
ADMITTED_SECONDS = 20.0
# A pod can be seen before the Job that made it, whose annotations must not be missed.
JOB_LAG_SECONDS = 3.0
KUEUE_KINDS = {each.kind for each in KUEUE}


class Changed(NamedTuple):
    pods: Set[str] = frozenset()
    nodes: Set[str] = frozenset()
    warning: str | None = None  # the object is over a limit, and what follows from that
    room: bool = False  # the room on nodes that are down has changed


class Reader:
    """Feed it every kind in `KINDS`, in any order. It keeps no raw object."""

    def __init__(
        self,
        resizable: bool = True,
        clock: Callable[[], float] = time.time,
        operator_namespace: str = DEFAULT_NAMESPACE,
    ) -> None:
        self.resizable = resizable  # whether the API server has the resize subresource
        self.records: dict[str, PodRecord] = {}
        self.related = Related(operator_namespace)
        self.gated_by_policy: set[str] = set()  # the pods that still have the webhook's gate
        self.disruptions_allowed: dict[str, int] = {}
        self._clock = clock
        self._replicas = WantedReplicas(clock)
        self._daemon_sets = DaemonSets(
            clock, lambda record: describe.describe(record, Related(), False)
        )
        self._early: dict[str, float] = {}  # by pod, until when it waits for its Job to be seen
        self.kueue = Kueue()
        self._stand_ins: dict[str, list[PodRecord]] = {}  # by Workload
        self._admitted: dict[str, float] = {}  # by Workload, when its stand-ins go
        self._cluster: Cluster | None = None
        self._followers: dict[Topic, set[str]] = {}
        self._handovers: dict[str, float] = {}  # by pod, when its room is given up

    def feed(self, cluster: Cluster) -> None:
        """Keep a Cluster's budgets, wanted replicas and DaemonSets current from now on."""
        self._cluster = cluster
        cluster.disruptions_allowed = self.disruptions_allowed
        cluster.replicas.wanted = self._replicas.wanted
        cluster.set_daemon_sets(self._daemon_sets.current())

    def put(self, kind: str, raw: Raw) -> Changed:
        if kind != "Pod":
            return self._update(kind, key_of(raw), raw)._replace(warning=_warning(kind, raw))
        record = read_record(raw)
        self._forget(record.key, record)
        self.records[record.key] = record
        self._follow(record)
        if record.gated_by and GATE in record.gates and not record.terminating:
            self.gated_by_policy.add(record.key)
        if record.ungated and record.ungated.node and not (record.node or record.gates):
            now = self._clock()
            # A note from the future means that the clock has stepped.
            if abs(now - record.ungated.at) < HANDOVER_SECONDS:
                self._handovers[record.key] = record.ungated.at + HANDOVER_SECONDS
        if self._is_ahead_of_its_job(record):
            self._early[record.key] = record.created_at + JOB_LAG_SECONDS
        changed = {record.key}
        workload = record.admitted and f"{record.namespace}/{record.admitted.workload}"
        if workload and workload in self._admitted:
            changed |= self._stand_in(workload, [])
        return Changed(pods=changed, warning=_pod_warning(record))

    def remove(self, kind: str, key: str) -> Changed:
        if kind != "Pod":
            return self._update(kind, key, None)
        self._forget(key, None)
        return Changed(pods={key})

    def expire(self, now: float) -> Changed:
        """Stop waiting for handovers, replacements and daemon pods that have not come."""
        self._replicas.expire(now)
        over = set()
        for waits in (self._handovers, self._early):
            for key in [key for key, until in waits.items() if until <= now]:
                del waits[key]
                over.add(key)
        for key in [key for key, until in self._admitted.items() if until <= now]:
            over |= self._stand_in(key, [])
        return Changed(pods=over, room=self._show_daemon_sets(self._daemon_sets.expire(now)))

    def pod(self, key: str) -> Pod | None:
        """The pod as the Cluster should hold it, or None if it has no place there."""
        record = self.records.get(key)
        if record is None or record.outcome is not None:
            return None
        if record.node is not None:
            return self.describe(key)
        if record.terminating or any(gate != GATE for gate in record.gates):
            return None
        if key in self._early and describe.job_of(record, self.related) is None:
            return None
        if record.control is Control.BIND or GATE in record.gates:
            return self.describe(key) if describe.opted_in(record, self.related) else None
        return self._with_another_scheduler(record)

    def describe(self, key: str) -> Pod:
        """Any pod that has a record, even one that has finished."""
        return describe.describe(self.records[key], self.related, self.resizable)

    def submitted_at(self, key: str) -> float:
        """When a pod's Job was created, or else the pod itself."""
        record = self.records[key]
        return (describe.job_of(record, self.related) or record).created_at

    def problems(self, key: str) -> tuple[str, ...]:
        record = self.records.get(key)
        if record is None or record.outcome or not describe.opted_in(record, self.related):
            return ()
        return tuple(describe.problems(record, self.related, self.resizable))

    def assume_waiting(self, key: str, reason: str, message: str) -> None:
        """Take in a condition that has just been written, ahead of its watch event."""
        if key in self.records:
            self.records[key] = self.records[key]._replace(waiting=(reason, message))

    def audience(self, subject: Subject) -> list[Subject]:
        """Where an Event about something is shown: a pod's on its Job too."""
        record = self.records.get(subject.key) if subject.resource == PODS else None
        if record is None:
            return [subject]
        if stands_for := record.stands_for:
            subject = Subject(QUEUED_WORKLOADS, stands_for.workload, stands_for.uid)
        if record.owner is None or record.owner.kind != JOBS.kind:
            return [subject]
        return [subject, Subject(JOBS, f"{record.namespace}/{record.owner.name}", record.owner.uid)]

    def node(self, raw: Raw) -> Node:
        node = read_node(raw)
        limits = self.related.attach_limits.get(node.name)
        return replace(node, extended={**node.extended, **limits}) if limits else node

    def _is_ahead_of_its_job(self, record: PodRecord) -> bool:
        if record.node is not None or record.owner is None or record.owner.kind != JOBS.kind:
            return False
        new = abs(self._clock() - record.created_at) < JOB_LAG_SECONDS
        return new and describe.job_of(record, self.related) is None

    def _with_another_scheduler(self, record: PodRecord) -> Pod | None:
        if record.daemon:
            return None  # no node is woken for its own daemons
        if record.unschedulable or record.nominated_node:
            return replace(self.describe(record.key), control=Control.NONE)
        if record.key in self._handovers and record.ungated and record.ungated.node:
            return self.describe(record.key).bound(record.ungated.node, record.ungated.at)
        return None

    def _update(self, kind: str, key: str, raw: Raw | None) -> Changed:
        if kind in DECLARING_KINDS:
            self._replicas.declare(kind, key, raw)
            return Changed()
        if kind in KUEUE_KINDS:
            return self._update_kueue(kind, key, raw)
        if kind == "DaemonSet":
            return Changed(room=self._show_daemon_sets(self._daemon_sets.update(key, raw)))
        if kind == "PodDisruptionBudget":
            self.disruptions_allowed.pop(key, None)
            if raw is not None:
                self.disruptions_allowed[key] = disruptions_allowed(raw)
        if kind == "PersistentVolumeClaim":
            return self._update_claim(key, raw)
        topics = self.related.update(kind, key, raw)
        if kind == "CSINode":
            return Changed(nodes={name for _, name in topics})
        return Changed(pods=self._following(topics))

    def _update_kueue(self, kind: str, key: str, raw: Raw | None) -> Changed:
        admitted = raw is not None and kind == QUEUED_WORKLOADS.kind and has_quota(raw)
        changed: set[str] = set()
        for workload in self.kueue.update(kind, key, raw):
            records = self.kueue.stand_ins(workload)
            if admitted and not records and workload in self._stand_ins:
                self._admitted.setdefault(workload, self._clock() + ADMITTED_SECONDS)
            else:
                changed |= self._stand_in(workload, records)
        return Changed(pods=changed)

    def _stand_in(self, workload: str, records: list[PodRecord]) -> set[str]:
        """Replace a Workload's stand-ins, and return the keys of those that changed."""
        self._admitted.pop(workload, None)
        before = self._stand_ins.pop(workload, [])
        if records:
            self._stand_ins[workload] = records
        if records == before:
            return set()
        for record in before:
            self._forget(record.key, None)
        for record in records:
            self.records[record.key] = record
            self._follow(record)
        return {record.key for record in (*before, *records)}

    def _show_daemon_sets(self, changed: bool) -> bool:
        if changed and self._cluster is not None:
            self._cluster.set_daemon_sets(self._daemon_sets.current())
        return changed

    def _update_claim(self, key: str, raw: Raw | None) -> Changed:
        """Take in a claim, and point its pods at the volume or class that it now names."""
        kind = "PersistentVolumeClaim"
        users = [self.records[pod] for pod in self._following([(kind, key)])]
        for record in users:
            self._unfollow(record)
        try:
            topics = self.related.update(kind, key, raw)
        finally:
            for record in users:
                self._follow(record)
        return Changed(pods=self._following(topics))

    def _following(self, topics: Iterable[Topic]) -> set[str]:
        return {key for topic in topics for key in self._followers.get(topic, ())}

    def _follow(self, record: PodRecord) -> None:
        for topic in describe.topics(record, self.related):
            self._followers.setdefault(topic, set()).add(record.key)

    def _unfollow(self, record: PodRecord) -> None:
        for topic in set(describe.topics(record, self.related)):
            self._followers[topic].discard(record.key)
            if not self._followers[topic]:
                del self._followers[topic]

    def _forget(self, key: str, successor: PodRecord | None) -> None:
        self._replicas.exchange(*map(describe.as_replica, (self.records.get(key), successor)))
        self._handovers.pop(key, None)
        self._early.pop(key, None)
        self.gated_by_policy.discard(key)
        if record := self.records.pop(key, None):
            self._unfollow(record)


def _warning(kind: str, raw: Raw) -> str | None:
    if kind not in ("PodDisruptionBudget", "PersistentVolumeClaim"):
        return None
    excess = selector_excess(raw["spec"].get("selector"))
    return excess and f"{excess}, so the selector is taken to match everything"


def _pod_warning(record: PodRecord) -> str | None:
    if record.excess is None or record.outcome is not None:
        return None
    if record.node is not None:
        effect = "it is never moved, and other pods are placed without regard to that part"
    elif record.control is Control.BIND:
        effect = "it is not scheduled"
    else:
        effect = "no node is chosen or woken to suit its rules"
    return f"{record.excess}, so {effect}"
