"""When a job starts, and whether power will last for it."""

import heapq
import math
from dataclasses import replace

import numpy as np

from policies.adaptive.packing import Packer, Packing
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import CapacityPlan, JobPlan, Prices
from policies.adaptive.work import last_moment, least_cores
from policies.estimate.slack import boot_seconds
from policies.framework.guard import ROUNDING_WATTS
from policies.model.actions import Wait
from policies.model.arrays import Floats, Mask
from policies.model.plan import Start
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger
from policies.scheduling.admission import is_due_first, is_exempt
from policies.scheduling.queue import as_planned

# A slot in which a job is less likely than this to be running does not count.
LIKELY = 0.25
MOST_STARVING = 10


def queue_order(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Services from the largest, which packs them best; then jobs, the least slack first.

    A job's place does not change as it waits, so none is passed over for ever.
    """
    if not pod.is_batch:
        return (0, -pod.cpu_request, -pod.memory_bytes)
    return (1, _place(pod), pod.created_at)


def start_of(job: JobPlan, prices: Prices, snapshot: Snapshot) -> Start:
    at, why = job.turn, prices.why
    if job.patient and job.turn <= snapshot.now:
        at, why = job.latest, Why.ROOM_ON_RUNNING_NODE()
    elif job.patient:  # so that no node is woken for it before the plan of that time is made
        at += 2 * boot_seconds(snapshot)
    at = min(at, job.latest)
    return Start(at, why, at + job.seconds)


class JobQueue:
    def __init__(self, packer: Packer) -> None:
        self.packer = packer
        self._starving: tuple[float | None, list[Pod]] = None, []  # found once in each cycle

    def start(self, pod: Pod, snapshot: Snapshot) -> Start | None:
        planned = as_planned(pod, snapshot) if pod.may_wait else None
        if planned or not pod.may_wait or (packing := self.packer.of_plan(snapshot)) is None:
            return planned
        return start_of(packing.job(pod, snapshot), packing.plan.prices, snapshot)

    def out_of_slack(self, pod: Pod, snapshot: Snapshot) -> bool:
        packing = self.packer.of_plan(snapshot)
        return packing is not None and packing.job(pod, snapshot).latest <= snapshot.now

    def outdated(self, snapshot: Snapshot) -> bool:
        """Whether enough work has come since the plan to change its prices, or lies beyond them."""
        plan, new = snapshot.plan, [pod for pod in snapshot.unplanned() if pod.is_batch]
        if not new or not isinstance(plan, CapacityPlan):
            return bool(new)
        new = [pod for pod in new if pod.key not in plan.jobs]
        end = min(plan.made_at + PARAMETERS.horizon_seconds, max(map(_place, new), default=0.0))
        work = sum(map(_declared_work, new))
        return work > PARAMETERS.news * plan.core_seconds or end > plan.prices.slots.edges[-2]

    def power_lasts(self, pod: Pod, snapshot: Snapshot) -> Mask | None:
        """The nodes on which power will last for a job that cannot be paused.

        A job started in the afternoon sun may run into the night. With too many such jobs, their
        nodes' idle draw leaves no power for work, and in the end services are throttled.
        """
        planned = self.packer.of_plan(snapshot)
        if snapshot.planning and pod.is_batch and _lacks_a_curtailment(planned, snapshot):
            return np.zeros(len(snapshot.members), dtype=bool)  # for the seconds until it is known
        if planned is None or not (slots := planned.plan.prices.slots).limited:
            return None
        curtailed = slots.limit_watts < snapshot.envelope.grid_limit_watts
        exempt = is_exempt(pod, snapshot)
        if exempt and not (pod.is_batch and curtailed.any() and not is_due_first(pod, snapshot)):
            return None
        job = planned.job(pod, snapshot).begun(snapshot.now, slots)
        limited = np.isfinite(slots.limit_watts)
        if not (limited[0] or (not pod.interruptible and job.at_worst @ limited)):
            return None  # it takes no power that is limited, so it keeps none from another job
        packing, (at, starving) = self.packer.current(snapshot) or planned, self._starving
        if at != snapshot.now:
            _, starving = self._starving = snapshot.now, _starving(snapshot, packing)
        waiting = (each for each in starving if each.key in snapshot.cluster.pending)
        if not exempt and any(_must_yield(pod, each, snapshot.now) for each in waiting):
            return np.zeros(len(snapshot.members), dtype=bool)
        if pod.interruptible:
            return None
        # A curtailment binds from its first second, so there a job counts in full if at all.
        job = replace(job, at_worst=np.where(curtailed, job.at_worst > 0, job.at_worst))
        short = _least_watts(pod, job, snapshot, packing) > packing.plan.most_watts
        short &= (job.at_worst > LIKELY) & (curtailed | (not exempt))
        _, taken = _placed_before(pod, snapshot)
        others = packing.committed.least_cores[snapshot.members & ~taken].any(axis=0) | curtailed
        if (short & ~others).any() and not _is_ever_carried(pod, job, snapshot, packing):
            short &= others  # it goes when it has the site to itself, or it would never start
        lasts: Mask = np.logical_not(short.any(axis=1))
        return lasts

    def keeps_peak(self, pod: Pod, snapshot: Snapshot) -> Mask | None:
        """The nodes on which a job that could still wait stays under the peak that is planned."""
        packing = self.packer.of_plan(snapshot)
        if packing is None or packing.plan.peak_watts == math.inf or not pod.may_wait:
            return None
        if max(packing.job(pod, snapshot).latest, last_moment(pod, snapshot)) <= snapshot.now:
            return None
        ledger = Ledger(snapshot)
        spare = packing.plan.peak_watts + ledger.own_watts - ledger.committed_watts
        return ledger.starting_watts(pod) <= spare


def _lacks_a_curtailment(planned: Packing | None, snapshot: Snapshot) -> bool:
    new = set(snapshot.envelope.curtailments) - (planned.plan.curtailments if planned else set())
    return any(snapshot.now < each.end for each in new)


def _place(pod: Pod) -> float:
    """A job with no due date is due to start at once."""
    if pod.due_at is None or not pod.may_wait:
        return pod.created_at
    return pod.due_at - (pod.estimate_seconds or 0.0)


def _claim(pod: Pod) -> tuple[int, float]:
    return -pod.priority, _place(pod)


def _declared_work(pod: Pod) -> float:
    return pod.cpu * (pod.estimate_seconds or PARAMETERS.unknown_job_seconds)


def _least_watts(pod: Pod, job: JobPlan, snapshot: Snapshot, packing: Packing) -> Floats:
    """By node and slot: the site's draw with the job on that node, with every job slowed or paused
    as far as it allows. Jobs that come together overrun together, so each takes its longest."""
    curves, committed, members = packing.curves, packing.committed, snapshot.members
    kept = np.maximum(1 - committed.emptied, committed.least_cores > 0) * members[:, None]
    idle = curves.idle_watts @ kept + job.at_worst * (1 - kept) * curves.idle_watts[:, None]
    cores = committed.least_cores[members].sum(axis=0) + least_cores(pod) * job.at_worst
    cores = cores + packing.plan.service_cores
    best = curves.best_cores @ kept + job.pinning * (1 - kept) * curves.best_cores[:, None]
    cores = _with_useful_load(cores, best, packing)
    watts: Floats = idle + cores * curves.watts_per_core_below[:, None]
    return watts


def _with_useful_load(cores: Floats, best_cores: Floats, packing: Packing) -> Floats:
    """By node and slot. Under strain slowed jobs must catch up, so nodes are kept on only with the
    power to use them. The services' nodes are on in any case, and ask for no more than there is."""
    curves, plan, services = packing.curves, packing.plan, packing.for_services
    share = plan.prices.strain * PARAMETERS.useful_load
    spare_watts = plan.most_watts - curves.idle_watts[services].sum() - ROUNDING_WATTS
    powered = spare_watts / np.maximum(curves.watts_per_core_below[:, None], 1e-9)
    lacking = np.maximum(share * curves.best_cores[services].sum() - powered, 0.0)
    useful: Floats = np.maximum(cores, share * best_cores - lacking)
    return useful


def _alone_watts(pod: Pod, cores: float, snapshot: Snapshot, packing: Packing) -> Floats:
    """By slot: the site's draw with only its services and this job, on the most efficient node."""
    curves, on = packing.curves, packing.for_services.copy()
    beside_services = (packing.committed.room[on] >= (pod.least_cpu or pod.cpu_request)).any()
    own_node = not beside_services and (snapshot.members & ~on).any()
    among = snapshot.members & ~on if own_node else snapshot.members
    row = int(np.where(among, curves.best_watts_per_core, np.inf).argmin())
    on[row] |= own_node
    load = packing.plan.service_cores + cores
    if not pod.interruptible:
        load = _with_useful_load(load, curves.best_cores[on].sum(), packing)[row]
    watts: Floats = curves.idle_watts[on].sum() + curves.watts_per_core_below[row] * load
    return watts


def _placed_before(pod: Pod, snapshot: Snapshot) -> tuple[list[Pod], Mask]:
    """The members of its gang that have a node already, and those nodes."""
    mates = snapshot.cluster.gangs.running(pod) if pod.gang else []
    return mates, snapshot.cluster.by_row({mate.node or "": 1 for mate in mates}) > 0


def _is_ever_carried(pod: Pod, job: JobPlan, snapshot: Snapshot, packing: Packing) -> bool:
    """Whether any start within the horizon has power for the job alone, to its end.

    A gang's members are placed one by one, so those before this one count as part of it.
    """
    slots = packing.plan.prices.slots
    mates, taken = _placed_before(pod, snapshot)
    watts = _alone_watts(pod, sum(map(least_cores, [pod, *mates])), snapshot, packing)
    watts += packing.curves.idle_watts[taken & ~packing.for_services].sum()
    short = watts > packing.plan.most_watts
    short[-1] = True
    longest = np.full(len(slots), job.at_worst @ slots.seconds)
    runs = slots.covered(longest, slots.elapsed[:-1]) > LIKELY
    return bool((~(runs & short).any(axis=1) & runs.any(axis=1)).any())


def _starving(snapshot: Snapshot, packing: Packing) -> list[Pod]:
    """The first jobs that have long been held for power, though each alone would fit."""
    since = snapshot.now - PARAMETERS.starved_seconds
    held = [pod for pod in snapshot.waiting() if pod.hold and pod.hold.cause is Wait.ENVELOPE]
    overdue = [pod for pod in held if pod.is_batch and _place(pod) < since]

    def fits(pod: Pod) -> bool:
        within = _alone_watts(pod, pod.peak_cpu, snapshot, packing) <= packing.plan.most_watts
        return bool(within[packing.job(pod, snapshot).at_worst > 0].all())

    return list(filter(fits, heapq.nsmallest(MOST_STARVING, overdue, key=_claim)))


def _must_yield(pod: Pod, starving: Pod, now: float) -> bool:
    """Smaller jobs would otherwise take each watt as it comes free."""
    larger = max(_declared_work(starving) / max(_declared_work(pod), 1e-9), 1.0)
    grace = min(PARAMETERS.starved_seconds * larger, PARAMETERS.horizon_seconds)
    return _claim(starving) < _claim(pod) and now > _place(starving) + grace
