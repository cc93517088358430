"""Following the wind, after Osnes: work that can wait runs on the nodes that the wind carries."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from policies.estimate.slack import latest_start, seconds_left
from policies.model.actions import Wait
from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU
from policies.model.node import Node, NodeState
from policies.model.plan import Plan, Start
from policies.model.pod import Latency, Pod
from policies.model.reasons import Reason, Why
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.policy import Sizing
from policies.power.curves import watts_per_core
from policies.published.berral.predicted import NodeLoads
from policies.scheduling.filters.fit import feasible
from policies.scheduling.scores import first

LOOK_AHEAD_SECONDS = 3 * 3600.0
SLOT_SECONDS = 600.0
MOST_USE = 0.8  # of a node's cores
RUN_QUANTILE = 0.75
# Held jobs count on this share of the spare cores: more will come, and they do not pack perfectly.
QUEUE_SHARE = 0.5
_RANKS = {Latency.HIGH: 0, Latency.MEDIUM: 1, Latency.LOW: 2}


def latency_of(pod: Pod) -> Latency:
    """As annotated; else high for a service, low for a job that may wait, and medium between."""
    if pod.latency is not None:
        return pod.latency
    if not pod.is_batch:
        return Latency.HIGH
    return Latency.LOW if pod.may_wait else Latency.MEDIUM


def waits_for_wind(pod: Pod) -> bool:
    return pod.may_wait and latency_of(pod) is Latency.LOW


def by_latency(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (_RANKS[latency_of(pod)], pod.due_at or math.inf, pod.created_at)


@dataclass
class FirstWithRoom:
    """First fit, efficient nodes first, among those whose predicted use stays under 80%."""

    loads: NodeLoads = field(default_factory=NodeLoads)

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Floats:
        cluster = snapshot.cluster
        order = np.lexsort((first(pod, snapshot), watts_per_core(cluster), cluster.workloads < 1))
        costs: Floats = order.argsort() + len(order) * self.crowded(pod, snapshot).astype(float)
        return costs

    def judge(self, snapshot: Snapshot, node: Node) -> Callable[[set[int]], Reason | None]:
        def verdict(rows: set[int]) -> Reason | None:
            if self.loads.peak_share(snapshot)[sorted(rows)].max(initial=0.0) > MOST_USE:
                return Why.WOULD_OVERLOAD(share=MOST_USE)
            return None

        return verdict

    def crowded(self, pod: Pod, snapshot: Snapshot) -> Mask:
        """A pod that is over the bound by itself may still have an empty node."""
        share = self.loads.peak_share(snapshot, pod)
        return (share > MOST_USE) & (snapshot.cluster.workloads > 0)


@dataclass
class FollowWind:
    """The Planner. It starts what the wind allows now; the rest waits until it must start."""

    size: Sizing
    choose: FirstWithRoom = field(default_factory=FirstWithRoom)  # not shared with the fast path

    def __call__(self, snapshot: Snapshot) -> Plan:
        now, envelope = snapshot.now, snapshot.envelope
        edges = _slot_edges(snapshot)
        watts = snapshot.estimator.renewable_ahead(
            envelope, snapshot.readings.renewable_watts, edges
        )
        blind = envelope.renewable is None and snapshot.readings.renewable_watts is None
        waiting = sorted(
            snapshot.waiting(), key=lambda pod: (-pod.priority, by_latency(pod, snapshot))
        )
        starts = {pod.key: Start(now, Why.AT_ONCE()) for pod in waiting if pod.may_wait}
        supply = Series(edges, watts)
        if not blind:
            with snapshot.cluster.what_if():
                starts |= self._starts(snapshot, waiting, supply)
        return Plan(now, float(edges[1]), starts, supply=supply)

    def _starts(self, snapshot: Snapshot, waiting: list[Pod], supply: Series) -> dict[str, Start]:
        now = snapshot.now
        low = [pod for pod in waiting if waits_for_wind(pod)]
        runs = {pod.key: seconds_left(pod, snapshot, RUN_QUANTILE) or 0.0 for pod in low}
        latest = _latest_in_queue(low, runs, snapshot)
        # One that a node is already booting for is not called back.
        patient = [
            pod
            for pod in low
            if latest[pod.key] > now and not (pod.hold and pod.hold.cause is Wait.NODE)
        ]
        if not patient:
            return {}
        anyway = _on_anyway(snapshot)
        lasting = np.minimum.accumulate(supply.values)
        refused: list[tuple[Pod, float]] = []
        starts = {}
        for pod in patient:
            run = runs[pod.key]
            watts = float(lasting[supply.edges[1:-1].searchsorted(now + run)])
            node = None
            if pod.not_before <= now and not any(_harder(pod, watts, *each) for each in refused):
                node = self._admit(pod, snapshot, anyway, watts)
                refused += [] if node else [(pod, watts)]
            if node:
                starts[pod.key] = Start(now, Why.WIND_OR_ROOM(), now + run, node)
            else:
                at = _steady(pod, latest[pod.key], now)
                starts[pod.key] = Start(at, Why.WIND(), at + run)
        return starts

    def _admit(self, pod: Pod, snapshot: Snapshot, anyway: Mask, watts: float) -> str | None:
        """Book the pod on a node that is on anyway, or that `watts` carry beside the others."""
        cluster = snapshot.cluster
        if pod.resizable:
            pod = replace(pod, resized_request=self.size(pod, snapshot))
        peaks = _peak_watts(snapshot)
        working = snapshot.members & (anyway | (cluster.workloads > 0))
        carried = peaks[working].sum() + np.where(working, 0.0, peaks) <= watts
        among = (anyway | carried) & snapshot.members & cluster.available
        fits = feasible(pod, cluster, among)
        if fits.any():
            fits &= ~self.choose.crowded(pod, snapshot)
        awake = cluster.in_state[NodeState.ON] | cluster.in_state[NodeState.BOOTING]
        for tier in (fits & anyway, fits & awake, fits):
            if tier.any():
                row = int(np.where(tier, self.choose(pod, snapshot), math.inf).argmin())
                cluster.put_pod(pod.bound(cluster.nodes[row].name, snapshot.now))
                return cluster.nodes[row].name
        return None


def _peak_watts(snapshot: Snapshot) -> Floats:
    cluster = snapshot.cluster
    return watts_per_core(cluster) * cluster.allocatable[CPU] * snapshot.envelope.pue


def _latest_in_queue(
    pods: list[Pod], runs: dict[str, float], snapshot: Snapshot
) -> dict[str, float]:
    """How late each job may start if no wind comes: they cannot all take the last moment."""
    cores = QUEUE_SHARE * _spare_cores(snapshot)
    if cores <= 0:  # the envelope alone holds them, and no power should go unused
        return dict.fromkeys(runs, snapshot.now)
    latest = {pod.key: latest_start(pod, snapshot) for pod in pods}
    next_start = math.inf
    for pod in sorted(pods, key=lambda pod: -latest[pod.key]):
        takes = pod.cpu * runs[pod.key] / cores
        latest[pod.key] = next_start = min(latest[pod.key], next_start - takes)
    return latest


def _spare_cores(snapshot: Snapshot) -> float:
    """Those of the efficient nodes that the grid alone carries, less what services request."""
    cluster = snapshot.cluster
    rows = np.flatnonzero(snapshot.members & cluster.available)
    rows = rows[watts_per_core(cluster)[rows].argsort(kind="stable")]
    carried = rows[
        _peak_watts(snapshot)[rows].cumsum() <= snapshot.envelope.grid_limit_at(snapshot.now)
    ]
    services = sum(pod.cpu_request for pod in snapshot.running() if not pod.is_batch)
    return float(cluster.allocatable[CPU][carried].sum()) - services


def _slot_edges(snapshot: Snapshot) -> Floats:
    """Ten minutes each, or as short as the forecast's own steps, for at most 200 slots."""
    forecast, step = snapshot.envelope.renewable, SLOT_SECONDS
    if forecast is not None and len(forecast.values):
        step = min(step, max(float(np.median(np.diff(forecast.edges))), snapshot.step_seconds))
    slots = min(math.ceil(LOOK_AHEAD_SECONDS / step), 200)
    return np.linspace(snapshot.now, snapshot.now + slots * step, slots + 1)


def _on_anyway(snapshot: Snapshot) -> Mask:
    """Nodes that run something which never waits, or that are never powered off."""
    cluster = snapshot.cluster
    anyway = snapshot.usable()
    for node in snapshot.nodes(anyway):
        pods = cluster.pods_on(node.name)
        needed = any(not pod.daemon and not waits_for_wind(pod) for pod in pods)
        anyway[cluster.rows[node.name]] = needed or node.stays_on is not None
    return anyway


def _harder(pod: Pod, watts: float, refused: Pod, refused_watts: float) -> bool:
    """Whether a pod asks at least as much as one that was turned away, with no more wind."""
    larger = pod.peak_cpu >= refused.peak_cpu and pod.memory_bytes >= refused.memory_bytes
    alike = pod.constraints is refused.constraints and pod.extended == refused.extended
    return larger and alike and watts <= refused_watts


def _steady(pod: Pod, latest: float, now: float) -> float:
    """Keep the time already given unless it is too late, since every change is an API write."""
    told = pod.hold.until if pod.hold and pod.hold.cause is Wait.GREEN_POWER else math.inf
    return told if now < told <= latest else latest
