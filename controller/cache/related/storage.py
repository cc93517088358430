"""Claims, volumes and storage classes."""

from collections.abc import Mapping
from typing import NamedTuple

from controller.cache.kinds import controller_of
from controller.cache.limits import bounded_selector
from controller.cache.quantities import quantity
from controller.cache.selectors import label_selector, node_terms
from controller.kube.resources import Raw
from policies.model.constraints import ATTACH_LIMIT, NodeTerms, Requirement, Selector, Volume

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# Each label of a volume that confines it, with the name that nodes have for it today.
_TOPOLOGY_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


class Claim(NamedTuple):
    volume: str | None
    bound: bool
    storage_class: str
    size_bytes: float
    access_modes: frozenset[str]
    selector: Selector
    selected_node: str | None
    owner_uid: str | None
    unusable: str | None


class PersistentVolume(NamedTuple):
    affinity: tuple[NodeTerms, ...]
    attachment: Volume | None
    storage_class: str
    size_bytes: float
    access_modes: frozenset[str]
    labels: Mapping[str, str]
    claim: str | None  # that it is bound to or kept for


class StorageClass(NamedTuple):
    provisioner: str | None
    waits_for_pod: bool
    topologies: NodeTerms | None


class Capacity(NamedTuple):
    storage_class: str
    nodes: Selector
    largest_bytes: float


def read_claim(raw: Raw) -> Claim:
    spec, annotations = raw["spec"], raw["metadata"].get("annotations") or {}
    unusable = None
    if "deletionTimestamp" in raw["metadata"]:
        unusable = "is being deleted"
    elif raw.get("status", {}).get("phase") == "Lost":
        unusable = "has lost its volume"
    controller = controller_of(raw)
    return Claim(
        volume=spec.get("volumeName") or None,
        bound=bool(spec.get("volumeName")) and _BIND_COMPLETED in annotations,
        storage_class=annotations.get(_LEGACY_CLASS) or spec.get("storageClassName") or "",
        size_bytes=quantity(spec["resources"]["requests"]["storage"]),
        access_modes=frozenset(spec.get("accessModes") or ()),
        selector=bounded_selector(spec.get("selector") or {}),
        selected_node=annotations.get(SELECTED_NODE),
        owner_uid=controller["uid"] if controller else None,
        unusable=unusable,
    )


def read_volume(raw: Raw) -> PersistentVolume:
    spec, labels = raw["spec"], raw["metadata"].get("labels") or {}
    affinity = [_zone_terms(key, labels[key]) for key in _TOPOLOGY_LABELS if key in labels]
    if required := (spec.get("nodeAffinity") or {}).get("required"):
        affinity.append(node_terms(required))
    csi, claim = spec.get("csi"), spec.get("claimRef")
    return PersistentVolume(
        affinity=tuple(affinity),
        attachment=Volume(csi["driver"], csi["volumeHandle"]) if csi else None,
        storage_class=spec.get("storageClassName") or "",
        size_bytes=quantity(spec["capacity"]["storage"]),
        access_modes=frozenset(spec.get("accessModes") or ()),
        labels=labels,
        claim=f"{claim.get('namespace')}/{claim.get('name')}" if claim else None,
    )


def _zone_terms(key: str, value: str) -> NodeTerms:
    """A node passes if it is in one of the zones, or says nothing of zones at all."""
    zones = frozenset(value.split("__"))
    return (
        Selector((Requirement(key, "In", zones),)),
        Selector(
            (Requirement(key, "DoesNotExist"), Requirement(_TOPOLOGY_LABELS[key], "In", zones))
        ),
        Selector(tuple(Requirement(each, "DoesNotExist") for each in _TOPOLOGY_LABELS)),
    )


def read_storage_class(raw: Raw) -> StorageClass:
    topologies = tuple(
        Selector(
            tuple(
                Requirement(each["key"], "In", frozenset(each["values"]))
                for each in term.get("matchLabelExpressions") or ()
            )
        )
        for term in raw.get("allowedTopologies") or ()
    )
    return StorageClass(
        provisioner=None if raw["provisioner"] == _NO_PROVISIONER else raw["provisioner"],
        waits_for_pod=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        topologies=topologies or None,
    )


def read_capacity(raw: Raw) -> Capacity:
    largest = raw.get("maximumVolumeSize") or raw.get("capacity") or "0"
    nodes = label_selector(raw.get("nodeTopology"))
    return Capacity(raw["storageClassName"], nodes, quantity(largest))


def reports_capacity(raw: Raw) -> bool:
    """Of a CSIDriver."""
    return bool(raw["spec"].get("storageCapacity"))


def attach_limits(raw: Raw) -> dict[str, float]:
    """Of a CSINode, as extended resources of its Node."""
    return {
        ATTACH_LIMIT + driver["name"]: float(count)
        for driver in raw["spec"].get("drivers") or ()
        if (count := (driver.get("allocatable") or {}).get("count"))
    }
