"""Which nodes the services live on, and which nodes the program's counts fall on."""

import math

import numpy as np

from policies.adaptive.fleet import Kind
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import NodePlans
from policies.adaptive.program import Room, Solution
from policies.model.arrays import Floats, Mask
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot

# Services hold memory and leave cores idle. Where jobs keep nodes on anyway, services take only
# this share of each, so that jobs can fill the cores.
SHARE_BESIDE_JOBS = 0.6


def service_nodes(
    snapshot: Snapshot, fleet: list[Kind], rooms: list[Room], steady_cores: float
) -> Mask:
    """The most efficient nodes that hold the services and make up `minOn`.

    Within a kind they are those that hold the most services already, as each move is an outage.
    """
    cluster, chosen = snapshot.cluster, np.zeros(len(snapshot.cluster.nodes), dtype=bool)
    anchored = int(np.count_nonzero(snapshot.usable() & (cluster.anchors > 0)))
    unhoused, missing = 1.0, snapshot.envelope.node_power.min_on - anchored
    placing = any(not pod.is_batch for pod in snapshot.waiting())
    for index, kind in enumerate(fleet):
        served = np.array([_served(snapshot, row, kind) for row in kind.rows.tolist()])
        fill = max(room.fixed / room.per_node[index] for room in rooms)
        # Rounding up where services are already, and down where not, keeps them from moving.
        busy = steady_cores / kind.best_cores
        anyway = max(min(round(busy), int(np.count_nonzero(served))), int(busy) * placing)
        spread = min(math.ceil(unhoused * fill / SHARE_BESIDE_JOBS), anyway)
        count = max(math.ceil(unhoused * fill / PARAMETERS.packing), spread, missing)
        count = min(count, len(kind.rows))
        on = cluster.in_state[NodeState.ON][kind.rows]
        order = np.lexsort((-cluster.load[kind.rows], ~on, -served, cluster.anchors[kind.rows] < 1))
        chosen[kind.rows[order[:count]]] = True
        unhoused -= count * PARAMETERS.packing / max(fill, 1e-9)
        missing -= count
        if unhoused <= 0 and missing <= 0:
            break
    return chosen


def node_plans(
    snapshot: Snapshot, fleet: list[Kind], solution: Solution, held: Floats, for_services: Mask
) -> NodePlans:
    """The nodes that are `held` longest by their pods are the ones that are wanted longest."""
    cluster, rows, shares, ceilings = snapshot.cluster, [], [], []

    def claim(row: int) -> tuple[float, ...]:
        node = cluster.nodes[row]
        awake = node.state in (NodeState.ON, NodeState.BOOTING)
        wakeable = node.state is NodeState.OFF and node.retry_at <= snapshot.now
        return held[row], cluster.load[row], awake, wakeable, -len(node.powered_off_at)

    for kind, nodes, cores in zip(fleet, solution.nodes, solution.cores, strict=True):
        rows += sorted(kind.rows.tolist(), key=claim, reverse=True)
        shares.append(np.clip(nodes - np.arange(len(kind.rows))[:, None], 0, 1))
        ceiling = np.maximum(kind.best_cores, cores / np.maximum(nodes, 1e-6))
        ceilings.append(np.tile(np.append(ceiling, kind.best_cores), (len(kind.rows), 1)))
    wanted = np.vstack(shares)
    # Past the horizon it is as likely wanted as not, if it still is at its end.
    wanted = np.column_stack([wanted, np.where(for_services[rows], 1.0, wanted[:, -1] / 2)])
    names = [cluster.nodes[row].name for row in rows]
    return NodePlans(names, wanted, np.vstack(ceilings), for_services[rows])


def _served(snapshot: Snapshot, row: int, kind: Kind) -> float:
    """The share of a node that services hold."""
    cluster = snapshot.cluster
    pods = cluster.pods_on(cluster.nodes[row].name)
    services = [pod for pod in pods if not (pod.is_batch or pod.daemon)]
    return max(
        sum(pod.cpu_request for pod in services) / kind.free_cores,
        sum(pod.memory_bytes for pod in services) / kind.free_memory_bytes,
    )
