"""What makes each kind of action unsafe. Every function gives the reason, or None."""

import math

import numpy as np

from policies.estimate.heat.ceiling import cool_enough, most_cpu
from policies.framework.disruption import why_not_drainable, why_protected
from policies.model.actions import Action, Bind, Evict, Hold, PowerOff, PowerOn, Resize
from policies.model.cluster import CPU
from policies.model.estimator import DAY_SECONDS
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import clock
from policies.scheduling.filters.fit import ROUNDING, feasible, why_not

STALE = "the view of the cluster is stale"


def refusal(action: Action, snapshot: Snapshot) -> str | None:
    cluster = snapshot.cluster
    if isinstance(action, PowerOn | PowerOff):
        row = cluster.rows.get(action.node)
        if row is None or not snapshot.members[row]:
            return f"{action.node} is not a node of this envelope"
        check = why_not_on if isinstance(action, PowerOn) else why_not_off
        return check(cluster.nodes[row], snapshot)
    pod = cluster.pods.get(action.pod)
    if pod is None or pod.terminating:
        return f"{action.pod} is gone"
    match action:
        case Bind():
            return _why_not_held(pod) or _why_not_bound(pod, action.node, snapshot)
        case Hold():
            return _why_not_held(pod)
        case Resize():
            return _why_not_resized(pod, action, snapshot)
        case Evict():
            return _why_not_evicted(pod, snapshot)


def why_not_on(node: Node, snapshot: Snapshot) -> str | None:
    if node.state is NodeState.DRAINING:
        return None
    if node.state is not NodeState.OFF:
        return f"it is {node.state}"
    if node.unavailable:
        return f"it {node.unavailable}"
    if snapshot.now < node.retry_at:
        return f"it is left alone until {clock(node.retry_at, snapshot.now)}"
    booting = np.count_nonzero(snapshot.usable(NodeState.BOOTING))
    if booting >= snapshot.envelope.node_power.max_booting:
        return f"{booting} nodes are booting already"
    return None


def why_not_off(node: Node, snapshot: Snapshot) -> str | None:
    rules, now = snapshot.envelope.node_power, snapshot.now
    if node.state is not NodeState.ON:
        return f"it is {node.state}"
    if reason := node.stays_on or node.unavailable:
        return f"it {reason}"
    if snapshot.stale:
        return STALE
    if now < node.retry_at:
        return f"it is left on until {clock(node.retry_at, now)}"
    if np.count_nonzero(snapshot.usable()) <= rules.min_on:
        return f"nodePower.minOn keeps {rules.min_on} on"
    cycles = sum(now - time < DAY_SECONDS for time in node.powered_off_at)
    if cycles >= rules.max_cycles_per_day:
        return f"it has used its {cycles} power cycles of the last 24 hours"
    draining = np.count_nonzero(snapshot.members & snapshot.cluster.in_state[NodeState.DRAINING])
    if draining >= math.ceil(rules.max_draining * np.count_nonzero(snapshot.members) - ROUNDING):
        return f"the budget of {draining} draining at once is in use"
    return why_not_drainable(snapshot, node.name)


def _why_not_held(pod: Pod) -> str | None:
    if pod.control is Control.NONE:
        return "it has not opted in"
    return f"it is already bound to {pod.node}" if pod.node else None


def _why_not_bound(pod: Pod, node: str, snapshot: Snapshot) -> str | None:
    cluster = snapshot.cluster
    if snapshot.now < pod.not_before and not pod.run_now:
        return f"it is not released until {clock(pod.not_before, snapshot.now)}"
    row = cluster.rows.get(node)
    if row is None or not snapshot.usable()[row]:
        return f"{node} is not taking pods"
    only = np.zeros(len(cluster.nodes), dtype=bool)
    only[row] = True
    if not feasible(pod, cluster, only)[row]:
        return f"it does not fit {node}: {why_not(pod, cluster, only)}"
    if not cool_enough(pod, snapshot, only)[row]:
        return f"{node} would be over the temperature ceiling"
    return None


def _why_not_resized(pod: Pod, action: Resize, snapshot: Snapshot) -> str | None:
    request, limit = action.cpu_request, min(action.cpu_limit, pod.declared_limit)
    # A pod that has withdrawn its consent may still be given back what was taken.
    restores = pod.resized_request is not None or pod.resized_limit is not None
    restores = restores and request >= pod.cpu_request and limit >= pod.cpu_limit
    if (pod.min_cpu is None and not restores) or pod.control is Control.NONE:
        return "it has not consented to resizing"
    floor = pod.min_cpu or 0.0
    if not min(floor, pod.cpu) - ROUNDING <= request <= min(pod.cpu, limit) + ROUNDING:
        return "its request must lie between min-cpu and both its limit and what it declared"
    if limit < min(floor, pod.declared_limit) - ROUNDING:
        return "its limit must not go below min-cpu"
    if pod.guaranteed and abs(limit - request) > ROUNDING:
        return "a Guaranteed pod's request must equal its limit"
    if pod.keeps_request and request < pod.cpu_request - ROUNDING:
        return "an autoscaler reads its request"
    if limit > pod.cpu_limit and limit > most_cpu(pod, snapshot) + ROUNDING:
        return f"{pod.node} would be over the temperature ceiling"
    row = snapshot.cluster.rows.get(pod.node or "")
    growth = request - pod.cpu_request
    if row is not None and growth > max(snapshot.cluster.free(CPU)[row], 0.0) + ROUNDING:
        return f"{pod.node} has no room for the larger request"
    return None


def _why_not_evicted(pod: Pod, snapshot: Snapshot) -> str | None:
    if pod.node is None:
        return "it is not running"
    if pod.daemon:
        return "it belongs to its node"
    return STALE if snapshot.stale else why_protected([pod], snapshot.cluster)
