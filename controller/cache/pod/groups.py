"""The marks by which schedulers and training operators say that pods belong together."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

from controller.cache.kinds import NATIVE_GROUPS, PLUGIN_GROUPS, VOLCANO_GROUPS
from controller.kube.resources import Raw

RAY = "RayCluster"
# In order of precedence: the kind of group, the key that names one, and the key of its size.
_MARKS = (
    (PLUGIN_GROUPS.kind, "scheduling.x-k8s.io/pod-group", ""),
    (VOLCANO_GROUPS.kind, "scheduling.k8s.io/group-name", ""),
    (
        "PodGroup",
        "pod-group.scheduling.sigs.k8s.io/name",
        "pod-group.scheduling.sigs.k8s.io/min-available",
    ),
    ("Workload", "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"),
    ("JobSet", "jobset.sigs.k8s.io/jobset-name", ""),
    ("Kubeflow", "training.kubeflow.org/job-name", ""),
    (RAY, "ray.io/cluster", ""),
)
_NAME_KEYS = frozenset(key for _, key, _ in _MARKS)
NAME_CHARACTERS, SIZE_DIGITS = 253, 9


class Group(NamedTuple):
    kind: str
    name: str  # within the pod's namespace
    size: int | None = None  # if the pod itself says so


def read_group(
    spec: Raw, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> Group | None:
    if name := (spec.get("schedulingGroup") or {}).get("podGroupName"):
        return Group(NATIVE_GROUPS.kind, sys.intern(name))
    if reference := spec.get("workloadRef"):  # Kubernetes 1.35
        parts = (reference.get(key, "") for key in ("name", "podGroup", "podGroupReplicaKey"))
        return Group("Workload", "/".join(filter(None, parts)))
    if _NAME_KEYS.isdisjoint(labels) and _NAME_KEYS.isdisjoint(annotations):
        return None
    for kind, name_key, size_key in _MARKS:
        if name := labels.get(name_key) or annotations.get(name_key):
            size = labels.get(size_key) or annotations.get(size_key) or ""
            given = size.isdecimal() and len(size) <= SIZE_DIGITS
            return Group(kind, sys.intern(name[:NAME_CHARACTERS]), int(size) if given else None)
    return None
