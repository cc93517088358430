"""What makes each kind of action unsafe, whichever policy asks. Each check gives the reason."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.estimate.heat.ceiling import cool_enough, most_cpu, most_watts
from policies.framework.disruption import Room, why_not_drainable, why_protected
from policies.model.actions import (
    Action,
    Bind,
    Evict,
    Hold,
    NodeAction,
    PowerOff,
    PowerOn,
    Resize,
    SetCap,
)
from policies.model.cluster import CPU
from policies.model.envelope import Precedence
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.model.workloads import GangState, units
from policies.power.curtailing import forces_out, in_force, lowest_within
from policies.power.ledger import Ledger
from policies.power.slowing import lowest_cap
from policies.scheduling.admission import is_exempt
from policies.scheduling.filters.fit import ROUNDING, feasible, why_not

ROUNDING_WATTS = 1e-3


def why_unsafe(action: Action, snapshot: Snapshot, room: Room | None = None) -> Reason | None:
    """All but the envelope, which some policies do not keep."""
    cluster = snapshot.cluster
    if isinstance(action, NodeAction):
        row = cluster.rows.get(action.node)
        if row is None or not snapshot.members[row]:
            return Why.OTHER_ENVELOPE(node=action.node)
        node = cluster.nodes[row]
        if isinstance(action, PowerOn):
            return _why_not_on(node, snapshot)
        if isinstance(action, SetCap):
            return _why_not_capped(node, action.watts, snapshot)
        return _why_needed(node, action) or _why_not_off(node, snapshot, room)
    pod = cluster.pods.get(action.pod)
    if pod is None or pod.terminating:
        return Why.GONE(pod=action.pod)
    match action:
        case Bind():
            return _why_not_held(pod) or _why_not_bound(pod, action.node, snapshot)
        case Hold():
            return _why_not_held(pod)
        case Resize():
            return _why_not_sized(pod, action) or _why_not_grown(pod, action, snapshot)
        case Evict():
            return _why_not_evicted(pod, snapshot)


def why_in_part(group: Sequence[Action], snapshot: Snapshot) -> Reason | None:
    """Why a group of actions would start or stop only a part of a gang."""
    cluster = snapshot.cluster
    if not cluster.gangs:
        return None
    starting = {each.pod for each in group if isinstance(each, Bind)}
    stopping = {each.pod for each in group if isinstance(each, Evict)}
    for kind, keys in ((Bind, starting), (Evict, stopping)):
        for pod, *others in units(cluster.pods[key] for key in keys if key in cluster.pods):
            if pod.gang and not _is_whole(kind, 1 + len(others), cluster.gangs.of(pod), snapshot):
                return Why.PART_OF_GANG(pod=pod.key)
    return None


def _is_whole(kind: type, pods: int, gang: GangState, snapshot: Snapshot) -> bool:
    if kind is Evict:
        return pods >= len(gang.running)
    left_to_others = sum(pod.control is Control.NONE for pod in gang.waiting)
    return pods + left_to_others >= gang.needed and gang.complete_at <= snapshot.now


def why_over_envelope(action: Action, ledger: Ledger) -> Reason | None:
    """For an action that is otherwise safe."""
    allowed, snapshot = ledger.allowed_watts, ledger.snapshot
    if isinstance(action, PowerOn):  # a node cannot be stopped while it boots
        boot_seconds = snapshot.cluster.node(action.node).profile.boot_seconds
        allowed = min(allowed, ledger.own_watts + lowest_within(boot_seconds, snapshot))
    watts = _added_watts(action, ledger) if math.isfinite(allowed) else 0.0
    if watts <= 0 or watts <= (headroom := allowed - ledger.committed_watts) + ROUNDING_WATTS:
        return None
    return Why.NO_HEADROOM(watts=watts, headroom=max(headroom, 0.0))


def overrides_limit(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a running job may have power beyond the limit, if its due date needs that."""
    due_dates_first = snapshot.envelope.precedence is Precedence.DUE_DATE
    return due_dates_first and pod.is_batch and pod.due_at is not None


def _added_watts(action: Action, ledger: Ledger) -> float:
    """What an action adds to the draw; nothing if the envelope exempts it."""
    snapshot, cluster = ledger.snapshot, ledger.snapshot.cluster
    match action:
        case Bind() if not is_exempt(pod := cluster.pods[action.pod], snapshot):
            return float(ledger.running_watts(pod)[cluster.rows[action.node]])
        case Resize() if snapshot.runs_here(pod := cluster.pods[action.pod]):
            is_owed = pod.min_cpu is None or action.cpu_limit <= (pod.least_cpu or 0.0) + ROUNDING
            if not (is_owed or overrides_limit(pod, snapshot)):
                return ledger.lifting_watts(pod, action.cpu_limit)
        case SetCap() if action.watts > lowest_cap(cluster, cluster.rows[action.node]):
            if not any(overrides_limit(pod, snapshot) for pod in cluster.pods_on(action.node)):
                return ledger.capping_watts(cluster.node(action.node), action.watts)
        case PowerOn() if np.count_nonzero(snapshot.awake()) >= snapshot.envelope.node_power.min_on:
            waiting = cluster.pending.get(action.for_pod or "")
            if waiting is None or not is_exempt(waiting, snapshot):
                return float(ledger.starting_watts(None)[cluster.rows[action.node]])
    return 0.0


def _why_not_on(node: Node, snapshot: Snapshot) -> Reason | None:
    if node.state is NodeState.DRAINING:
        return None
    if node.state is not NodeState.OFF:
        return Why.WRONG_STATE(state=node.state)
    if node.unavailable:
        return Why.ABOUT(subject="it", cause=node.unavailable)
    if snapshot.now < node.retry_at:
        return Why.LEFT_OFF(until=node.retry_at, now=snapshot.now)
    booting = np.count_nonzero(snapshot.usable(NodeState.BOOTING))
    if booting >= snapshot.envelope.node_power.max_booting:
        return Why.BOOT_BUDGET(booting=booting)
    return None


