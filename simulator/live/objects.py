"""A scenario as Kubernetes objects, on a clock that runs fast."""

import math
import re
from dataclasses import dataclass, replace

import orjson

from controller.api.base import format_duration
from controller.kube.resources import ENVELOPES, Raw
from controller.kube.times import micro_timestamp
from policies.model.envelope import NodePower
from simulator.local.kubelets.workload import DECLARED, TRUTH
from simulator.replay.view import ENVELOPE, FORECAST_SECONDS
from simulator.scenario.model import Job, NodeGroup, Scenario, Service

GROUP_LABEL = TRUTH + "group"
IMAGE = "simulated"  # no kubelet here pulls anything
IGNORE_DISRUPTION = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}


@dataclass(frozen=True, slots=True)
class Clock:
    origin: float  # the Unix time of the scenario's start
    speed: float  # seconds of the scenario in one real second

    def real(self, scenario_s: float) -> float:
        return self.origin + scenario_s / self.speed

    def scenario_s(self, real: float) -> float:
        return (real - self.origin) * self.speed

    def duration(self, scenario_s: float) -> str:
        return format_duration(max(scenario_s / self.speed, 0.001))


def object_name(name: str) -> str:
    """Short enough that Kubernetes adds a pod's suffix without cutting it."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:56].strip("-")


def node(name: str, group: NodeGroup) -> Raw:
    resources = _resources(group) | {"pods": str(group.max_pods)}
    labels = {"kubernetes.io/hostname": object_name(name), GROUP_LABEL: object_name(group.name)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": object_name(name), "labels": labels},
        "status": {"capacity": resources, "allocatable": resources},
    }


def profile(group: NodeGroup, speed: float) -> Raw:
    name, power = object_name(group.name), group.profile
    spec = {
        "nodeSelector": {"matchLabels": {GROUP_LABEL: name}},
        "watts": power.watts,
        "offWatts": power.off_watts,
        "boot": {"seconds": power.boot_seconds / speed, "watts": power.boot_watts},
        "shutdown": {"seconds": power.shutdown_seconds / speed, "watts": power.shutdown_watts},
        "devices": [
            {"resource": each.resource, "idleWatts": each.idle_watts, "busyWatts": each.busy_watts}
            for each in power.devices
        ],
        "driver": {"type": "Simulated"},
    }
    if power.min_cap_watts is not None:
        spec["powerCap"] = {"minWatts": power.min_cap_watts}
    return _object(ENVELOPES.api_version, "NodePowerProfile", name, spec)


def envelope(scenario: Scenario, policy: str, clock: Clock, now_s: float, mode: str) -> Raw:
    """With the forecast from the start until a day after `now_s`."""
    spec: Raw = {
        "mode": mode,
        "policy": policy,
        "pue": scenario.pue,
        "precedence": scenario.precedence,
        "nodePower": _node_power(replace(NodePower(), **scenario.node_power), clock),
    }
    if math.isfinite(scenario.grid_limit_watts):
        spec["grid"] = {"limitWatts": scenario.grid_limit_watts}
    supply = scenario.supply
    if supply.forecast_watts is not None:
        points = [
            {"time": micro_timestamp(clock.real(time_s)), "watts": float(watts)}
            for time_s, watts in zip(supply.times_s, supply.forecast_watts, strict=True)
            if 0 <= time_s <= now_s + FORECAST_SECONDS
        ]
        spec["renewable"] = {"forecast": points}
    return _object(ENVELOPES.api_version, "PowerEnvelope", ENVELOPE, spec)


def deployment(service: Service) -> Raw:
    labels = {"app": object_name(service.name)}
    template = _template(service, {})
    template["metadata"]["labels"] = labels
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return _object("apps/v1", "Deployment", service.name, spec)


def job(spec: Job, clock: Clock) -> Raw:
    annotations = {TRUTH + "duration": clock.duration(spec.runtime_s)}
    if spec.due_s is not None:
        annotations[DECLARED + "due"] = micro_timestamp(clock.real(spec.due_s))
    if spec.estimate_s:
        annotations[DECLARED + "duration"] = clock.duration(spec.estimate_s)
    if spec.phases:
        annotations[TRUTH + "phases"] = _phases(spec, spec.runtime_s, clock)
    if spec.phases and spec.estimate_s:
        annotations[DECLARED + "phases"] = _phases(spec, spec.estimate_s, clock)
    if spec.interruptible:
        annotations[DECLARED + "interruptible"] = "true"
    if spec.gang:
        annotations[DECLARED + "gang"] = "true"
    template = _template(spec, annotations)
    template["spec"]["restartPolicy"] = "Never"
    job_spec = {"template": template, "podFailurePolicy": {"rules": [IGNORE_DISRUPTION]}}
    counts = {"completions": spec.completions, "parallelism": spec.parallelism}
    return _object("batch/v1", "Job", spec.name, job_spec | counts)


def unedited_job(spec: Job, clock: Clock) -> tuple[Raw, Raw]:
    """A WorkloadPolicy with its settings, and the Job as its owner would write it without them."""
    raw = job(spec, clock)
    template = raw["spec"]["template"]
    del template["spec"]["schedulerName"]
    annotations = template["metadata"]["annotations"]
    template["metadata"]["annotations"] = {
        key: text for key, text in annotations.items() if key.startswith(TRUTH)
    }
    defaults = {"duration": clock.duration(spec.estimate_s or spec.runtime_s)}
    if spec.due_s is not None:
        defaults["due"] = clock.duration(spec.due_s - spec.submit_s)
    selector = {"matchLabels": {"job-name": object_name(spec.name)}}
    policy = {"podSelector": selector, "defaults": defaults}
    return _object(ENVELOPES.api_version, "WorkloadPolicy", spec.name, policy), raw


def _node_power(rules: NodePower, clock: Clock) -> Raw:
    return {
        "minOn": rules.min_on,
        "spare": rules.spare,
        "idleAfter": clock.duration(rules.idle_after_seconds),
        "maxDrainingPercent": round(100 * rules.max_draining),
        "maxCyclesPerDay": int(min(rules.max_cycles_per_day, 1000)),
        "maxBooting": int(min(rules.max_booting, 1_000_000)),
    }


def _phases(spec: Job, whole_s: float, clock: Clock) -> str:
    phases = [
        {"duration": clock.duration(part * whole_s), "cpu": _cores(share * spec.cpu)}
        for part, share in spec.phases
    ]
    return orjson.dumps(phases).decode()


def _template(spec: Job | Service, annotations: dict[str, str]) -> Raw:
    """Burstable, as in the simulator: its CPU is limited and its memory is not."""
    if spec.min_cpu is not None and spec.min_cpu < spec.cpu:
        annotations = {**annotations, DECLARED + "min-cpu": _cores(spec.min_cpu)}
    requests = _resources(spec)
    limits = {name: amount for name, amount in requests.items() if name != "memory"}
    container = {
        "name": "main",
        "image": IMAGE,
        "resources": {"requests": requests, "limits": limits},
    }
    return {
        "metadata": {"annotations": annotations},
        "spec": {"schedulerName": "wattshed", "containers": [container]},
    }


def _resources(spec: Job | Service | NodeGroup) -> dict[str, str]:
    extended = {name: str(math.ceil(amount)) for name, amount in spec.extended.items()}
    return {"cpu": _cores(spec.cpu), "memory": f"{spec.memory_gib * 1024:.0f}Mi", **extended}


def _cores(amount: float) -> str:
    return f"{amount * 1000:.0f}m"


def _object(api_version: str, kind: str, name: str, spec: Raw) -> Raw:
    metadata = {"name": object_name(name)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
