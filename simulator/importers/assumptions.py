"""What a trace does not record, and the part of it to take."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from controller.errors import UserError
from policies.model.node import DevicePower, PowerProfile
from simulator.scenario.limits import MAX_HOURS, MAX_NODES
from simulator.scenario.model import Job, NodeGroup, Service

GPU = "nvidia.com/gpu"
GPU_WATTS = 300.0  # where the model is not known
GPU_IDLE_SHARE = 0.15
HISTORY_SECONDS = 14 * 86_400.0
OUTSIDE = "outside the chosen time"
EXAMPLE_WATTS = "The nodes' watts and boot times are examples: put in your own."
EXAMPLE_NODES = "The nodes are examples, enough for this work: put in your own, with their watts."


@dataclass(frozen=True)
class Window:
    """The stretch to replay. Up to two weeks before it are kept as history to learn from."""

    skip_s: float = 0.0  # from the trace's start
    span_s: float | None = None  # None: the rest, up to the longest scenario

    def __post_init__(self) -> None:
        if self.span_s is not None and not 0 < self.span_s <= MAX_HOURS * 3600:
            raise UserError(f"--span must be above 0 and at most {MAX_HOURS // 24} days")

    @property
    def end_s(self) -> float:
        return self.span_s or MAX_HOURS * 3600.0

    def hours(self, needed_s: float) -> float:
        if self.span_s:
            return self.span_s / 3600
        return min(max(math.ceil(needed_s / 3600), 1), MAX_HOURS)

    def takes(self, submit_s: float, runtime_s: float, skipped: Counter[str]) -> bool:
        """Whether a job belongs in the scenario, with `submit_s` counted from its start."""
        if not -HISTORY_SECONDS <= submit_s < self.end_s:
            skipped[OUTSIDE] += 1
        elif submit_s < 0 < submit_s + runtime_s:
            skipped["still running at the start"] += 1
        else:
            return True
        return False


@dataclass(frozen=True)
class Consent:
    """What the owners would agree to, applied to every pod that has not said otherwise."""

    slack_s: float | None = None  # a job is due this long after it could have ended
    min_cpu_share: float | None = None
    interruptible: bool = False

    def job(self, job: Job) -> Job:
        due_s = job.due_s
        if due_s is None and self.slack_s is not None:
            due_s = job.submit_s + max(job.estimate_s or 0.0, job.runtime_s) + self.slack_s
        interruptible = job.interruptible or self.interruptible
        return replace(job, due_s=due_s, min_cpu=self._floor(job), interruptible=interruptible)

    def service(self, service: Service) -> Service:
        return replace(service, min_cpu=self._floor(service))

    def _floor(self, pod: Job | Service) -> float | None:
        if pod.min_cpu is None and self.min_cpu_share is not None:
            return pod.cpu * self.min_cpu_share
        return pod.min_cpu


def consent_notes(jobs: tuple[Job, ...], services: tuple[Service, ...]) -> list[str]:
    notes = []
    if jobs and all(job.due_s is None for job in jobs):
        notes.append("No job has a due date, so none will wait for green power; see --slack.")
    pods: list[Job | Service] = [*jobs, *services]
    if pods and all(pod.min_cpu is None for pod in pods):
        notes.append("No pod consents to resizing; see --min-cpu-share.")
    return notes


def hours_for(jobs: tuple[Job, ...], window: Window) -> float:
    """Long enough for the last job to end and to fall due."""
    ends = (max(job.submit_s + job.runtime_s, job.due_s or 0.0) for job in jobs)
    return window.hours(max(ends, default=0.0) + 120)


def example_profile(cpu: float, gpu_watts: float = 0.0) -> PowerProfile:
    """Round figures for a two-socket server of this size."""
    devices = (DevicePower(GPU, round(gpu_watts * GPU_IDLE_SHARE), gpu_watts),) if gpu_watts else ()
    idle, full = round(50 + 1.5 * cpu), round(80 + 7.5 * cpu)
    middle = round(idle + 0.45 * (full - idle))
    return PowerProfile((idle, middle, full), 8, 180, middle, 20, idle, devices)


def example_nodes(
    cores: float, memory_gib: float, pods: list[Job | Service], gpus: float = 0.0
) -> tuple[NodeGroup, ...]:
    """Nodes that hold these totals, and the largest pod."""
    cpu = max([32, *(math.ceil(pod.cpu) for pod in pods)])
    memory = max([256, *(math.ceil(pod.memory_gib) for pod in pods)])
    number = min(max(math.ceil(cores / cpu), math.ceil(memory_gib / memory), 1), MAX_NODES)
    plain = NodeGroup("node", number, cpu, memory, example_profile(cpu))
    if not (widest := max((pod.extended.get(GPU, 0) for pod in pods), default=0)):
        return (plain,)
    each = max(widest, math.ceil(gpus / number), 4)
    with_gpus = math.ceil(gpus / each)
    profile = example_profile(cpu, GPU_WATTS)
    accelerated = NodeGroup("gpu", with_gpus, cpu, memory, profile, {GPU: each})
    return replace(plain, count=number - with_gpus), accelerated
