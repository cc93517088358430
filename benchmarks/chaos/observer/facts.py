"""What the observer keeps of pods, nodes, DaemonSets and disruption budgets."""

import json
import math
from dataclasses import dataclass

from benchmarks.chaos.observer.units import Part, read_part

POWER = "wattshed.dev/simulated-power"  # set by the BMC, and obeyed by the machine
CAP = "wattshed.dev/simulated-power-cap"  # likewise
OWN_CAP, LEAST_CAP_WATTS = "chaos.wattshed.dev/own-cap", 150
ADMINS_CORDON = "chaos.wattshed.dev/cordoned"
AGENT_DOWN = "chaos.wattshed.dev/agent-down"  # a taint that comes while a node is off
REPLICAS = "chaos.wattshed.dev/replicas"
NEXT_TO_GO = "wattshed.dev/next-to-go"
RECORD = "wattshed.dev/power"
HOPELESS = "hopeless"  # a pod that would fit an empty node, but not beside its DaemonSet's
WAKE, REBOOT_LOCK = "wattshed.dev/wake", "weave.works/kured-node-lock"
STORAGE = "node.longhorn.io/create-default-disk"
UNITS = {"m": 0.001, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


@dataclass(frozen=True)
class Pod:
    name: str
    app: str | None
    node: str | None
    phase: str
    gated: bool
    gated_by_webhook: bool
    daemon: bool
    generation: str | None  # of its DaemonSet's template
    protected: bool
    replicas: int  # of its service, if that is never scaled
    serving: bool
    evicted: bool
    rejected: bool
    requests: dict[str, float]
    cpu_limit: float
    part: Part

    @property
    def alive(self):
        return self.phase not in ("Succeeded", "Failed")


@dataclass(frozen=True)
class Node:
    name: str
    powered: bool
    cap: float
    own_cap: float  # the admin's
    ready: bool
    cordoned: bool
    cordoned_by_admin: bool
    must_stay_on: bool
    taints: frozenset[str]
    step: str  # this and the next two are as the operator recorded them
    since: float
    reason: str
    power_state: str | None
    left_out_of_zone: bool
    asked_to_wake: bool
    allocatable: dict[str, float]


@dataclass(frozen=True)
class Budget:
    name: str
    app: str
    min_available: int


@dataclass(frozen=True)
class DaemonSet:
    name: str
    generation: str
    lock_holder: str | None


def read_pod(raw):
    metadata, spec, status = raw["metadata"], raw["spec"], raw["status"]
    annotations = metadata.get("annotations", {})
    owner = next((each["kind"] for each in metadata.get("ownerReferences", ())), None)
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    (resources,) = (container["resources"] for container in spec["containers"])
    runs_to_an_end = spec.get("restartPolicy", "Always") != "Always"
    protected = (
        owner is None
        or (runs_to_an_end and annotations.get("wattshed.dev/interruptible") != "true")
        or annotations.get("karpenter.sh/do-not-disrupt") == "true"
        or any(volume.get("emptyDir") == {} for volume in spec.get("volumes", ()))
    )
    ready = conditions.get("Ready", {}).get("status") == "True"
    return Pod(
        name=metadata["name"],
        app=metadata.get("labels", {}).get("app"),
        node=spec.get("nodeName"),
        phase=status["phase"],
        gated=bool(spec.get("schedulingGates")),
        gated_by_webhook="wattshed.dev/gated-by" in annotations,
        daemon=owner == "DaemonSet",
        generation=metadata.get("labels", {}).get("pod-template-generation"),
        protected=protected,
        replicas=int(annotations.get(REPLICAS, 0)),
        serving=ready and "deletionTimestamp" not in metadata,
        evicted=conditions.get("DisruptionTarget", {}).get("reason") == "EvictionByEvictionAPI",
        rejected=status.get("reason", "").startswith("OutOf"),
        requests=_amounts(resources.get("requests", {})),
        cpu_limit=_amounts(resources.get("limits", {})).get("cpu", math.inf),
        part=read_part(raw),
    )


def read_node(raw):
    metadata, status = raw["metadata"], raw["status"]
    annotations, labels = metadata.get("annotations", {}), metadata["labels"]
    ready = [each["status"] for each in status["conditions"] if each["type"] == "Ready"]
    record = json.loads(annotations.get(RECORD, "{}"))
    return Node(
        name=metadata["name"],
        powered=annotations.get(POWER) != "off",
        cap=float(annotations.get(CAP, math.inf)),
        own_cap=float(annotations.get(OWN_CAP, math.inf)),
        ready=ready == ["True"],
        cordoned=raw["spec"].get("unschedulable", False),
        cordoned_by_admin=ADMINS_CORDON in annotations,
        taints=frozenset(taint["key"] for taint in raw["spec"].get("taints", ())),
        step=record.get("step", "on"),
        since=record.get("since", 0.0),
        reason=record.get("reason", ""),
        must_stay_on="node-role.kubernetes.io/control-plane" in labels or STORAGE in labels,
        power_state=labels.get("wattshed.dev/power-state"),
        left_out_of_zone="node.kubernetes.io/exclude-disruption" in labels,
        asked_to_wake=WAKE in annotations,
        allocatable=_amounts(status["allocatable"]),
    )


def read_budget(raw):
    spec = raw["spec"]
    app = spec["selector"]["matchLabels"]["app"]
    return Budget(raw["metadata"]["name"], app, spec["minAvailable"])


def read_daemon_set(raw):
    annotations = raw["metadata"]["annotations"]
    holder = json.loads(annotations.get(REBOOT_LOCK, "{}")).get("nodeID")
    generation = annotations["deprecated.daemonset.template.generation"]
    return DaemonSet(raw["metadata"]["name"], generation, holder)


def _amounts(quantities):
    amounts = {}
    for resource, text in quantities.items():
        number = text.rstrip("mKMGi")
        amounts[resource] = float(number) * UNITS.get(text[len(number) :], 1)
    return amounts
