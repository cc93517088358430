"""The parts of a Kubernetes Node that matter to switching it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from controller.cache.nodes import working_labels
from controller.cache.quantities import quantity
from controller.nodepower.cap_record import CAP_ANNOTATION, CapRecord, parse_cap_record
from controller.nodepower.marks import KEEP_ON_ANNOTATION, Marks, read_marks
from controller.nodepower.record import (
    RECORD_ANNOTATION,
    UNTOUCHED,
    Record,
    parse_record,
)
from policies.model.reasons import Reason, Why

MAINTENANCE_ANNOTATION = "wattshed.dev/maintenance"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
CONTROL_PLANE_LABELS = frozenset(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")
)
UNREADABLE = Why.UNREADABLE_RECORD(key=RECORD_ANNOTATION)

CORDON_TAINT = "node.kubernetes.io/unschedulable"
NEXT_TO_GO_TAINT = "wattshed.dev/next-to-go"


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    uid: str
    resource_version: str
    labels: Mapping[str, str]
    marks: Marks
    record: Record
    cap: CapRecord | None  # None: it cannot be read
    cordoned: bool
    ready: bool
    hands_off: Reason | None  # why Wattshed changes nothing about it
    stays_on: Reason | None  # why the Node itself asks to be on
    taints: tuple[Mapping[str, str], ...]
    next_to_go: bool  # it has that taint
    boot_id: str
    heartbeat: str
    system_uuid: str
    provider_id: str
    devices: Mapping[str, float]  # allocatable
    fitted_devices: Mapping[str, float]  # with those whose plugin is restarting
    volumes: frozenset[str]  # attached or mounted

    @property
    def barring(self) -> set[str]:
        """The keys of the taints that keep pods off it, other than its cordon's."""
        hard = {taint["key"] for taint in self.taints if taint["effect"] != "PreferNoSchedule"}
        return hard - {CORDON_TAINT}


def read_machine(raw: dict[str, Any]) -> Machine:
    metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    annotations, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    record = parse_record(annotations.get(RECORD_ANNOTATION))
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    ready = conditions.get("Ready", {})
    info = status.get("nodeInfo") or {}
    attached = [volume["name"] for volume in status.get("volumesAttached") or ()]
    taints, devices = tuple(spec.get("taints") or ()), _devices(status.get("allocatable") or {})
    return Machine(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        resource_version=metadata.get("resourceVersion", ""),
        labels=working_labels(raw),
        marks=read_marks(labels, annotations),
        record=record or UNTOUCHED,
        cap=parse_cap_record(annotations.get(CAP_ANNOTATION)),
        cordoned=bool(spec.get("unschedulable")),
        ready=ready.get("status") == "True",
        hands_off=_why_hands_off(annotations, metadata),
        stays_on=UNREADABLE if record is None else _why_stays_on(annotations, labels),
        taints=taints,
        next_to_go=any(taint["key"] == NEXT_TO_GO_TAINT for taint in taints),
        boot_id=info.get("bootID", ""),
        heartbeat=_heartbeat(ready),
        system_uuid=info.get("systemUUID", ""),
        provider_id=spec.get("providerID", ""),
        devices=devices,
        fitted_devices=_devices(status.get("capacity") or {}) | devices,
        volumes=frozenset([*attached, *(status.get("volumesInUse") or ())]),
    )


def twin_of(machine: Machine, machines: Iterable[Machine]) -> str | None:
    """Another node with the same system UUID, as boards of some makes all have."""
    same = (each.name for each in machines if each.system_uuid == machine.system_uuid)
    return next((name for name in same if name != machine.name), None)


def _is_set(annotations: Mapping[str, str], key: str) -> bool:
    """Any value but "false" counts, so that "yes" or a ticket number errs towards safety."""
    return annotations.get(key, "false").strip().lower() != "false"


def _why_hands_off(annotations: Mapping[str, str], metadata: Mapping[str, Any]) -> Reason | None:
    if _is_set(annotations, MAINTENANCE_ANNOTATION):
        return Why.ANNOTATED(key=MAINTENANCE_ANNOTATION)
    return Why.BEING_DELETED() if metadata.get("deletionTimestamp") else None


def _why_stays_on(annotations: Mapping[str, str], labels: Mapping[str, str]) -> Reason | None:
    if not CONTROL_PLANE_LABELS.isdisjoint(labels):
        return Why.CONTROL_PLANE()
    for key in (KEEP_ON_ANNOTATION, SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
        if _is_set(annotations, key):
            return Why.ANNOTATED(key=key)
    return None


def _heartbeat(ready: Mapping[str, str]) -> str:
    return " ".join(str(ready.get(key)) for key in ("status", "lastHeartbeatTime"))


def _devices(resources: Mapping[str, str]) -> dict[str, float]:
    """Extended resources have a domain, unlike ephemeral-storage and hugepages."""
    amounts = {name: quantity(amount) for name, amount in resources.items() if "/" in name}
    return {name: amount for name, amount in amounts.items() if amount > 0}
