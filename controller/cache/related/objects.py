"""The related objects of the whole cluster, and which pods a change in one can touch.

A pod depends on topics, such as `("Job", "team/report")`, and a changed object names the
topics that it bears on.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from controller.cache.kinds import POD_GROUPS
from controller.cache.related import storage, workloads
from controller.cache.related.gangs import read_pod_group
from controller.cache.related.policies import Selection, WorkloadPolicy, read_policy
from controller.kube.credentials import DEFAULT_NAMESPACE
from controller.kube.resources import Raw

Topic = tuple[str, str]

NAMESPACE_LABELS: Topic = ("Namespace", "")
# Whatever decides where a claim that has no volume yet can get one.
PROVISIONING: Topic = ("StorageClass", "")


def in_namespace(namespace: str) -> Topic:
    return "Pod", namespace


def jobs_in(namespace: str) -> Topic:
    return "CronJob", namespace


def unready_in(namespace: str) -> Topic:
    return "Unready", namespace


class Related:
    def __init__(self, operator_namespace: str = DEFAULT_NAMESPACE) -> None:
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.jobs: dict[str, workloads.Job] = {}
        self.cron_jobs: dict[str, workloads.CronJob] = {}
        self.pod_groups: dict[str, dict[str, int]] = {each.kind: {} for each in POD_GROUPS}
        self.claims: dict[str, storage.Claim] = {}
        self.volumes: dict[str, storage.PersistentVolume] = {}
        self.storage_classes: dict[str, storage.StorageClass] = {}
        self.capacities: dict[str, storage.Capacity] = {}
        self.reports_capacity: dict[str, bool] = {}  # by CSI driver
        self.attach_limits: dict[str, Mapping[str, float]] = {}  # by node
        self.budgets: dict[str, dict[str, workloads.Budget]] = {}  # by namespace, then by key
        self.autoscaled: Counter[workloads.Target] = Counter()
        self._policies: dict[str, WorkloadPolicy] = {}
        self._select = partial(
            Selection, self._policies.values(), self.namespaces, operator_namespace
        )
        self.selection = self._select()
        self._tables: dict[str, tuple[dict[str, Any], Callable[[Raw], object]]] = {
            "Namespace": (self.namespaces, lambda raw: raw["metadata"].get("labels") or {}),
            "WorkloadPolicy": (self._policies, read_policy),
            "Job": (self.jobs, workloads.read_job),
            "CronJob": (self.cron_jobs, workloads.read_cron_job),
            **{kind: (sizes, read_pod_group) for kind, sizes in self.pod_groups.items()},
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
            case "CronJob":  # a pod cannot name its CronJob until its Job has been read
                return [jobs_in(namespace)]
            case "Namespace":
                return [NAMESPACE_LABELS, *self._reselect([key])]
            case "WorkloadPolicy":
                return self._reselect(self.namespaces)
            case "StorageClass" | "CSIStorageCapacity" | "CSIDriver":
                return [PROVISIONING]
            case "PersistentVolume":
                return [(kind, key), PROVISIONING]
        return [(kind, key)]

    def _reselect(self, namespaces: Iterable[str]) -> list[Topic]:
        """Make a new Selection, and return which of these namespaces it may treat otherwise."""
        before, now = self.selection, self._select()
        self.selection = now
        if now.policies == before.policies:  # a namespace changed, and its old labels are gone
            return [in_namespace(name) for name in namespaces if now.policies]
        changed = (
            name for name in namespaces if now.in_namespace(name) != before.in_namespace(name)
        )
        return [in_namespace(name) for name in changed]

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
