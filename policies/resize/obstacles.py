"""Says what keeps the draw above the envelope once everything allowed has been done."""

import math
from collections import defaultdict

import numpy as np

from policies.framework.guard import overrides_limit
from policies.framework.transaction import Transaction
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.power.tally import Tally
from policies.resize.releases import Releases
from policies.resize.sizes import LEAST_CUT

MOST_NAMED = 5


def why_over(transaction: Transaction, releases: Releases) -> Reason | None:
    """None if the draw is inside, or will be once kubelets and BMCs confirm what was just asked."""
    snapshot, ledger = transaction.snapshot, transaction.ledger
    allowed = ledger.allowed_watts
    excess = ledger.modelled_watts + snapshot.meter_error_watts - allowed
    if excess <= 0:
        return None
    tally, facts = (
        releases.expected(ledger, patient=True).count_caps(),
        {"excess": max(excess, 1), "allowed": allowed},
    )
    if tally.watts > allowed:
        obstacles = [*_pods(snapshot, tally, releases.overdue), *_nodes(transaction)]
        return Why.CANNOT_SHED(obstacles="; ".join(obstacles), **facts)
    if any(
        node.cap and node.cap.watts < node.cap.in_force for node in snapshot.cluster.capped.values()
    ):
        return None
    releasing = filter(snapshot.runs_here, snapshot.cluster.releasing.values())
    terminating = [pod.terminating for pod in releasing]
    return Why.STILL_STOPPING(**facts) if any(terminating) or not terminating else None


def _pods(snapshot: Snapshot, tally: Tally, stuck: set[str]) -> list[Reason]:
    uses: dict[Reason, list[float]] = defaultdict(list)
    for pod in snapshot.running():
        if not pod.terminating and (use := tally.use(pod)) > 0:
            obstacle = Why.RESIZE_STUCK() if pod.key in stuck else _obstacle(pod, use, snapshot)
            uses[obstacle].append(use)
    largest = sorted(uses, key=lambda obstacle: -sum(uses[obstacle]))[:MOST_NAMED]
    return [
        Why.CPU_IN_PODS(cpu=round(sum(uses[each]), 1), pods=len(uses[each]), cause=each)
        for each in largest
    ]


def _obstacle(pod: Pod, use: float, snapshot: Snapshot) -> Reason:
    if pod.refusal and pod.refusal.least > (pod.min_cpu or 0.0):
        return pod.refusal.reason
    floor = pod.least_cpu
    if floor is not None and use <= floor + LEAST_CUT:
        return Why.REQUEST_IS_READ() if pod.keeps_request else Why.AT_MIN_CPU()
    could_yield = floor is not None or pod.interruptible
    return Why.DUE_DATE_FIRST() if could_yield and overrides_limit(pod, snapshot) else Why.RIGID()


def _nodes(transaction: Transaction) -> list[Reason]:
    snapshot = transaction.snapshot
    off = snapshot.cluster.in_state[NodeState.OFF]
    powered = snapshot.nodes(snapshot.members & ~off)
    idle = sum(node.profile.watts[0] for node in powered)
    idle += sum(node.profile.off_watts for node in snapshot.nodes(snapshot.members & off))
    parts = [Why.IDLE_WATTS(watts=idle * snapshot.envelope.pue, nodes=len(powered))]
    if booting := np.count_nonzero(snapshot.usable(NodeState.BOOTING)):
        parts.append(Why.NODES_BOOTING(nodes=int(booting)))
    caps = [(node.name, node.cap) for node in powered if node.cap and not node.is_down]
    if lowest := sum(cap.in_force < math.inf and not cap.refusal for _, cap in caps):
        parts.append(Why.AT_LOWEST_CAP(nodes=lowest))
    if refused := [name for name, cap in caps if cap.refusal]:
        parts.append(Why.CAPS_REFUSED(nodes=len(refused), node=refused[0]))
    empty = snapshot.nodes(snapshot.usable() & snapshot.empty())
    if kept := [node.name for node in empty if node.name in transaction.kept_on]:
        cause = transaction.kept_on[kept[0]]
        if cause.why.names_work:  # this goes into the envelope's status
            cause = Why.SEE_EXPLAIN(node=kept[0])
        parts.append(Why.EMPTY_BUT_ON(node=kept[0], cause=cause))
    return parts
