"""The related objects of the whole cluster, and which pods a change in one can touch.

A pod depends on topics, such as `("Job", "team/report")`, and a changed object names the
topics that it bears on.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from controller.cache.related import storage, workloads
from controller.kube.resources import Raw

Topic = tuple[str, str]

NAMESPACE_LABELS: Topic = ("Namespace", "")
# Whatever decides where a claim that has no volume yet can get one.
PROVISIONING: Topic = ("StorageClass", "")


def in_namespace(namespace: str) -> Topic:
    return "Pod", namespace


def unready_in(namespace: str) -> Topic:
    return "Unready", namespace


class Related:
    def __init__(self) -> None:
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.jobs: dict[str, workloads.Job] = {}
        self.claims: dict[str, storage.Claim] = {}
        self.volumes: dict[str, storage.PersistentVolume] = {}
        self.storage_classes: dict[str, storage.StorageClass] = {}
        self.capacities: dict[str, storage.Capacity] = {}
        self.reports_capacity: dict[str, bool] = {}  # by CSI driver
        self.attach_limits: dict[str, Mapping[str, float]] = {}  # by node
        self.budgets: dict[str, dict[str, workloads.Budget]] = {}  # by namespace, then by key
        self.autoscaled: Counter[workloads.Target] = Counter()
        self._tables: dict[str, tuple[dict[str, Any], Callable[[Raw], object]]] = {
            "Namespace": (self.namespaces, lambda raw: raw["metadata"].get("labels") or {}),
            "Job": (self.jobs, workloads.read_job),
            "PodDisruptionBudget": ({}, workloads.read_budget),
            "HorizontalPodAutoscaler": ({}, workloads.read_horizontal_autoscaler),
            "VerticalPodAutoscaler": ({}, workloads.read_vertical_autoscaler),
            "PersistentVolumeClaim": (self.claims, storage.read_claim),
            "PersistentVolume": (self.volumes, storage.read_volume),
            "StorageClass": (self.storage_classes, storage.read_storage_class),
            "CSIStorageCapacity": (self.capacities, storage.read_capacity),
            "CSIDriver": (self.reports_capacity, storage.reports_capacity),
            "CSINode": (self.attach_limits, storage.attach_limits),
        }

    def update(self, kind: str, key: str, raw: Raw | None) -> list[Topic]:
        """Take in an object, or None for one that is gone."""
        table, read = self._tables[kind]
        new = None if raw is None else read(raw)
        old = table.pop(key, None)
        if new is not None:
            table[key] = new
        if new == old:
            return []
        namespace = key.partition("/")[0]
        match kind:
            case "PodDisruptionBudget":
                budget = table.get(key)
                self._cover(namespace, key, budget)
                same_pods = old and budget and old.selector == budget.selector
                return [unready_in(namespace) if same_pods else in_namespace(namespace)]
            case "HorizontalPodAutoscaler" | "VerticalPodAutoscaler":
                self._retarget(old, table.get(key))
                return [in_namespace(namespace)]
            case "Namespace":
                return [NAMESPACE_LABELS]
            case "StorageClass" | "CSIStorageCapacity" | "CSIDriver":
                return [PROVISIONING]
            case "PersistentVolume":
                return [(kind, key), PROVISIONING]
        return [(kind, key)]

    def _cover(self, namespace: str, key: str, budget: workloads.Budget | None) -> None:
        budgets = self.budgets.setdefault(namespace, {})
        budgets.pop(key, None)
        if budget is not None:
            budgets[key] = budget
        elif not budgets:
            del self.budgets[namespace]

    def _retarget(self, old: workloads.Target | None, new: workloads.Target | None) -> None:
        if new is not None:
            self.autoscaled[new] += 1
        if old is not None:
            self.autoscaled[old] -= 1
            if not self.autoscaled[old]:
                del self.autoscaled[old]
