"""The kinds of object that bear on where and when a pod may run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Raw = Mapping[str, Any]


class Kind(NamedTuple):
    name: str
    path: str
    optional: bool = False  # a cluster need not serve it


KINDS = (
    Kind("Namespace", "/api/v1/namespaces"),
    Kind("Job", "/apis/batch/v1/jobs"),
    Kind("PodDisruptionBudget", "/apis/policy/v1/poddisruptionbudgets"),
    Kind("HorizontalPodAutoscaler", "/apis/autoscaling/v2/horizontalpodautoscalers"),
    Kind("VerticalPodAutoscaler", "/apis/autoscaling.k8s.io/v1/verticalpodautoscalers", True),
    Kind("StorageClass", "/apis/storage.k8s.io/v1/storageclasses"),
    Kind("CSIDriver", "/apis/storage.k8s.io/v1/csidrivers"),
    Kind("CSINode", "/apis/storage.k8s.io/v1/csinodes"),
    Kind("CSIStorageCapacity", "/apis/storage.k8s.io/v1/csistoragecapacities"),
    Kind("PersistentVolume", "/api/v1/persistentvolumes"),
    Kind("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims"),
    Kind("Pod", "/api/v1/pods"),
)


def key_of(raw: Raw) -> str:
    """`namespace/name`, or the name alone for a kind that has no namespace."""
    metadata = raw["metadata"]
    name: str = metadata["name"]
    return f"{metadata['namespace']}/{name}" if metadata.get("namespace") else name


def controller_of(raw: Raw) -> Raw | None:
    owners = raw["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)
