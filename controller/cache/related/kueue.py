"""Kueue Workloads that wait for Wattshed's AdmissionCheck, as the pods that they will become.

Kueue makes no pod until it admits a Workload. Stand-ins for them are planned, held and woken for
like any gated gang, and binding them is what admits the Workload.
"""

from collections.abc import Iterator
from typing import NamedTuple

from controller.cache.kinds import ADMISSION_CHECKS, FLAVORS
from controller.cache.pod.annotations import PREFIX, is_declaration
from controller.cache.pod.groups import Group
from controller.cache.pod.notes import GATE
from controller.cache.pod.record import PodRecord, StandsFor, read_record
from controller.cache.related.daemon_sets import defaulted
from controller.kube.resources import Raw, key_of
from policies.model.reasons import Why
from policies.model.workloads import MAX_GANG_PODS

PENDING, READY = "Pending", "Ready"


class Check(NamedTuple):
    uid: str
    active: bool


class Kueue:
    def __init__(self) -> None:
        self.checks: dict[str, Check] = {}  # Wattshed's own, by name
        self.unplannable: dict[str, tuple[str, str]] = {}  # by Workload: its uid, and why
        self._flavors: dict[str, Raw] = {}
        self._reserved: dict[str, Raw] = {}  # the Workloads that have quota and await a check

    def update(self, kind: str, key: str, raw: Raw | None) -> list[str]:
        """Take in an object. Returns the Workloads whose stand-ins may have changed."""
        before = set(self.checks), self._flavors.get(key)
        if kind == ADMISSION_CHECKS.kind:
            self.checks.pop(key, None)
            if raw and raw["spec"]["controllerName"].startswith(PREFIX):
                self.checks[key] = Check(raw["metadata"]["uid"], _is_true(raw, "Active"))
        elif kind == FLAVORS.kind:
            self._flavors.pop(key, None)
            if raw:
                self._flavors[key] = raw.get("spec") or {}
        else:
            self._reserved.pop(key, None)
            if raw and has_quota(raw) and PENDING in _states(raw).values():
                raw["metadata"].pop("managedFields", None)
                self._reserved[key] = raw
            return [key]
        return [] if before == (set(self.checks), self._flavors.get(key)) else list(self._reserved)

    def holds(self, workload: Raw) -> bool:
        """Whether it has quota, and one of Wattshed's checks on it is Pending."""
        return has_quota(workload) and PENDING in map(_states(workload).get, self.checks)

    def stand_ins(self, key: str) -> list[PodRecord]:
        """None until every other check has passed, or nodes would be woken to no purpose."""
        self.unplannable.pop(key, None)
        raw = self._reserved.get(key)
        unready = {name for name, state in _states(raw).items() if state != READY} if raw else ()
        if raw is None or not unready or not self.checks.keys() >= set(unready):
            return []
        try:
            return list(self._pods(raw))
        except (KeyError, TypeError, ValueError) as error:
            self.unplannable[key] = raw["metadata"]["uid"], str(error)
            return []

    def _pods(self, raw: Raw) -> Iterator[PodRecord]:
        key, uid, pod_sets = key_of(raw), raw["metadata"]["uid"], raw["spec"]["podSets"]
        assigned = {each["name"]: each for each in raw["status"]["admission"]["podSetAssignments"]}
        counts = [assigned[each["name"]].get("count", each.get("count", 1)) for each in pod_sets]
        if not 0 < sum(counts) <= MAX_GANG_PODS:
            raise ValueError(f"it has {sum(counts):,} pods, not 1 to {MAX_GANG_PODS:,}")
        group, first = Group("Kueue", raw["metadata"]["name"], sum(counts)), True
        for pod_set, count in zip(pod_sets, counts, strict=True):
            flavors = set((assigned[pod_set["name"]].get("flavors") or {}).values())
            record = self._template(raw, pod_set["template"], sorted(flavors))
            for index in range(count):
                yield record._replace(
                    key=f"{key}:{pod_set['name']}-{index}",  # no pod's name has a colon
                    group=group,
                    pinned=Why.STAND_IN(),
                    stands_for=StandsFor(key, uid, speaks=first),
                )
                first = False

    def _template(self, raw: Raw, template: Raw, flavors: list[str]) -> PodRecord:
        """The pod that Kueue would have made, with the node labels and tolerations of `flavors`."""
        own, spec = template.get("metadata") or {}, defaulted(template["spec"])
        selector, tolerations = spec.get("nodeSelector") or {}, spec.get("tolerations") or []
        for flavor in (self._flavors.get(name, {}) for name in flavors):
            selector = selector | (flavor.get("nodeLabels") or {})
            tolerations = tolerations + (flavor.get("tolerations") or [])
        annotations = (raw["metadata"].get("annotations") or {}) | (own.get("annotations") or {})
        metadata = raw["metadata"] | {
            "resourceVersion": "",
            "labels": own.get("labels"),
            "annotations": {key: text for key, text in annotations.items() if is_declaration(key)},
        }
        spec |= {
            "nodeName": None,
            "schedulerName": "",
            "schedulingGates": [{"name": GATE}],
            "priority": raw["spec"].get("priority"),
            "nodeSelector": selector,
            "tolerations": tolerations,
            "volumes": [each for each in spec.get("volumes") or () if "ephemeral" not in each],
        }
        return read_record({"metadata": metadata, "spec": spec})


def has_quota(workload: Raw) -> bool:
    going = _is_true(workload, "Finished") or _is_true(workload, "Evicted")
    going = going or "deletionTimestamp" in workload["metadata"]
    return _is_true(workload, "QuotaReserved") and not going


def _states(workload: Raw) -> dict[str, str]:
    return {each["name"]: each["state"] for each in workload["status"].get("admissionChecks") or ()}


def _is_true(raw: Raw, condition: str) -> bool:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)
