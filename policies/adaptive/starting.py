"""When `adaptive` lets a job start, and when it plans again."""

import math

from policies.adaptive.plan import CapacityPlan
from policies.adaptive.work import kept_when_short
from policies.estimate.slack import latest_start
from policies.model.plan import UNDECIDED, Start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.queue import as_planned

# On a crowded cluster, new jobs gather for this many steps and are then planned together.
GATHERING_STEPS = 20
# A job waits for that only if it keeps this share of its slack.
KEPT_GATHERING = 0.5


def pressing_first(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Services from the largest, which packs them best; then jobs by due date, overdue last."""
    if pod.is_batch:
        lost = pod.may_wait and (pod.due_at or math.inf) < snapshot.now
        return (1, lost, pod.may_wait, pod.due_at or math.inf, pod.created_at)
    return (0, -pod.cpu_request, -pod.memory_bytes)


def start(pod: Pod, snapshot: Snapshot) -> Start | None:
    planned = as_planned(pod, snapshot)
    if planned is not None or not pod.may_wait:
        return planned
    gathering, plan = GATHERING_STEPS * snapshot.step_seconds, snapshot.plan
    if not (isinstance(plan, CapacityPlan) and _gathering(snapshot, gathering)):
        return None
    kept = max(kept_when_short(pod), KEPT_GATHERING) if plan.short_of_power else KEPT_GATHERING
    spendable = (1 - kept) * (latest_start(pod, snapshot) - snapshot.now)
    return UNDECIDED if spendable > gathering else None


def outdated(snapshot: Snapshot) -> bool:
    plan = snapshot.plan
    if plan is None or _gathering(snapshot, (GATHERING_STEPS - 2) * snapshot.step_seconds):
        return plan is None
    return any(pod.may_wait and pod.key not in plan.starts for pod in snapshot.waiting())


def _gathering(snapshot: Snapshot, seconds: float) -> bool:
    plan = snapshot.plan
    return isinstance(plan, CapacityPlan) and plan.crowded and snapshot.now < plan.made_at + seconds
