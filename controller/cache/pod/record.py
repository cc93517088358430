"""All that Wattshed keeps of a pod object: a few hundred bytes in place of many thousands."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from controller.cache import limits
from controller.cache.kinds import controller_of
from controller.cache.pod.annotations import PREFIX, Declared, read_annotations
from controller.cache.pod.groups import Group, read_group
from controller.cache.pod.notes import (
    GATE,
    GATED_BY,
    GATED_CONDITION,
    SCHEDULER_NAME,
    USE_THE_GATE,
    Admitted,
    Original,
    Progress,
    Ungated,
)
from controller.cache.pod.pinning import is_daemon, why_pinned
from controller.cache.pod.resources import Resources, read_resources
from controller.cache.pod.rules import Rules, read_rules
from controller.cache.pod.sharing import shared
from controller.kube.resources import Raw, key_of
from controller.kube.times import epoch_seconds
from policies.model.constraints import Constraints, Toleration
from policies.model.pod import Control
from policies.model.reasons import Reason, Why

_NOTES = (Original.key, Progress.key, Ungated.key)
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


class Outcome(NamedTuple):
    succeeded: bool
    at: float | None  # None if none of its containers ran
    reason: str  # such as OutOfcpu, or EvictionByEvictionAPI for a pod that was paused or moved


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str


class Mount(NamedTuple):
    claim: str  # namespace/name
    ephemeral: bool  # the claim is made for this pod, and must be owned by it


class StandsFor(NamedTuple):
    """The Kueue Workload that a record is made from, where there is no pod yet."""

    workload: str  # namespace/name
    uid: str
    speaks: bool  # what is decided for this one of its stand-ins is written on the Workload


class PodRecord(NamedTuple):
    key: str
    uid: str
    version: str
    namespace: str
    labels: Mapping[str, str]
    owner: Owner | None
    completion_index: str | None
    created_at: float
    priority: int
    preempts: bool
    control: Control
    gates: tuple[str, ...]
    declared: Declared
    resources: Resources
    rules: Rules
    mounts: tuple[Mount, ...]
    disks: tuple[tuple[str, bool], ...]
    claims_devices: bool
    daemon: bool
    runs_to_an_end: bool  # by its restartPolicy
    pinned: Reason | None
    node: str | None
    nominated_node: str | None
    started_at: float | None
    running: bool  # past the phase Pending
    ready: bool
    terminating: bool
    unschedulable: bool
    waiting: tuple[str, str] | None  # the reason and message of the condition that says why
    outcome: Outcome | None
    progress: Progress | None
    ungated: Ungated | None
    group: Group | None
    admitted: Admitted | None
    stands_for: StandsFor | None = None
    excess: str | None = None  # the limit that it is over
    gated_by: str | None = None  # the WorkloadPolicy for which the webhook added its gate

    @property
    def is_job(self) -> bool:
        """A pod that runs to an end is a job, whoever owns it."""
        in_job = self.owner is not None and self.owner.kind == "Job"
        return in_job or (self.runs_to_an_end and not self.daemon)

    @property
    def may_preempt(self) -> bool:
        return self.preempts and self.priority > 0


def read_record(raw: Raw) -> PodRecord:
    """Parse a pod, leaving out what is over the limits of `cache.limits`."""
    spec, excess = limits.trimmed(raw["spec"])
    record = _read({**raw, "spec": spec} if excess else raw)
    ports, resources = record.rules.constraints.host_ports, record.resources.extended
    excess = excess or limits.excess(
        [
            limits.Size("host ports", len(ports), limits.MAX_HOST_PORTS),
            limits.Size("kinds of resource", len(resources), limits.MAX_RESOURCE_NAMES),
        ]
    )
    return _over_limit(record, excess) if excess else record


def _over_limit(record: PodRecord, excess: str) -> PodRecord:
    """Make sure that nothing is decided on rules that were only read in part."""
    if record.node is not None:
        # It keeps its ports and resources, since its kubelet would refuse them to another pod.
        return record._replace(excess=excess, pinned=Why.TOO_LARGE())
    constraints = Constraints(unsupported=f"{excess}: {USE_THE_GATE}")
    if record.control is Control.GATE and record.gates:
        # It is only timed. Its own scheduler then applies its rules.
        constraints = Constraints(tolerations=(Toleration(),))
    if len(record.resources.extended) > limits.MAX_RESOURCE_NAMES:
        record = record._replace(resources=replace(record.resources, extended={}))
    return record._replace(
        excess=excess,
        rules=Rules(constraints),
        mounts=(),
        disks=(),
        claims_devices=False,
    )


def _read(raw: Raw) -> PodRecord:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    annotations = metadata.get("annotations") or {}
    ours = {key: text for key, text in annotations.items() if key.startswith(PREFIX)}
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    notes = {key: conditions[key].get("message", "") for key in _NOTES if key in conditions}
    namespace, labels = sys.intern(metadata["namespace"]), _labels(metadata.get("labels") or {})
    gates = tuple(sys.intern(gate["name"]) for gate in spec.get("schedulingGates") or ())
    controller, ungated, node = controller_of(raw), Ungated.among(notes), spec.get("nodeName")
    # An earlier release left only the annotation. On a bound pod that can reserve nothing.
    control = _control(spec, gates, ungated or (Ungated.among(ours) if node else None))
    created_at = epoch_seconds(metadata["creationTimestamp"])
    stuck = conditions.get("PodResizePending", {}).get("reason")
    return PodRecord(
        key=key_of(raw),
        uid=metadata["uid"],
        version=metadata.get("resourceVersion", ""),
        namespace=namespace,
        labels=labels,
        owner=_owner(controller["kind"], controller["name"], controller["uid"])
        if controller
        else None,
        completion_index=annotations.get(_COMPLETION_INDEX),
        created_at=created_at,
        priority=spec.get("priority") or 0,
        preempts=spec.get("preemptionPolicy") != "Never",
        control=control,
        gates=gates,
        declared=read_annotations({key: ours[key] for key in ours if key != Ungated.key}),
        resources=read_resources(spec, status, notes.get(Original.key), stuck),
        rules=read_rules(spec, namespace, labels),
        mounts=tuple(_mounts(raw)),
        disks=tuple(_disks(spec)),
        claims_devices=bool(spec.get("resourceClaims")),
        daemon=is_daemon(annotations, controller),
        runs_to_an_end=spec.get("restartPolicy") in ("Never", "OnFailure"),
        pinned=why_pinned(spec, annotations, controller),
        node=sys.intern(node) if node else None,
        nominated_node=None if node else status.get("nominatedNodeName") or None,
        started_at=_started_at(status, conditions, created_at) if node else None,
        running=bool(node) and status.get("phase") != "Pending",
        ready=conditions.get("Ready", {}).get("status") == "True",
        terminating="deletionTimestamp" in metadata,
        unschedulable=conditions.get("PodScheduled", {}).get("reason") == "Unschedulable",
        waiting=None if node else _waiting(conditions, control),
        outcome=_outcome(status, conditions),
        progress=Progress.among(notes),
        ungated=ungated,
        group=read_group(spec, labels, annotations),
        admitted=Admitted.among(ours),
        gated_by=ours.get(GATED_BY) if control is Control.GATE else None,
    )


@shared
def _labels(labels: Mapping[str, str]) -> Mapping[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in labels.items()}


_owner = shared(Owner)


def _control(spec: Raw, gates: tuple[str, ...], ungated: Ungated | None) -> Control:
    if spec.get("schedulerName") == SCHEDULER_NAME:
        return Control.BIND
    return Control.GATE if GATE in gates or ungated else Control.NONE


def _mounts(raw: Raw) -> Iterator[Mount]:
    namespace = raw["metadata"]["namespace"]
    for volume in raw["spec"].get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            yield Mount(f"{namespace}/{volume['persistentVolumeClaim']['claimName']}", False)
        elif "ephemeral" in volume:
            yield Mount(f"{key_of(raw)}-{volume['name']}", True)


def _disks(spec: Raw) -> Iterator[tuple[str, bool]]:
    """Inline disks that two pods on one node may share only if both just read."""
    for volume in spec.get("volumes") or ():
        if disk := volume.get("iscsi"):
            yield f"iscsi {disk['iqn']}", disk.get("readOnly", False)
        elif disk := volume.get("gcePersistentDisk"):
            yield f"gce {disk['pdName']}", disk.get("readOnly", False)
        elif disk := volume.get("awsElasticBlockStore"):
            yield f"ebs {disk['volumeID']}", False
        elif disk := volume.get("rbd"):
            for monitor in disk["monitors"]:
                image = f"rbd {monitor} {disk.get('pool')} {disk['image']}"
                yield image, disk.get("readOnly", False)


def _started_at(status: Raw, conditions: Mapping[str, Raw], created_at: float) -> float:
    time = status.get("startTime") or conditions.get("PodScheduled", {}).get("lastTransitionTime")
    return epoch_seconds(time) if time else created_at


def _waiting(conditions: Mapping[str, Raw], control: Control) -> tuple[str, str] | None:
    condition = conditions.get(GATED_CONDITION if control is Control.GATE else "PodScheduled")
    if condition is None or condition["status"] != "False":
        return None
    return condition.get("reason", ""), condition.get("message", "")


def _outcome(status: Raw, conditions: Mapping[str, Raw]) -> Outcome | None:
    if status.get("phase") not in ("Succeeded", "Failed"):
        return None
    ends = [
        epoch_seconds(time)
        for container in status.get("containerStatuses") or ()
        if (time := container.get("state", {}).get("terminated", {}).get("finishedAt"))
    ]
    reason = status.get("reason") or conditions.get("DisruptionTarget", {}).get("reason", "")
    return Outcome(status["phase"] == "Succeeded", max(ends, default=None), reason)
