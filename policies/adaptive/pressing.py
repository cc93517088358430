"""Under a grid limit, a job that can wait no longer takes power from jobs that can."""

import math
from dataclasses import dataclass, replace

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.lasting import Sustains
from policies.estimate.heat.ceiling import cool_enough
from policies.estimate.slack import seconds_left
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, PowerOn, Wait
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import envelope_watts, site_watts
from policies.power.ledger import starting_watts
from policies.resize.costs import Cut, spare_cuts
from policies.resize.draw import Draw
from policies.resize.resizer import SHED_TO
from policies.resize.shedding import shed
from policies.scheduling.filters.fit import feasible
from policies.scheduling.scores import cheapest

MOST_PER_CYCLE = 6
# A job gives way only if it has this many times the slack and this many seconds more, so that the
# two do not keep changing places.
CLEARLY_MORE, MORE_SECONDS = 1.5, 900.0
USUAL, LONG = 0.5, 0.9  # quantiles of run time
ROUNDING_WATTS = 1.0


@dataclass(frozen=True)
class GiveWay:
    choice: LeastEnergy

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        if math.isinf(snapshot.envelope.grid_limit_watts):
            return
        guide = self.choice.guide(snapshot)
        pressed = [
            (pod, _slack(pod, snapshot, LONG))
            for pod in snapshot.waiting()
            if pod.hold is not None and pod.hold.cause is Wait.ENVELOPE and pod.due_at is not None
            if guide.job(pod, snapshot).latest <= snapshot.now
            if _slack(pod, snapshot, USUAL) >= 0  # no other job is put at risk for a lost one
        ]
        if not pressed:
            return
        donors = _donors(snapshot)
        pressed.sort(key=lambda each: (-each[0].priority, each[1]))
        for pod, slack in pressed[:MOST_PER_CYCLE]:
            least = CLEARLY_MORE * max(slack, 0.0) + MORE_SECONDS
            able = [cut for cut in donors if -cut.loss > least and cut.pod.priority <= pod.priority]
            with transaction.trial() as keep:
                if self._start(transaction, pod, able):
                    keep()

    def _start(self, transaction: Transaction, pod: Pod, cuts: list[Cut]) -> bool:
        snapshot, cluster = transaction.snapshot, transaction.snapshot.cluster
        row = self._row_for(pod, snapshot)
        if row is None:
            return False
        draw = Draw(snapshot, 0.0, {})
        unmodelled = max(site_watts(snapshot) - draw.watts - draw.leaving_watts, 0.0)
        needed = float(starting_watts(pod, cluster)[row]) * snapshot.envelope.pue
        target = envelope_watts(snapshot) * SHED_TO - unmodelled - needed
        if draw.watts > target:
            current = [replace(cut, pod=cluster.pods[cut.pod.key]) for cut in cuts]
            current = [cut for cut in current if not cut.pod.terminating]
            shed(transaction, draw, current, target, f"so that {pod.key} can start in time")
        if draw.watts > target + ROUNDING_WATTS:
            return False
        node = cluster.nodes[row]
        if node.state is NodeState.OFF:
            return transaction.propose(
                PowerOn(node.name, f"{pod.key} needs it and can wait no longer")
            )
        reason = "started with power that jobs with more time gave up"
        return transaction.propose(Bind(pod.key, node.name, reason))

    def _row_for(self, pod: Pod, snapshot: Snapshot) -> int | None:
        """A node that is on and has the cores; else one to wake, unless one is waking already."""
        cluster, costs = snapshot.cluster, self.choice(pod, snapshot)
        guide = self.choice.recounted(snapshot)
        spare = cluster.allocatable[CPU] - cluster.load
        if not guide.job(pod, snapshot).pausable:  # `MakeWay` pauses those that it displaces
            spare = spare + guide.pausable_cores
        lasting = Sustains(self.choice)(pod, snapshot)
        among = feasible(pod, cluster, snapshot.usable() & lasting & (spare >= cluster.use(pod)))
        among = cool_enough(pod, snapshot, among)
        if not among.any() and not snapshot.usable(NodeState.BOOTING).any():
            among = feasible(
                pod, cluster, snapshot.usable(NodeState.OFF) & snapshot.reachable() & lasting
            )
        if not among.any():
            return None
        return cheapest(costs if np.isfinite(costs[among]).any() else -spare, among, cluster)


def _slack(pod: Pod, snapshot: Snapshot, quantile: float) -> float:
    if pod.due_at is None:
        return math.inf
    return pod.due_at - snapshot.now - (seconds_left(pod, snapshot, quantile) or 0.0)


def _donors(snapshot: Snapshot) -> list[Cut]:
    """The cuts that leave a job on time if power returns, the job with the most slack first."""
    jobs = [pod for pod in snapshot.running() if pod.is_batch and not pod.terminating]
    return [
        replace(cut, loss=-_slack(pod, snapshot, LONG))
        for pod in jobs
        for cut in spare_cuts(pod, snapshot)
    ]
