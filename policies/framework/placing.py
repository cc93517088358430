"""The fast path: give each waiting pod, in order, a node or a reason to wait."""

import math
from collections.abc import Hashable, Iterator

import numpy as np

from policies.estimate.heat.ceiling import cool_enough
from policies.estimate.slack import UNDECIDED
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Hold, Resize, Wait
from policies.model.arrays import Mask
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.plan import Start
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import clock, cores
from policies.policy import Policy
from policies.power.ledger import Headroom
from policies.scheduling.fair_sharing import as_they_are_bound
from policies.scheduling.filters.fit import feasible, why_not
from policies.scheduling.preference import preferred
from policies.scheduling.scores import cheapest

# As a share of the wait that is left.
NOTABLE_MOVE = 0.05
WAITING_FOR_CORES = "waiting for a node with enough idle cores"
ROOM_IS_KEPT = "waiting, as the only room is kept for a larger job that is more pressing"
WAITING_FOR_NODE = "waiting for a node to power on"
WAITING_FOR_COOL_NODE = "waiting for a node that would stay under the temperature ceiling"
OVER_ENVELOPE = "held because it would exceed the power envelope"


def in_order(pods: list[Pod], policy: Policy, snapshot: Snapshot) -> Iterator[Pod]:
    """By priority, then by the namespaces' turns, then by the policy. Bind each as it comes."""
    ordered = sorted(pods, key=lambda pod: (-pod.priority, policy.order(pod, snapshot)))
    return as_they_are_bound(ordered, snapshot.cluster)


def place_waiting(
    transaction: Transaction, policy: Policy, most_bindings: float = math.inf
) -> None:
    snapshot = transaction.snapshot
    starts: dict[str, Start | None] = {}
    for pod in snapshot.waiting():
        if pod.control is Control.NONE or pod.terminating:
            continue
        start = policy.start(pod, snapshot) if policy.start else None
        if not _held(transaction, pod, start):
            starts[pod.key] = start
    if starts:
        placer = _Placer(transaction, policy)
        for pod in in_order([snapshot.cluster.pods[key] for key in starts], policy, snapshot):
            placer.place(pod, starts[pod.key])
            if placer.bindings >= most_bindings:
                return


def _held(transaction: Transaction, pod: Pod, start: Start | None) -> bool:
    now = transaction.snapshot.now
    if pod.run_now:
        return False
    if start is UNDECIDED:
        return True
    if start is not None and start.at > max(now, pod.not_before):
        until, cause, why = start.at, start.cause, start.reason
        if math.isinf(until):
            cause = Wait.ENVELOPE
    elif pod.not_before > now:
        until, cause, why = pod.not_before, Wait.RELEASE, "by its not-before annotation"
    else:
        return False
    if pod.hold is None or pod.hold.cause is not cause or _moved(pod.hold.until, until, now):
        when = "" if math.isinf(until) else f" until {clock(until, now)}"
        due = f"; due {clock(pod.due_at, now)}" if pod.due_at else ""
        transaction.propose(Hold(pod.key, until, cause, f"held{when} {why}{due}"))
    return True


def _moved(told: float, until: float, now: float) -> bool:
    """Whether a start has moved enough to be worth an API write and an Event."""
    return told != until and not abs(told - until) <= NOTABLE_MOVE * (min(told, until) - now)


def sized(transaction: Transaction, policy: Policy, pod: Pod, start: Start | None) -> Pod:
    """Give a consenting pod the CPU that it should start with."""
    if pod.min_cpu is None:
        return pod
    request = policy.size(pod, transaction.snapshot) if policy.size else pod.cpu_request
    limit, reason = pod.cpu_limit, "its expected use"
    if start is not None and (start.cpu_request or start.cpu_limit):
        request, limit = start.cpu_request or request, start.cpu_limit or limit
        reason = "the plan"
    request = pod.cpu_request if pod.keeps_request else min(request, limit)
    limit = request if pod.guaranteed else max(limit, request)
    if (request, limit) != (pod.cpu_request, pod.cpu_limit):
        why = f"request set to {cores(request)} for {reason}; it declared {cores(pod.cpu)}"
        transaction.propose(Resize(pod.key, request, limit, why))
    return transaction.snapshot.cluster.pods[pod.key]


