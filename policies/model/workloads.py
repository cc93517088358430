"""Pods as parts of something larger: the waves of a Job, and the members of a gang."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from policies.model.pod import Pod

# A later wave is allowed this much more than its declared time, as overruns add up.
WAVE_ALLOWANCE = 1.1
# Work to come is counted in this many parts of a wave, so that a Job's pods change only so often.
WAVE_PARTS = 16
# A Job may ask for two billion completions, and its end must still be a date.
MAX_LATER_SECONDS = 10 * 366 * 86_400.0
# A gang of no declared size is complete once no member has joined for this long.
GATHER_SECONDS = 5.0
# A gang that has run in part for this long is not merely waiting for a pod to be replaced.
STALL_SECONDS = 120.0
# Each attempt to place a gang schedules every member, on the event loop.
MAX_GANG_PODS = 1024


def runs_after(unfinished: int, parallelism: int) -> float:
    """How many further runs follow each of a Job's present pods, on average."""
    if unfinished <= parallelism or parallelism <= 0:
        return 0.0
    return math.ceil(WAVE_PARTS * (unfinished - parallelism) / parallelism) / WAVE_PARTS


def due_for_its_wave(pod: Pod, job_end: float, handover_seconds: float) -> Pod:
    """Bring a pod's due date forward, so that its Job's later waves are over by `job_end` too.

    This is how waves reach every policy. `handover_seconds` pass between one pod's end and the
    next one's start. Without a declared duration, each wave gets an equal share of the time left.
    """
    waves, due_at = math.ceil(pod.runs_after), job_end
    if pod.estimate_seconds is not None:
        due_at -= waves * (WAVE_ALLOWANCE * pod.estimate_seconds + handover_seconds)
    elif waves:
        released = min(max(pod.created_at, pod.not_before), job_end)
        due_at = released + (job_end - released) / (waves + 1)
    due_at = max(due_at, min(pod.created_at, pod.due_at or math.inf))  # out of time is enough
    return pod if due_at == pod.due_at else replace(pod, due_at=due_at, job_due_at=pod.due_at)


def later_seconds(pod: Pod) -> float:
    """How long the waves after a pod's own take, going by the declared duration."""
    return min(math.ceil(pod.runs_after) * (pod.estimate_seconds or 0.0), MAX_LATER_SECONDS)


def units(pods: Iterable[Pod]) -> list[list[Pod]]:
    """What starts at one moment: each gang's members together, and every other pod alone."""
    found: dict[tuple[bool, str], list[Pod]] = {}
    for pod in pods:
        found.setdefault((True, pod.gang.name) if pod.gang else (False, pod.key), []).append(pod)
    return list(found.values())


@dataclass(frozen=True, slots=True)
class GangState:
    """One gang at one moment."""

    waiting: list[Pod]
    running: list[Pod]
    leaving: list[Pod]
    size: int
    counted: bool
    elastic: bool

    @property
    def needed(self) -> int:
        """How many of the waiting members must start together."""
        if self.counted:
            return min(max(self.size - len(self.running), 0), len(self.waiting))
        return 0 if self.elastic and self.running else len(self.waiting)

    @property
    def complete_at(self) -> float:
        """From when all of its members are there. Infinite while some are known to be missing."""
        short = len(self.waiting) < self.size or (self.leaving and not self.counted)
        if self.running or (self.counted and not short):
            return -math.inf
        if short and not any(pod.run_now for pod in self.waiting):
            return math.inf
        return max(pod.created_at for pod in self.waiting) + GATHER_SECONDS

    def stalled(self, now: float) -> bool:
        """Whether it has long held nodes without the members that it needs to get anywhere."""
        if not (self.running and self.needed):
            return False
        last_start = max(pod.started_at or 0.0 for pod in self.running)
        since = max(last_start, min(pod.created_at for pod in self.waiting))
        return now - since >= STALL_SECONDS

    def while_stalled(self, member: Pod) -> Pod:
        """A member as it counts for eviction: below its declared size a gang has nothing to lose.

        One whose size is only inferred, such as a JobSet of independent Jobs, may be hard at work.
        """
        return replace(member, interruptible=True) if self.counted else member
