"""What a pod asks for, and what its imaginary program really does."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import yaml
from kubernetes.utils import parse_quantity

from controller.api.base import parse_duration
from controller.cache.pod.annotations import read_annotations
from controller.kube.resources import Raw

# Read by simulated kubelets alone: duration, cpu, phases, exit-code and stop-after.
TRUTH = "simulation.wattshed.dev/"
DECLARED = "wattshed.dev/"
DAY_SECONDS = 86400.0
ROUNDING_SECONDS = 1e-4

Amounts = Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Workload:
    seconds: float  # at full speed; infinite for a service
    phases: tuple[tuple[float, float], ...]  # seconds, and the cores it wants meanwhile
    exit_code: int = 0
    stop_seconds: float = 0.0  # how long it takes to exit when asked
    checkpoints: bool = False

    def phase_at(self, position: float) -> tuple[float, float]:
        """The seconds left of the phase at `position`, and its cores. Phases repeat."""
        position %= sum(seconds for seconds, _ in self.phases)
        for seconds, cores in self.phases:
            if position < seconds - ROUNDING_SECONDS:
                return seconds - position, cores
            position -= seconds
        return self.phases[0]


def read_workload(pod: Raw) -> Workload:
    """A pod whose annotations cannot be read runs for ever on what it requests."""
    steady = ((math.inf, requests(pod["spec"]).get("cpu", 0.0)),)
    try:
        return _annotated_workload(pod, steady)
    except (ValueError, LookupError, TypeError, yaml.YAMLError):
        return Workload(math.inf, steady)


def _annotated_workload(pod: Raw, steady: tuple[tuple[float, float], ...]) -> Workload:
    annotations = pod["metadata"].get("annotations", {})
    if TRUTH + "phases" in annotations:
        listed = yaml.safe_load(annotations[TRUTH + "phases"] or "[]")
        phases = [(parse_duration(each["duration"]), quantity(each["cpu"])) for each in listed]
    else:  # whatever a user wrote
        ours = {key: text for key, text in annotations.items() if key.startswith(DECLARED)}
        phases = [(each.seconds, each.cpu) for each in read_annotations(ours).phases]
    phase_seconds = sum(seconds for seconds, _ in phases)
    duration = annotations.get(TRUTH + "duration", annotations.get(DECLARED + "duration"))
    seconds = parse_duration(duration) if duration else phase_seconds or math.inf
    if pod["spec"]["restartPolicy"] == "Always":
        seconds = math.inf
    elif phase_seconds and seconds:  # a job's phases stretch to its true run time
        phases = [(length * seconds / phase_seconds, cores) for length, cores in phases]
    if TRUTH + "cpu" in annotations:
        phases = [(math.inf, quantity(annotations[TRUTH + "cpu"]))]
    return Workload(
        seconds=seconds,
        phases=tuple(phase for phase in phases if phase[0] > ROUNDING_SECONDS) or steady,
        exit_code=int(annotations.get(TRUTH + "exit-code", 0)),
        stop_seconds=parse_duration(annotations.get(TRUTH + "stop-after", "0")),
        checkpoints=annotations.get(DECLARED + "interruptible") == "true",
    )


@cache
def quantity(text: str | float) -> float:
    return float(parse_quantity(text))  # type: ignore[no-untyped-call]


def amounts(resources: Mapping[str, str] | None) -> dict[str, float]:
    return {name: quantity(text) for name, text in (resources or {}).items()}


def total(parts: Iterable[Amounts]) -> Amounts:
    summed: Counter[str] = Counter()
    for part in parts:
        summed.update(part)
    return summed


def requests(spec: Raw) -> Amounts:
    """The sum by which a kubelet admits a pod."""
    sidecars: Amounts = {}
    stages = []
    for container in spec.get("initContainers", ()):
        stages.append(total([sidecars, _part(container, "requests")]))
        if container.get("restartPolicy") == "Always":
            sidecars = stages[-1]
    stages.append(total([sidecars, *(_part(each, "requests") for each in spec["containers"])]))
    peak = {name: max(each.get(name, 0.0) for each in stages) for name in total(stages)}
    return total([peak | _part(spec, "requests"), amounts(spec.get("overhead")), {"pods": 1.0}])


def cpu_limit(spec: Raw) -> float:
    containers = sum(_part(each, "limits").get("cpu", math.inf) for each in spec["containers"])
    return min(containers, _part(spec, "limits").get("cpu", math.inf))


def _part(holder: Raw, part: str) -> dict[str, float]:
    return amounts(holder.get("resources", {}).get(part))
