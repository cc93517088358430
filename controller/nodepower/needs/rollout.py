"""One DaemonSet's rollout, among nodes that sleep. Nothing here does I/O or reads a clock.

The DaemonSet controller counts every sleeping node that has one of its pods against
maxUnavailable, whether that pod is up to date or not. So it updates the running nodes only while
the others are on too, and waking them in turn is not enough. A rollout therefore goes like this:

1. Each node that sleeps with an old pod is needed, and those that are on stay on. If the envelope
   carries them all, the controller finishes the rollout by itself.
2. Once waking has come to a stop, nodes take turns: each is let go when its pod is available.
   Wattshed then evicts the old pods on running nodes, and counts only those nodes against
   maxUnavailable.
3. A rollout that makes no progress lets its nodes go. Those whose new pod is not available stay
   on, up to maxUnavailable, so that a bad version halts as it would if no node slept.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from controller.nodepower.needs.daemons import DaemonPod, RollingSet
from policies.model.reasons import Reason, Why

# Waking has come to a stop when no node has booted for this long.
PATIENCE_SECONDS = 20.0
# As a Deployment's default progressDeadlineSeconds.
PROGRESS_SECONDS = 600.0
# Nodes stay on for this long after the end, so that `kubectl rollout status` and Helm see it.
LINGER_SECONDS = 5.0
# The longest that an evicted pod may take to show that, or a deleted one to be replaced.
REPLACE_SECONDS = 30.0
# A graceful shutdown ends a node's pods, and they are made again about when it goes off.
SHUTDOWN_SECONDS = 60.0


class Power(Enum):
    UP = auto()
    BOOTING = auto()
    ASLEEP = auto()
    DEAD = auto()  # not Ready, and not by Wattshed's doing


class Host(NamedTuple):
    power: Power
    since: float


class Progress(NamedTuple):
    needs: dict[str, Reason]  # by node
    replaceable: list[DaemonPod]  # old pods on running nodes
    may_evict: int  # how many of those, now


class _Slot(NamedTuple):
    """One node, and how far the rollout has come there."""

    node: str
    power: Power
    since: float
    behind: bool
    serving: bool  # it has an available pod
    changing: bool  # it is awake, and a pod is on its way in or out
    replaceable: DaemonPod | None  # an old pod that is available


@dataclass
class Rollout:
    """What it remembers is only timing. After a restart the same nodes are found to be behind."""

    generation: str
    began_at: float
    in_turns: bool = False
    _fewest_left: float = math.inf
    _progressed_at: float = -math.inf
    _busy_at: float = -math.inf
    _had_pod_at: dict[str, float] = field(default_factory=dict)  # by node
    _evicted_at: dict[str, float] = field(default_factory=dict)  # by uid

    def look(
        self,
        daemon_set: RollingSet,
        pods: Collection[DaemonPod],
        host: Callable[[str], Host | None],
        now: float,
    ) -> Progress | None:
        """None if there is no rollout, or no longer."""
        current = _current_revisions(daemon_set, pods)
        lagging = _nodes_behind(daemon_set, pods, current, host, now)
        if not lagging and math.isinf(self._busy_at):
            return None
        slots = self._slots(daemon_set, pods, current, lagging, host, now)
        behind = [slot for slot in slots if slot.behind]
        left = [slot for slot in slots if slot.behind or slot.changing]
        if len(left) < self._fewest_left or any(slot.power is Power.BOOTING for slot in behind):
            self._fewest_left, self._progressed_at = min(len(left), self._fewest_left), now
        stalled = now - self._progressed_at > PROGRESS_SECONDS + daemon_set.min_ready_seconds
        if behind or (left and not stalled):
            self._busy_at = now
        elif now - self._busy_at > LINGER_SECONDS:
            return None
        self.in_turns = self.in_turns or stalled or self._waking_has_stopped(slots, now)
        if stalled:
            needs = _needs_when_stalled(daemon_set, left)
        else:
            reason = Why.ROLLOUT(daemon_set=daemon_set.key)
            awake = [slot for slot in slots if slot.power in (Power.UP, Power.BOOTING)]
            needs = {slot.node: reason for slot in (left if self.in_turns else left + awake)}
        old = [slot.replaceable for slot in slots if slot.power is Power.UP and slot.replaceable]
        return Progress(needs, old, _may_evict(daemon_set, slots) if self.in_turns else 0)

    def continues(self, daemon_set: RollingSet, now: float) -> bool:
        """False for a new version, or if the clock has gone back, which would stall its timing."""
        return daemon_set.generation == self.generation and now >= self._busy_at

    def evicting(self, pod: DaemonPod, now: float) -> None:
        """Count a pod as unavailable, ahead of its watch event."""
        self._evicted_at[pod.uid] = now

    def _slots(
        self,
        daemon_set: RollingSet,
        pods: Collection[DaemonPod],
        current: set[str],
        lagging: set[str],
        host: Callable[[str], Host | None],
        now: float,
    ) -> list[_Slot]:
        by_node: dict[str, list[DaemonPod]] = defaultdict(list)
        for pod in pods:
            by_node[pod.node].append(pod)
        self._had_pod_at = _recent(self._had_pod_at, now) | dict.fromkeys(by_node, now)
        self._evicted_at = _recent(self._evicted_at, now)
        slots = []
        for node in sorted(self._had_pod_at):
            if (found := host(node)) is None:
                continue
            here = by_node[node]
            available = [pod for pod in here if self._is_available(pod, daemon_set, now)]
            awake = found.power in (Power.UP, Power.BOOTING)
            slot = _Slot(
                node,
                *found,
                behind=node in lagging,
                serving=bool(available),
                changing=awake and (not here or available != here),
                replaceable=next((pod for pod in available if pod.revision not in current), None),
            )
            slots.append(slot)
        return slots

    def _is_available(self, pod: DaemonPod, daemon_set: RollingSet, now: float) -> bool:
        if pod.terminating or pod.uid in self._evicted_at or math.isinf(pod.ready_at):
            return False
        # Without minReadySeconds, a kubelet's clock that runs ahead must not matter.
        wait = daemon_set.min_ready_seconds
        return not wait or now >= pod.ready_at + wait

    def _waking_has_stopped(self, slots: list[_Slot], now: float) -> bool:
        powers = {slot.power for slot in slots}
        if Power.ASLEEP not in powers or Power.BOOTING in powers:
            return False
        came_on_at = [slot.since for slot in slots if slot.power is Power.UP]
        return now - max([self.began_at, *came_on_at]) > PATIENCE_SECONDS


def _may_evict(daemon_set: RollingSet, slots: list[_Slot]) -> int:
    """None unless sleeping nodes block the controller, or both would take pods away at once.

    They never block one that surges, as it deletes their old pods and then passes them over.
    """
    unavailable = [slot.power for slot in slots if not slot.serving]
    if daemon_set.surges or unavailable.count(Power.ASLEEP) < daemon_set.at_once:
        return 0
    down = max(unavailable.count(Power.UP), daemon_set.unplaced) + unavailable.count(Power.DEAD)
    return max(daemon_set.at_once - down, 0)


def _current_revisions(daemon_set: RollingSet, pods: Collection[DaemonPod]) -> set[str]:
    """After a rollback, pods of an earlier generation are up to date again, as their hash shows."""
    newest = {pod.revision for pod in pods if pod.generation == daemon_set.generation}
    return newest or ({pod.revision for pod in pods} if daemon_set.up_to_date else set())


def _nodes_behind(
    daemon_set: RollingSet,
    pods: Collection[DaemonPod],
    current: set[str],
    host: Callable[[str], Host | None],
    now: float,
) -> set[str]:
    """The nodes with an old pod, and those that have slept since before the rollout began."""
    made_at = min((pod.created_at for pod in pods if pod.revision in current), default=0.0)
    began_at = max(daemon_set.created_at, made_at - SHUTDOWN_SECONDS)
    behind = set()
    for pod in pods:
        outdated = pod.revision not in current
        found = host(pod.node) if outdated or math.isinf(pod.ready_at) else None
        if found is None or found.power is Power.DEAD:
            continue
        # The last test keeps a clock that lags the API server's from waking a node over and over.
        if outdated or (found.power is Power.ASLEEP and found.since < began_at <= now):
            behind.add(pod.node)
    return behind


def _needs_when_stalled(daemon_set: RollingSet, left: list[_Slot]) -> dict[str, Reason]:
    failing = sorted((slot for slot in left if slot.changing), key=lambda slot: slot.since)
    halts = Why.HALTS_ROLLOUT(daemon_set=daemon_set.key)
    needs = {slot.node: halts for slot in failing[: daemon_set.at_once]}
    if len(failing) < daemon_set.at_once:  # the sleepers may only be waiting for power
        reason = Why.ROLLOUT(daemon_set=daemon_set.key)
        needs |= {slot.node: reason for slot in left if slot.power is Power.ASLEEP}
    return needs


def _recent(times: dict[str, float], now: float) -> dict[str, float]:
    return {key: at for key, at in times.items() if now - at < REPLACE_SECONDS}
