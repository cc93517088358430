"""Under a grid limit, a job that can wait no longer takes power from jobs that can."""

from dataclasses import replace

from policies.estimate.slack import slack_seconds
from policies.framework.placing import bind
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn, Wait
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.resize.costs import Cut, spare_cuts
from policies.resize.releases import Releases
from policies.resize.shedding import SHED_TO, shed
from policies.scheduling.scheduler import Placement, Scheduler

MOST_PER_CYCLE = 6
# A job gives way only if it has this many times the slack and this many seconds more, so that the
# two do not keep changing places.
CLEARLY_MORE, MORE_SECONDS = 1.5, 900.0
USUAL, LONG = 0.5, 0.9  # quantiles of run time
ROUNDING_WATTS = 1.0


def preempt(transaction: Transaction, policy: Policy, releases: Releases) -> None:
    snapshot = transaction.snapshot
    preemptors = [
        (pod, _slack(pod, snapshot, LONG))
        for pod in snapshot.waiting()
        if pod.hold is not None and pod.hold.cause is Wait.ENVELOPE and pod.due_at is not None
        if policy.preempts and policy.preempts(pod, snapshot)
        if _slack(pod, snapshot, USUAL) >= 0  # no other job is put at risk for a lost one
    ]
    if not preemptors:
        return
    preemptors.sort(key=lambda each: (-each[0].priority, each[1]))
    scheduler = Scheduler(replace(policy, keeps_envelope=False), snapshot)
    donors = _donors(snapshot)
    for pod, slack in preemptors[:MOST_PER_CYCLE]:
        placement = scheduler.schedule_one(pod)
        if not isinstance(placement, Placement) or not _is_worth_power(placement, snapshot):
            continue
        least = CLEARLY_MORE * max(slack, 0.0) + MORE_SECONDS
        cuts = [cut for cut in donors if -cut.loss > least and cut.pod.priority <= pod.priority]
        with transaction.atomic() as keep:
            if _make_way(transaction, placement, cuts, releases):
                keep()


def _is_worth_power(placement: Placement, snapshot: Snapshot) -> bool:
    """Nodes are woken one at a time, since the one that is booting may do for this job too."""
    state = placement.node.state
    booting = snapshot.usable(NodeState.BOOTING).any()
    return state is NodeState.ON or (state is NodeState.OFF and not booting)


def _make_way(
    transaction: Transaction, placement: Placement, cuts: list[Cut], releases: Releases
) -> bool:
    """Shed enough for the job, and start it unless pods have yet to stop. False: it cannot be."""
    ledger, cluster = transaction.ledger, transaction.snapshot.cluster
    pod, node = placement.pod, placement.node
    needed = float(ledger.starting_watts(pod)[cluster.rows[node.name]])
    target = ledger.allowed_watts * SHED_TO - needed
    current = [replace(cut, pod=cluster.pods[cut.pod.key]) for cut in cuts]
    tally = releases.expected(ledger, patient=True)
    able = [cut for cut in current if cut.pod.key not in cluster.releasing]
    shed(transaction, tally, able, target, Why.PREEMPTING(pod=pod.key))
    if tally.watts > target + ROUNDING_WATTS:
        return False
    if needed > ledger.headroom_watts:
        return True
    if node.state is NodeState.OFF:
        return transaction.propose(PowerOn(node.name, Why.POD_IS_URGENT(pod=pod.key), pod.key))
    return bind(transaction, placement, Why.PREEMPTED())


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
