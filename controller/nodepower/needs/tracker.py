"""Follows the objects that make nodes needed, and keeps the Nodes' labels and requests current."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice

from controller.background import contained
from controller.cache.kinds import controller_of
from controller.kube.client import ApiError
from controller.kube.events import Subject
from controller.kube.resources import NODES, PODS, Raw, key_of
from controller.nodepower.machine import UNREADABLE, read_machine
from controller.nodepower.marks import WAKE_ANNOTATION, why_storage_pod
from controller.nodepower.needs.daemons import (
    DaemonPod,
    RollingSet,
    read_daemon_pod,
    read_rolling_set,
    target_node,
)
from controller.nodepower.needs.patchers import Claim, has_cordoned, reboot_locks, upgraded_nodes
from controller.nodepower.needs.requests import next_request, requested
from controller.nodepower.needs.rollout import Host, Power, Rollout
from controller.nodepower.record import Step
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from controller.workloads.eviction import evict
from policies.model.reasons import Reason

LOOK_SECONDS = 1.0
LOOKED_AT_PER_SECOND = 500  # nodes
WRITES_PER_LOOK = 50
# A DaemonSet's status may leave off nodes out, so for this long a new version's pods are looked at.
BEGIN_SECONDS = 60.0
# A node still serves storage while the pod that shows it is being replaced.
STORAGE_SECONDS = 600.0


class Needs:
    def __init__(self, context: PowerContext, nodes: Mapping[str, ManagedNode]) -> None:
        self._context, self._nodes = context, nodes
        self._daemon_sets: dict[str, RollingSet] = {}
        self._daemon_pods: dict[str, dict[str, DaemonPod]] = {}  # by DaemonSet, then by key
        self._owners: dict[str, str] = {}  # by pod
        self._first_seen: dict[tuple[str, str, float], float] = {}  # each DaemonSet's version
        self._rollouts: dict[str, Rollout] = {}
        self._claims: dict[tuple[str, str], list[Claim]] = {}  # by the kind and key of their source
        self._storage_pods: dict[str, Claim] = {}
        self._storage_nodes: dict[str, Claim] = {}
        self._cordoning_pods: dict[str, str] = {}  # the node of each

    def put(self, kind: str, raw: Raw) -> None:
        key = key_of(raw)
        self.remove(kind, key)
        if kind == "Pod":
            self._put_pod(key, raw)
        elif kind == "Job" and (claims := upgraded_nodes(raw)):
            self._claims[kind, key] = claims
        elif kind == "DaemonSet":
            self._daemon_sets[key], self._claims[kind, key] = (
                read_rolling_set(raw),
                reboot_locks(raw),
            )

    def remove(self, kind: str, key: str) -> None:
        self._claims.pop((kind, key), None)
        if kind == "DaemonSet":
            self._daemon_sets.pop(key, None)
        elif kind == "Pod":
            self._storage_pods.pop(key, None)
            self._cordoning_pods.pop(key, None)
            if owner := self._owners.pop(key, None):
                del self._daemon_pods[owner][key]
                if not self._daemon_pods[owner]:
                    del self._daemon_pods[owner]

    async def run(self) -> None:
        while True:
            with contained("node needs"):
                await self.look(time.time())
            await asyncio.sleep(max(LOOK_SECONDS, len(self._nodes) / LOOKED_AT_PER_SECOND))

    def _put_pod(self, key: str, raw: Raw) -> None:
        metadata, owner = raw["metadata"], controller_of(raw)
        if reason := why_storage_pod(key, metadata.get("labels") or {}):
            claim = self._storage_pods[key] = Claim(target_node(raw["spec"]), reason)
            managed = self._nodes.get(claim.node)
            if managed and managed.storage is None:  # it could be off before the next look
                managed.storage = reason
                self._context.publish(managed)
        if has_cordoned(raw):
            self._cordoning_pods[key] = target_node(raw["spec"])
        if owner and owner["kind"] == "DaemonSet":
            pod, daemon_set = read_daemon_pod(raw), f"{metadata['namespace']}/{owner['name']}"
            self._owners[key] = daemon_set
            self._daemon_pods.setdefault(daemon_set, {})[key] = pod

    async def look(self, now: float) -> None:
        needs, evictions = self._follow_rollouts(now)
        asked = requested(self._nodes.values(), now)
        needs |= asked
        for claims in self._claims.values():
            needs |= {claim.node: claim.reason for claim in claims if now < claim.until}
        storage, cordoned = self._storage(now), set(self._cordoning_pods.values())
        for name, managed in self._nodes.items():
            managed.cordoned_by_upgrade = name in cordoned
            found = needs.get(name), storage.get(name)
            if found != (managed.need, managed.storage):
                managed.need, managed.storage = found
                self._context.publish(managed)
        patches = self._patches(asked, now)[:WRITES_PER_LOOK]
        await asyncio.gather(
            *(self._write(*each) for each in patches), *(self._evict(*each) for each in evictions)
        )

    def _follow_rollouts(self, now: float) -> tuple[dict[str, Reason], list[tuple[str, DaemonPod]]]:
        """The nodes that rollouts need, and the pods to evict with the DaemonSet of each."""
        before, self._rollouts = self._rollouts, {}
        seen, self._first_seen = self._first_seen, {}
        needs: dict[str, Reason] = {}
        evictions = []
        for key, daemon_set in self._daemon_sets.items():
            version, rollout = (key, daemon_set.generation, daemon_set.created_at), before.get(key)
            first_seen = self._first_seen[version] = seen.get(version, now)
            at_rest = daemon_set.up_to_date and now - first_seen > BEGIN_SECONDS
            if not daemon_set.rolls or (at_rest and rollout is None):
                continue
            if rollout is None or not rollout.continues(daemon_set, now):
                rollout = Rollout(daemon_set.generation, now)
            pods = self._daemon_pods.get(key, {}).values()
            if progress := rollout.look(daemon_set, pods, self._host, now):
                self._rollouts[key] = rollout
                needs |= progress.needs
                if not progress.may_evict or not any(map(self._context.enforced, self._nodes)):
                    continue  # Observe mode evicts nothing, even from nodes in no envelope
                evictable = filter(self._may_evict, progress.replaceable)
                for pod in islice(evictable, progress.may_evict):
                    rollout.evicting(pod, now)
                    evictions.append((key, pod))
        return needs, evictions

    def _host(self, name: str) -> Host | None:
        if (managed := self._nodes.get(name)) is None:
            return None
        record = managed.machine.record
        if record.step is Step.BOOTING and not managed.machine.hands_off:
            return Host(Power.BOOTING, record.since)
        if record.step in (Step.STOPPING, Step.FORCING, Step.OFF):
            return Host(Power.ASLEEP, record.since)
        return Host(Power.UP if managed.machine.ready else Power.DEAD, record.since)

    def _may_evict(self, pod: DaemonPod) -> bool:
        snapshot = self._context.snapshot_of(pod.node)
        observing = snapshot.envelope.name is not None and not self._context.enforced(pod.node)
        return not (snapshot.stale or observing or self._nodes[pod.node].machine.hands_off)

    def _storage(self, now: float) -> dict[str, Reason]:
        claims = {name: each for name, each in self._storage_nodes.items() if now < each.until}
        for claim in self._storage_pods.values():
            claims[claim.node] = claim._replace(until=now + STORAGE_SECONDS)
        self._storage_nodes = claims
        return {name: claim.reason for name, claim in claims.items()}

    def _patches(self, asked: Mapping[str, Reason], now: float) -> list[tuple[ManagedNode, Raw]]:
        """The metadata to change. Labels are amiss on a node that an earlier release left off."""
        patches, max_off_seconds = [], self._max_off_lookup()
        for name, managed in self._nodes.items():
            machine = managed.machine
            marked = machine.marks.wake or machine.marks.power_labels
            if not marked and managed.step is machine.record.step is Step.ON:
                continue  # as nearly all are
            metadata: Raw = {}
            if managed.writing or machine.stays_on == UNREADABLE:
                continue
            # Under maintenance its record stands still, though it may have been powered on.
            step = Step.ON if machine.hands_off and machine.ready else machine.record.step
            if labels := machine.marks.label_patch(step):
                metadata["labels"] = labels
            wake = next_request(managed, name in asked, max_off_seconds, now)
            if wake != machine.marks.wake and not (wake and machine.hands_off):
                metadata["annotations"] = {WAKE_ANNOTATION: wake.annotation() if wake else None}
            if metadata:
                patches.append((managed, metadata | {"resourceVersion": machine.resource_version}))
        return patches

    def _max_off_lookup(self) -> Callable[[str], float]:
        """Gives a node's `nodePower.maxOff`, with one Snapshot for each envelope and not node."""
        snapshot_of, members = self._context.snapshot_of, dict[str | None, str]()
        cluster = snapshot_of("").cluster
        of_member = cache(lambda name: snapshot_of(name).envelope.node_power.max_off_seconds)

        def max_off_seconds(name: str) -> float:
            envelope = cluster.node(name).envelope if name in cluster.rows else None
            return of_member(members.setdefault(envelope, name))

        return max_off_seconds

    async def _write(self, managed: ManagedNode, metadata: Raw) -> None:
        with contained("node needs", managed.node.name):
            try:
                path = NODES.path(managed.node.name)
                raw = await self._context.api.patch(path, {"metadata": metadata})
            except ApiError as error:
                if error.conflict or error.not_found:  # the next look sees what changed
                    return
                raise
            managed.fetched(read_machine(raw))
            self._context.publish(managed)

    async def _evict(self, daemon_set: str, pod: DaemonPod) -> None:
        events, subject = self._context.events, Subject(PODS, pod.key, pod.uid)
        purpose = f"for the rollout of DaemonSet {daemon_set}, which sleeping nodes hold up"
        try:
            await evict(self._context.api, pod.key, pod.uid)
        except ApiError as error:
            events.warning(subject, "EvictFailed", f"it cannot be evicted {purpose}: {error}")
        else:
            events.normal(subject, "Evicted", f"evicted {purpose}")
