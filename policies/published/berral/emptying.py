"""Dynamic backfilling: empty a lightly used node when all its pods can move to working ones.

Each emptying leaves one working node fewer and none is started for it, so under constant load
the moves come to an end.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from policies.estimate.slack import latest_start, seconds_left
from policies.framework.disruption import tenants, why_protected
from policies.model.arrays import Floats
from policies.model.cluster import CPU, MEMORY, PODS
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Drain, Keep, Move, NodeWish, Policy, Score
from policies.power.curves import watts_per_core
from policies.scheduling.scheduler import Scheduler

# A node whose requests pass this share of any resource is too full to be worth emptying.
LIGHT = 0.75
# The nodes that stay keep this share of their CPU unrequested, so the next pod wakes nothing.
KEPT_FREE = 0.05
LOOK_STEPS = 5
# After a node is emptied, its pods have this long to be bound again before the next one is.
SETTLE_SECONDS = 5.0
TRIED_PER_LOOK = 8
# A job that ends sooner than this empties its node by itself. A node that was emptied, and has
# pods again, is left alone for as long.
PATIENCE_SECONDS = 1800.0
LAST_RESORT = 1e6  # above any other cost of a node

# Is shown the cluster before the moves. What it returns is shown the cluster after them, with
# the rows that took pods, and gives its objection or None.
Judge = Callable[[Snapshot, Node], Callable[[set[int]], Reason | None]]


def by_requests(snapshot: Snapshot, node: Node) -> Callable[[set[int]], Reason | None]:
    """Pods that fit by their requests are taken to run well."""
    return lambda rows: None


@dataclass
class EmptyLightNodes:
    judge: Judge = by_requests
    _light_since: dict[str, float] = field(default_factory=dict)
    _rest_until: dict[str, float] = field(default_factory=dict)
    _tried_at: dict[str, float] = field(default_factory=dict)
    _objections: dict[str, Reason] = field(default_factory=dict)
    _look_at: float = -math.inf

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        if snapshot.now >= self._look_at and not snapshot.stale:
            self._look_at = snapshot.now + LOOK_STEPS * snapshot.step_seconds
            yield from self._look(policy, snapshot)
        yield from (Keep(name, objection) for name, objection in self._objections.items())

    def elsewhere(self, score: Score) -> Score:
        """`score`, but not a node that is being emptied: pods count there until they have stopped.

        Under the lambda rule nothing cordons it, so it could be the fullest and take them back.
        """

        def costs(pod: Pod, snapshot: Snapshot) -> Floats:
            cluster = snapshot.cluster
            leaving = {
                name: any(each.terminating for each in cluster.pods_on(name))
                for name in list(self._rest_until)
            }
            return score(pod, snapshot) + LAST_RESORT * cluster.by_row(leaving)

        return costs

    def _look(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        cluster, now, fullness = snapshot.cluster, snapshot.now, _fullness(snapshot)
        light = snapshot.nodes(snapshot.usable() & ~snapshot.empty() & (fullness <= LIGHT))
        self._light_since = {node.name: self._light_since.get(node.name, now) for node in light}
        self._tried_at = {node.name: self._tried_at.get(node.name, -math.inf) for node in light}
        self._rest_until = {name: until for name, until in self._rest_until.items() if until > now}
        self._objections = {
            name: why for name, why in self._objections.items() if name in self._tried_at
        }
        wait = snapshot.envelope.node_power.idle_after_seconds
        ripe = [
            node
            for node in light
            if now - self._light_since[node.name] >= wait
            and node.name not in self._rest_until
            and not (node.stays_on or now < node.retry_at)
        ]
        # In turn, so that nodes which can never be emptied do not hide those that can.
        ripe = sorted(ripe, key=lambda node: self._tried_at[node.name])[:TRIED_PER_LOOK]
        hunger = watts_per_core(cluster)
        ripe.sort(key=lambda node: (fullness / np.maximum(hunger, 1e-9))[cluster.rows[node.name]])
        for node in ripe:
            self._tried_at[node.name] = now
            if objection := self._objection(policy, snapshot, node):
                self._objections[node.name] = objection
                continue
            self._objections.pop(node.name, None)
            yield _emptying(node, snapshot)
            draining = cluster.node(node.name).state is NodeState.DRAINING
            if draining or not tenants(cluster, node.name):
                self._rest_until[node.name] = now + PATIENCE_SECONDS
                self._look_at = now + SETTLE_SECONDS
                return

    def _objection(self, policy: Policy, snapshot: Snapshot, node: Node) -> Reason | None:
        cluster = snapshot.cluster
        pods = tenants(cluster, node.name)
        if reason := why_protected(pods, cluster) or _why_jobs_stay(pods, snapshot):
            return reason
        others = snapshot.usable()
        others[cluster.rows[node.name]] = False
        working = others & ~snapshot.empty()
        spare = cluster.free(CPU)[working].sum() - sum(pod.cpu_request for pod in pods)
        if spare < KEPT_FREE * cluster.allocatable[CPU][working].sum():
            return Why.OTHERS_TOO_FULL()
        verdict = self.judge(snapshot, node)
        with cluster.what_if():
            Scheduler(policy, snapshot).reschedule(pods, others)
            rows = {pod.key: cluster.rows.get(cluster.pods[pod.key].node or "") for pod in pods}
            if stray := [key for key, row in rows.items() if row is None or not working[row]]:
                return Why.NO_WORKING_NODE(pod=stray[0])
            return verdict({row for row in rows.values() if row is not None})


def _fullness(snapshot: Snapshot) -> Floats:
    cluster = snapshot.cluster
    shares = [
        cluster.requested[resource] / np.maximum(cluster.allocatable[resource], 1e-9)
        for resource in (CPU, MEMORY, PODS)
    ]
    fullness: Floats = np.max(shares, axis=0)
    return fullness


def _why_jobs_stay(pods: list[Pod], snapshot: Snapshot) -> Reason | None:
    jobs = [pod for pod in pods if pod.is_batch]
    for job in jobs:
        if latest_start(job, snapshot) < snapshot.now + snapshot.step_seconds * LOOK_STEPS:
            return Why.NO_TIME_TO_MOVE(pod=job.key)
    left = [seconds_left(job, snapshot, 0.5) or math.inf for job in jobs]
    if len(jobs) == len(pods) and max(left, default=0.0) < PATIENCE_SECONDS:
        return Why.JOBS_ENDING()
    return None


def _emptying(node: Node, snapshot: Snapshot) -> Drain | Move:
    """Drain it, or under the lambda rule only move its pods."""
    pods = tenants(snapshot.cluster, node.name)
    # Without a cordon, another scheduler would put its pods straight back on the emptiest node.
    ours = all(pod.control is Control.BIND for pod in pods)
    # And only a drain lets replicas leave one after another.
    at_once = len({pod.replica_of or pod.key for pod in pods}) == len(pods)
    if snapshot.envelope.node_power.thresholds is None or not (ours and at_once):
        return Drain(node.name, Why.LIGHTLY_USED(pods=len(pods)))
    return Move(node.name, Why.EMPTYING_NODE(node=node.name), tuple(pod.key for pod in pods))