class _Placer:
    """Places the pods of one cycle, remembering which kinds of pod found no room."""

    def __init__(self, transaction: Transaction, policy: Policy) -> None:
        self.transaction, self.policy, self.snapshot = transaction, policy, transaction.snapshot
        self.on = self.snapshot.usable()
        limited = policy.keeps_envelope and math.isfinite(self.snapshot.envelope.grid_limit_watts)
        self.headroom = Headroom(self.snapshot, policy) if limited else None
        self.unplaced: dict[Hashable, tuple[Wait, str]] = {}
        self.bindings = 0

    def place(self, pod: Pod, start: Start | None) -> None:
        pod = sized(self.transaction, self.policy, pod, start)
        cluster = self.snapshot.cluster
        headroom = self.headroom if self.headroom and self.headroom.binds(pod) else None
        kind = (pod.cpu_request, pod.memory_bytes, *pod.extended.items(), id(pod.constraints))
        kind += (pod.priority, pod.namespace, *pod.labels.items(), headroom and cluster.use(pod))
        kind += (headroom and (pod.interruptible, pod.estimate_seconds),)
        if kind in self.unplaced:
            self._wait(pod, *self.unplaced[kind])
            return
        fits = feasible(pod, cluster, self.on)
        if not fits.any():
            self.unplaced[kind] = self._why_unplaced(pod)
            self._wait(pod, *self.unplaced[kind])
            return
        fits = self.policy.open_to(pod, self.snapshot, fits)
        if not fits.any():
            self._wait(pod, Wait.NODE, ROOM_IS_KEPT)
            return
        fits = cool_enough(pod, self.snapshot, fits)
        if not fits.any():
            self._wait(pod, Wait.NODE, WAITING_FOR_COOL_NODE)
            return
        powered = headroom.allows(pod) if headroom else None
        if wait := self._bind(pod, start, fits, powered):
            if wait[0] is Wait.ENVELOPE:
                self.unplaced[kind] = wait
            self._wait(pod, *wait)

    def _bind(
        self, pod: Pod, start: Start | None, fits: Mask, powered: Mask | None
    ) -> tuple[Wait, str] | None:
        """Binds the pod, or says why it waits. `powered` is None if the envelope has no say."""
        cluster = self.snapshot.cluster
        if powered is not None and not (fits := fits & powered).any():
            return Wait.ENVELOPE, OVER_ENVELOPE
        row = cluster.rows.get(pod.nominated_node or "")
        if row is None or not fits[row]:
            fits = preferred(pod, cluster, fits)
            row = cluster.rows.get(start.node or "") if start else None
        if row is None or not fits[row]:
            costs = self.policy.choose(pod, self.snapshot)
            row = cheapest(costs, fits, cluster)
            if math.isinf(costs[row]):  # the policy would rather it went on none of these
                spare = cluster.allocatable[CPU] - cluster.load
                row = cheapest(-spare, fits, cluster)
                if wait := self._rather_waits(pod, np.isfinite(costs), powered, float(spare[row])):
                    return wait
        node = cluster.nodes[row]
        share = (cluster.requested[CPU][row] + pod.cpu_request) / node.cpu if node.cpu else 0.0
        reason = f"{_why_now(pod)}; {node.name} is then {share:.0%} requested"
        self.bindings += self.transaction.propose(Bind(pod.key, node.name, reason))
        return None

    def _rather_waits(
        self, pod: Pod, better: Mask, powered: Mask | None, spare_cores: float
    ) -> tuple[Wait, str] | None:
        snapshot, cluster = self.snapshot, self.snapshot.cluster
        asleep = better & snapshot.reachable() & ~self.on
        asleep = feasible(pod, cluster, asleep if powered is None else asleep & powered)
        if cool_enough(pod, snapshot, asleep).any():
            return Wait.NODE, WAITING_FOR_NODE
        # A lowered request fits where its use does not, and would slow every pod there.
        if pod.is_batch and pod.resized_request is not None and spare_cores < cluster.use(pod):
            if powered is None:
                return Wait.NODE, WAITING_FOR_CORES
            return Wait.ENVELOPE, OVER_ENVELOPE
        return None

    def _why_unplaced(self, pod: Pod) -> tuple[Wait, str]:
        snapshot, cluster = self.snapshot, self.snapshot.cluster
        usable = snapshot.members & cluster.available
        asleep = feasible(pod, cluster, usable & ~cluster.in_state[NodeState.ON])
        if asleep.any():
            if self.headroom and self.headroom.binds(pod):
                asleep &= self.headroom.allows(pod) | cluster.in_state[NodeState.BOOTING]
            return (Wait.NODE, WAITING_FOR_NODE) if asleep.any() else (Wait.ENVELOPE, OVER_ENVELOPE)
        total, out = (
            np.count_nonzero(snapshot.members),
            np.count_nonzero(snapshot.members & ~usable),
        )
        causes = [why_not(pod, cluster, usable), f"{out} cordoned or not Ready" if out else ""]
        return Wait.UNSCHEDULABLE, f"0/{total} nodes fit: {', '.join(filter(None, causes))}"

    def _wait(self, pod: Pod, cause: Wait, reason: str) -> None:
        if pod.hold is None or (pod.hold.cause, pod.hold.reason) != (cause, reason):
            self.transaction.propose(Hold(pod.key, math.inf, cause, reason))


def _why_now(pod: Pod) -> str:
    if pod.run_now:
        return "released by hand"
    if pod.hold is not None:
        return "started after waiting" if math.isinf(pod.hold.until) else "started as planned"
    if pod.may_wait:
        return "started at once, as waiting gains nothing"
    return "started at once, as it has no due date" if pod.is_batch else "services start at once"
