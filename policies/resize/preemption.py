"""Under a grid limit, a job that can wait no longer takes power from jobs that can."""

from dataclasses import replace
from functools import cache, partial

from policies.estimate.slack import slack_seconds
from policies.framework.placing import bind
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn, Wait
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.model.workloads import units
from policies.policy import Policy
from policies.resize.capping import CapStep, lower_caps, steps_to_take
from policies.resize.costs import Cut, Harm, spare_cuts
from policies.resize.releases import Releases
from policies.resize.shedding import SHED_TO, shed
from policies.scheduling.scheduler import Placement, Scheduler, Unplaced

MOST_PER_CYCLE = 6
# A job gives way only if it has this many times the slack and this many seconds more, so that the
# two do not keep changing places.
CLEARLY_MORE, MORE_SECONDS = 1.5, 900.0
USUAL, LONG = 0.5, 0.9  # quantiles of run time
ROUNDING_WATTS = 1.0


def preemptors_of(policy: Policy, snapshot: Snapshot) -> list[tuple[Pod, float]]:
    """The jobs that may take power from others, each with its slack, the most pressing first."""
    preemptors = [
        (pod, _slack(pod, snapshot, LONG))
        for pod, *_ in units(snapshot.waiting())
        if pod.hold is not None and pod.hold.cause is Wait.ENVELOPE and pod.due_at is not None
        if policy.preempts and policy.preempts(pod, snapshot)
        if _slack(pod, snapshot, USUAL) >= 0  # no other job is put at risk for a lost one
    ]
    return sorted(preemptors, key=lambda each: (-each[0].priority, each[1]))


def preempt(
    transaction: Transaction,
    policy: Policy,
    preemptors: list[tuple[Pod, float]],
    releases: Releases,
) -> bool:
    """Returns whether power is being kept for a job, so that no throttle may be lifted with it."""
    snapshot = transaction.snapshot
    scheduler = Scheduler(replace(policy, keeps_envelope=False), snapshot)
    donors, keeping = cache(partial(_donors, snapshot)), False
    cappable = cache(partial(_cappable, snapshot))
    for pod, slack in preemptors[:MOST_PER_CYCLE]:
        placements = scheduler.schedule_unit(pod)
        if isinstance(placements, Unplaced):
            continue
        if not _is_worth_power(placements, snapshot):
            keeping |= any(each.node.state is NodeState.BOOTING for each in placements)
            continue
        least = CLEARLY_MORE * max(slack, 0.0) + MORE_SECONDS
        cuts = [cut for cut in donors() if -cut.loss > least and cut.pod.priority <= pod.priority]
        steps = [
            each for each, spare in cappable() if spare > least and each.priority <= pod.priority
        ]
        with transaction.atomic() as keep:
            if _make_way(transaction, scheduler, placements, cuts, steps, releases):
                keep()
                keeping = True
    return keeping


def _is_worth_power(placements: list[Placement], snapshot: Snapshot) -> bool:
    """Nodes are woken for one job at a time, since those that are booting may do for this too."""
    states = {placement.node.state for placement in placements}
    if states == {NodeState.ON}:
        return True
    return NodeState.OFF in states and not snapshot.usable(NodeState.BOOTING).any()


def _make_way(
    transaction: Transaction,
    scheduler: Scheduler,
    placements: list[Placement],
    cuts: list[Cut],
    steps: list[CapStep],
    releases: Releases,
) -> bool:
    """Shed enough for the job, and start it unless pods have yet to stop. False: it cannot be."""
    ledger, cluster, key = transaction.ledger, transaction.snapshot.cluster, placements[0].pod.key
    needed = 0.0
    with cluster.what_if():
        for each in placements:
            needed += float(ledger.starting_watts(each.pod)[cluster.rows[each.node.name]])
            scheduler.assume_awake(each)
    target = ledger.allowed_watts * SHED_TO - needed
    current = [replace(cut, pod=cluster.pods[cut.pod.key]) for cut in cuts]
    tally = releases.expected(ledger, patient=True)
    able = [cut for cut in current if cut.pod.key not in cluster.releasing]
    groups = len(transaction.groups)
    shed(transaction, tally, able, target, Why.PREEMPTING())
    if tally.count_caps().watts > target + ROUNDING_WATTS:
        lower = [
            step
            for step in steps
            if (cap := cluster.node(step.node).cap) and step.watts < cap.expected_watts
        ]
        lower_caps(transaction, tally, lower, target, Why.PREEMPTING())
    if tally.watts > target + ROUNDING_WATTS:
        return False
    # A binding waits for the cuts of its group to be confirmed. A boot would not.
    asleep = [each.node.name for each in placements if each.node.state is NodeState.OFF]
    if (asleep and len(transaction.groups) > groups) or needed > ledger.headroom_watts:
        return True
    if asleep:
        reason = Why.POD_IS_URGENT(pod=key)
        return sum(transaction.propose(PowerOn(name, reason, key)) for name in asleep) > 0
    return bind(transaction, placements, Why.PREEMPTED())


def _slack(pod: Pod, snapshot: Snapshot, quantile: float) -> float:
    slack = slack_seconds(pod, snapshot, quantile)
    return (pod.due_at or snapshot.now) - snapshot.now if slack is None else slack


def _donors(snapshot: Snapshot) -> list[Cut]:
    """The cuts that leave a job on time if power returns, the job with the most slack first."""
    jobs = [pod for pod in snapshot.running() if pod.is_batch and not pod.terminating]
    return [
        replace(cut, loss=-_slack(pod, snapshot, LONG))
        for pod in jobs
        for cut in spare_cuts(pod, snapshot)
    ]


def _cappable(snapshot: Snapshot) -> list[tuple[CapStep, float]]:
    """The steps of nodes with only such jobs, each with the least slack among them."""

    @cache
    def slack(node: str) -> float:
        jobs = [pod for pod in snapshot.cluster.pods_on(node) if pod.is_batch]
        return min((_slack(pod, snapshot, LONG) for pod in jobs), default=0.0)

    return [(step, slack(step.node)) for step in steps_to_take(snapshot, Harm.SLACK)]