def _why_not_capped(node: Node, watts: float, snapshot: Snapshot) -> Reason | None:
    if node.cap is None:
        return Why.NO_CAP_CONSENT()
    if watts > node.cap.watts:
        too_hot = watts > most_watts(snapshot, snapshot.cluster.rows[node.name])
        return Why.TOO_HOT(node=node.name) if too_hot else None
    if node.is_down:
        return Why.WRONG_STATE(state=node.state)
    if watts < node.cap.least_watts:
        return Why.CAP_TOO_LOW(watts=node.cap.least_watts)
    return node.cap.refusal


def _why_needed(node: Node, action: PowerOff) -> Reason | None:
    """A need gives way only to the envelope, as a grid limit is physical."""
    if node.needed is None or action.reason == Why.EMPTY_AND_OVER():
        return None
    return Why.ABOUT(subject="it", cause=node.stays_on or node.needed)


def _why_not_off(node: Node, snapshot: Snapshot, room: Room | None) -> Reason | None:
    rules, now = snapshot.envelope.node_power, snapshot.now
    if node.state is not NodeState.ON:
        return Why.WRONG_STATE(state=node.state)
    if cause := node.stays_on or node.unavailable:
        return Why.ABOUT(subject="it", cause=cause)
    if node.start_up and node.is_starting_up(now):
        return node.start_up.why_kept(now)
    if snapshot.stale:
        return Why.STALE()
    if now < node.retry_at:
        return Why.LEFT_ON(until=node.retry_at, now=now)
    cycles = len(node.recent_power_offs(now))
    if cycles >= rules.max_cycles_per_day:
        return Why.CYCLES_USED(cycles=cycles)
    if np.count_nonzero(snapshot.usable()) <= rules.min_on:
        return Why.MIN_ON(count=rules.min_on)
    draining = _drains_ahead_of(node, snapshot)
    if draining >= math.ceil(rules.max_draining * np.count_nonzero(snapshot.members) - ROUNDING):
        return Why.DRAIN_BUDGET(draining=draining)
    return why_not_drainable(snapshot, node.name, room)


def _drains_ahead_of(node: Node, snapshot: Snapshot) -> int:
    """An empty node disrupts nobody, so it does not wait for other nodes' pods to leave."""
    cluster, empty = snapshot.cluster, snapshot.empty()
    draining = snapshot.members & cluster.in_state[NodeState.DRAINING]
    return int(np.count_nonzero(draining & empty if empty[cluster.rows[node.name]] else draining))


def _why_not_held(pod: Pod) -> Reason | None:
    if pod.control is Control.NONE:
        return Why.NOT_OPTED_IN()
    return Why.ALREADY_BOUND(node=pod.node) if pod.node else None


def _why_not_bound(pod: Pod, node: str, snapshot: Snapshot) -> Reason | None:
    cluster = snapshot.cluster
    if snapshot.now < pod.not_before and not pod.run_now:
        return Why.NOT_RELEASED(until=pod.not_before, now=snapshot.now)
    row = cluster.rows.get(node)
    if row is None or not snapshot.usable()[row]:
        return Why.NOT_TAKING_PODS(node=node)
    only = np.zeros(len(cluster.nodes), dtype=bool)
    only[row] = True
    if not feasible(pod, cluster, only)[row]:
        return Why.DOES_NOT_FIT(node=node, causes=why_not(pod, cluster, only))
    return None if cool_enough(pod, snapshot, only)[row] else Why.TOO_HOT(node=node)


def _why_not_sized(pod: Pod, action: Resize) -> Reason | None:
    asked = action.cpu_request, min(action.cpu_limit, pod.declared_limit)
    # A pod that has withdrawn its consent may still be given back what was taken.
    restores = pod.resized_request is not None or pod.resized_limit is not None
    restores = restores and asked[0] >= pod.cpu_request and asked[1] >= pod.cpu_limit
    if (pod.min_cpu is None and not restores) or pod.control is Control.NONE:
        return Why.NO_CONSENT()
    request, limit = pod.size_within_bounds(*asked)
    same_request = math.isclose(request, asked[0], abs_tol=ROUNDING)
    if same_request and math.isclose(limit, asked[1], abs_tol=ROUNDING):
        return None
    return Why.OUT_OF_BOUNDS(request=request, limit=limit)


def _why_not_grown(pod: Pod, action: Resize, snapshot: Snapshot) -> Reason | None:
    limit = min(action.cpu_limit, pod.declared_limit)
    if limit > pod.cpu_limit and limit > most_cpu(pod, snapshot) + ROUNDING:
        return Why.TOO_HOT(node=pod.node)
    row = snapshot.cluster.rows.get(pod.node or "")
    growth = action.cpu_request - pod.cpu_request
    if row is not None and growth > max(snapshot.cluster.free(CPU)[row], 0.0) + ROUNDING:
        return Why.NO_ROOM_TO_GROW(node=pod.node)
    return None


def _why_not_evicted(pod: Pod, snapshot: Snapshot) -> Reason | None:
    if pod.node is None:
        return Why.NOT_RUNNING()
    if pod.daemon:
        return Why.DAEMON()
    if pod.gang and (gang := snapshot.cluster.gangs.of(pod)).stalled(snapshot.now):
        pod = gang.while_stalled(pod)
    if any(forces_out(each, pod) for each in in_force(snapshot)):
        pod = replace(pod, interruptible=True)
    return Why.STALE() if snapshot.stale else why_protected([pod], snapshot.cluster)
