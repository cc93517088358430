"""Saying what keeps the draw above the envelope once everything allowed has been done."""

from collections import Counter

import numpy as np

from policies.framework.transaction import Transaction
from policies.model.envelope import Precedence
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import cores, count
from policies.resize.costs import least_cpu
from policies.resize.draw import Draw
from policies.resize.shedding import LEAST_CUT


def why_over(transaction: Transaction, draw: Draw, allowed: float) -> str:
    snapshot = transaction.snapshot
    excess = draw.watts + draw.leaving_watts - allowed
    opening = f"{max(excess, 1):.0f} W over the {allowed:.0f} W allowed"
    if draw.watts <= allowed:
        return f"{opening}, until paused jobs and empty nodes have stopped"
    return f"{opening}: {'; '.join([*_pods(snapshot, draw), *_nodes(transaction)])}"


def _pods(snapshot: Snapshot, draw: Draw) -> list[str]:
    pods: Counter[str] = Counter()
    used: dict[str, float] = {}
    for pod in draw.pods:
        if (use := draw.use(pod)) > 0:
            obstacle = _obstacle(pod, use, snapshot)
            pods[obstacle] += 1
            used[obstacle] = used.get(obstacle, 0.0) + use
    return [
        f"{cores(round(used[obstacle], 1))} in {count(pods[obstacle], 'pod')} {obstacle}"
        for obstacle in sorted(used, key=lambda obstacle: -used[obstacle])
    ]


def _obstacle(pod: Pod, use: float, snapshot: Snapshot) -> str:
    floor = least_cpu(pod)
    if floor is not None and use <= floor + LEAST_CUT:
        return "whose request an autoscaler reads" if pod.keeps_request else "at or below min-cpu"
    could_yield = floor is not None or pod.interruptible
    if could_yield and pod.due_at and snapshot.envelope.precedence is Precedence.DUE_DATE:
        return "whose due date takes precedence"
    return "that may be neither resized nor paused"


def _nodes(transaction: Transaction) -> list[str]:
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    powered = snapshot.nodes(snapshot.members & ~cluster.in_state[NodeState.OFF])
    off = snapshot.nodes(snapshot.members & cluster.in_state[NodeState.OFF])
    idle = sum(node.profile.watts[0] for node in powered)
    idle += sum(node.profile.off_watts for node in off)
    parts = [f"{idle * snapshot.envelope.pue:.0f} W idle with {count(len(powered), 'node')} on"]
    if booting := np.count_nonzero(snapshot.members & cluster.in_state[NodeState.BOOTING]):
        parts.append(f"{count(int(booting), 'node')} booting")
    empty = snapshot.nodes(snapshot.usable() & (cluster.workloads < 1))
    if kept := [node.name for node in empty if node.name in transaction.kept_on]:
        parts.append(f"{kept[0]} is empty but stays on, as {transaction.kept_on[kept[0]]}")
    return parts
