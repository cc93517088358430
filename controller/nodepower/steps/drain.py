"""Emptying a cordoned node. Each round starts again from what the API server says is there."""

import time

from controller.cache.kinds import CLAIMS, VOLUMES, controller_of
from controller.cache.pod import pinning
from controller.drivers.wake_on_lan import is_shutdown_pod
from controller.errors import UserError
from controller.kube.client import ApiError
from controller.kube.events import Subject
from controller.kube.resources import PODS, Raw, Resource, key_of
from controller.nodepower.machine import Machine
from controller.nodepower.steps.managed import PowerContext
from controller.workloads.eviction import evict
from policies.framework.disruption import tenants, why_pinned, why_protected
from policies.framework.guard import why_unsafe
from policies.model.actions import Evict
from policies.model.cluster import Cluster
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot

ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments", "VolumeAttachment")


class Blocked(UserError):
    """Waiting will not help."""


class Drain:
    def __init__(self, context: PowerContext, node: str) -> None:
        self._context, self._api, self._node = context, context.api, node
        self._first_seen: set[str] | None = None  # uids
        self._daemons: list[Raw] = []
        self.evicted_at: float | None = None  # when it last got further, by the monotonic clock

    async def evict(self) -> str | None:
        """Evict what may be evicted now. Returns what is still in the way."""
        present = await self.occupants()
        snapshot = self._context.snapshot_of(self._node)
        if snapshot.stale:
            return Why.STALE()
        known = workload_pods(snapshot.cluster, self._node)
        staying = [pod for pod in present if not pod["metadata"].get("deletionTimestamp")]
        self._refuse_newcomers(staying, known)
        if {pod["metadata"]["uid"] for pod in staying} != {pod.uid for pod in known}:
            return "the cache and the API server disagree about its pods"
        if not staying:
            return f"{key_of(present[0])} is still terminating" if present else None
        if waiting := self._check(snapshot, known, staying):
            return waiting
        if known and not self._context.may_evict():
            return "the nodes that are next to go are being tainted"
        # One replica of each workload. The guard keeps the next until this one has been replaced.
        for pod in {pod.replica_of or pod.key: pod for pod in known}.values():
            if refusal := await self._evict(pod):
                return refusal
        return "its pods are terminating"

    async def occupants(self) -> list[Raw]:
        """The pods that a power-off would kill, other than the node's own."""
        params = {"fieldSelector": f"spec.nodeName={self._node}"}
        pods = await self._api.items(PODS.path(), params)
        alive = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
        self._daemons = [pod for pod in alive if _is_daemon(pod)]
        return [pod for pod in alive if not _is_daemon(pod) and not is_shutdown_pod(key_of(pod))]

    async def attached_volume(self, machine: Machine) -> str | None:
        """One that a drained pod left. On a node that is off, it would keep the pod's successor
        waiting for the six minutes after which Kubernetes detaches by force."""
        kept = await self._daemons_volumes()
        for attachment in await self._api.items(ATTACHMENTS.path()):
            spec = attachment["spec"]
            volume = spec["source"].get("persistentVolumeName") or key_of(attachment)
            if spec["nodeName"] == self._node and volume not in kept:
                return str(volume)
        return min(machine.volumes - kept, default=None)

    def _refuse_newcomers(self, staying: list[Raw], known: list[Pod]) -> None:
        """A pod that tolerates the cordon would come back as fast as it was evicted."""
        if self._first_seen is None:
            self._first_seen = {pod["metadata"]["uid"] for pod in staying}
            self._first_seen |= {pod.uid for pod in known}
        for pod in staying:
            if pod["metadata"]["uid"] not in self._first_seen:
                raise Blocked(f"{key_of(pod)} was placed on it in spite of the cordon")

    def _check(self, snapshot: Snapshot, known: list[Pod], staying: list[Raw]) -> str | None:
        for raw in staying:  # an annotation may be newer than the cache
            if reason := pinning.why_pinned(raw["spec"], _annotations(raw), controller_of(raw)):
                raise Blocked(f"{key_of(raw)} {reason}")
        for pod in known:
            if reason := why_pinned(pod):
                raise Blocked(reason)
        # Budgets and replicas recover as the replacements become Ready, so that is worth a wait.
        if reason := why_protected(known, snapshot.cluster):
            return reason
        if reason := self._context.room.why_not_drainable(snapshot, self._node):
            raise Blocked(reason)
        return None

    async def _evict(self, pod: Pod) -> str | None:
        key = pod.key
        # Asked again for each pod, since another drain may have taken its turn meanwhile.
        action = Evict(key, Why.NODE_GOES_OFF(node=self._node))
        if reason := why_unsafe(action, self._context.snapshot_of(self._node)):
            return reason
        try:
            with self._context.evicting(pod):
                await self._context.before_evict(pod)
                await evict(self._api, key, pod.uid)
        except ApiError as error:
            if "DisruptionBudget" in error.causes:
                return f"a disruption budget allows no eviction of {key}"
            return None if error.not_found else f"{key} cannot be evicted: {error}"
        self.evicted_at = time.monotonic()
        message = f"evicted so that node {self._node} can be powered off"
        self._context.events.normal(Subject(PODS, key, pod.uid), "Evicted", message)
        return None

    async def _daemons_volumes(self) -> set[str]:
        """They never detach. Each is named both as a PersistentVolume and as a Node lists it."""
        names: set[str] = set()
        for key in {claim for pod in self._daemons for claim in _claims(pod)}:
            claim = await self._api.find(CLAIMS.path(key))
            if name := claim and claim["spec"].get("volumeName"):
                names.add(name)
                volume = await self._api.find(VOLUMES.path(name))
                if csi := volume and volume["spec"].get("csi"):
                    names.add(f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}")
        return names


def workload_pods(cluster: Cluster, node: str) -> list[Pod]:
    """A node's tenants in the cache, which includes those whose binding is still on its way."""
    return [pod for pod in tenants(cluster, node) if not is_shutdown_pod(pod.key)]


def _is_daemon(pod: Raw) -> bool:
    return pinning.is_daemon(_annotations(pod), controller_of(pod))


def _annotations(pod: Raw) -> dict[str, str]:
    return pod["metadata"].get("annotations") or {}


def _claims(pod: Raw) -> list[str]:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    claims = []
    for volume in pod["spec"].get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            claims.append(f"{namespace}/{volume['persistentVolumeClaim']['claimName']}")
        elif "ephemeral" in volume:
            claims.append(f"{namespace}/{name}-{volume['name']}")
    return claims
