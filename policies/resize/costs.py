"""What taking CPU from a running pod costs, so that the cheapest is taken first."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

from policies.estimate.slack import SAFE_QUANTILE, boot_seconds, settled, work_left
from policies.framework.disruption import why_protected
from policies.framework.guard import overrides_limit
from policies.model.envelope import Curtailment, Precedence
from policies.model.pod import LEAST_CPU, Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.value import HOUR_SECONDS, claimed_value, job_credit, price
from policies.power.curtailing import forces_out, in_force

# Slack is not spent below this share of the work left, since estimates err.
KEPT_SLACK, LEAST_STEPS = 0.1, 3


class Harm(IntEnum):
    """What a cut does, least first."""

    NONE = 0  # the job is on time even if the cut is never lifted
    SLACK = 1  # the job is on time if power returns
    PAUSE = 2  # the same, but it also loses the work since its checkpoint
    LATE = 3
    LATE_PAUSE = 4
    QOS = 5
    EVICTION = 6  # without consent: the job starts again from its beginning


@dataclass(frozen=True, slots=True)
class Cut:
    """Lowering a pod to `floor` cores, or pausing it. Cuts are made in the order of `rank`."""

    pod: Pod
    floor: float
    harm: Harm
    loss: float  # of value for each core; among harmless cuts, whatever orders them

    @property
    def pauses(self) -> bool:
        return self.harm in (Harm.PAUSE, Harm.LATE_PAUSE, Harm.EVICTION)

    @property
    def rank(self) -> tuple[int, int, float, str]:
        return (self.harm, self.pod.priority, self.loss, self.pod.key)


def cuts_of(pod: Pod, snapshot: Snapshot) -> list[Cut]:
    """Every cut that a pod allows, whether or not it has been made."""
    floor = pod.least_cpu
    if not pod.is_batch:
        if floor is None:
            return []
        # A core costs the most QoS where few are in use.
        hourly = price(pod, HOUR_SECONDS, snapshot.envelope.prices)
        return [Cut(pod, floor, Harm.QOS, hourly / max(snapshot.cluster.use(pod), floor))]
    pausable = pod.interruptible and _may_leave(pod, snapshot)
    if floor is None and not pausable:
        return []
    cuts = _job_cuts(pod, snapshot, floor or 0.0)
    if snapshot.envelope.precedence is Precedence.DUE_DATE:
        cuts = [cut for cut in cuts if cut.harm < Harm.LATE]
    return [cut for cut in cuts if (pausable if cut.pauses else floor is not None)]


def harmless_speed(pod: Pod, snapshot: Snapshot) -> float:
    """The least speed of its node at which a job is on time; infinite if it is out of slack."""
    mildest = _job_cuts(pod, snapshot, 0.0)[0]
    if mildest.harm >= Harm.LATE:
        return math.inf
    return min(mildest.floor / max(min(pod.peak_cpu, pod.cpu_limit), LEAST_CPU), 1.0)


def spare_cuts(pod: Pod, snapshot: Snapshot) -> list[Cut]:
    """What a job can give to another. One that has just started is not paused for that, or the two
    would keep changing places and lose progress each time."""
    worst = Harm.PAUSE if settled(pod, snapshot) else Harm.SLACK
    return [cut for cut in cuts_of(pod, snapshot) if cut.harm <= worst]


def forced_cuts(window: Curtailment, pod: Pod, snapshot: Snapshot) -> list[Cut]:
    """The eviction that a curtailment allows. The job that has done the least work goes first."""
    if pod.interruptible or not forces_out(window, pod) or overrides_limit(pod, snapshot):
        return []
    leaves = _may_leave(replace(pod, interruptible=True), snapshot)
    return [Cut(pod, 0.0, Harm.EVICTION, pod.work_done(snapshot.now))] if leaves else []


def _may_leave(pod: Pod, snapshot: Snapshot) -> bool:
    """Evicting a job frees power only if its replacement can be held."""
    if pod.control is Control.NONE or snapshot.stale or (pod.run_now and not in_force(snapshot)):
        return False
    return why_protected([pod], snapshot.cluster) is None


def _job_cuts(pod: Pod, snapshot: Snapshot, floor: float) -> list[Cut]:
    # Those that are nearly alone on their node are paused first, so that it can go off.
    company = float(snapshot.cluster.workloads[snapshot.cluster.rows[pod.node or ""]])
    if pod.due_at is None:
        return [Cut(pod, floor, Harm.NONE, -pod.peak_cpu), Cut(pod, 0.0, Harm.PAUSE, company)]
    left = work_left(pod, snapshot, SAFE_QUANTILE)
    time_left = pod.due_at - snapshot.now - 2 * snapshot.step_seconds
    needs = math.inf if left is None else left * (1 + KEPT_SLACK)
    # A throttle that must be lifted for a due date, power or not, is not made for a moment's gain.
    brief = (1 + KEPT_SLACK) * needs + LEAST_STEPS * snapshot.step_seconds >= time_left
    if needs >= time_left or (brief and overrides_limit(pod, snapshot) and not pod.throttled):
        loss = _lateness_loss(pod, snapshot, left, floor)
        return [Cut(pod, floor, Harm.LATE, loss), Cut(pod, 0.0, Harm.LATE_PAUSE, loss)]
    slack = time_left - needs
    steady = max(pod.peak_cpu * needs / time_left, floor)
    # The widest cut comes first, as it saves the most for one resize.
    cuts = [Cut(pod, steady, Harm.NONE, steady - pod.peak_cpu), Cut(pod, floor, Harm.SLACK, -slack)]
    if slack > 2 * boot_seconds(snapshot):
        return [*cuts, Cut(pod, 0.0, Harm.PAUSE, company)]
    return [*cuts, Cut(pod, 0.0, Harm.LATE_PAUSE, _lateness_loss(pod, snapshot, left, floor))]


def _lateness_loss(pod: Pod, snapshot: Snapshot, left: float | None, floor: float) -> float:
    """The further credit owed if the job ran at its floor to the end, for each core freed."""
    now = snapshot.now
    left = HOUR_SECONDS if left is None else left
    whole = pod.work_done(now) + left
    slowed = left * max(pod.peak_cpu / max(floor, LEAST_CPU), 1.0)
    credit = job_credit(pod, whole, now + slowed) - job_credit(pod, whole, now + left)
    worth = claimed_value(pod, whole, snapshot.envelope.prices)
    return worth * credit / max(pod.peak_cpu - floor, LEAST_CPU)
