"""Which nodes of each kind the program's node counts fall on."""

import math
from dataclasses import replace

import numpy as np

from policies.adaptive.fleet import USEFUL_LOAD, Kind
from policies.adaptive.plan import NodePlan
from policies.adaptive.program import Problem, Solution
from policies.model.arrays import Floats
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot

# Services leave cores idle that only jobs can use, so they get nodes enough to fill this share.
SERVICES_SHARE = 0.85
# Moving a full node's services counts as much as this much idling.
MOVING_SECONDS = 24 * 3600.0


def node_plans(
    snapshot: Snapshot, problem: Problem, solution: Solution, busy: Floats, most: Floats | None
) -> dict[str, NodePlan]:
    """The nodes that would be hardest to empty are the ones that are wanted longest.

    `most` is given where power is short: the watts for nodes that are on, in each slot.
    """
    plans = {}
    held = busy @ np.diff(problem.edges)  # by row: what emptying it would take, in seconds
    unhoused = 1.0  # the share of the services that has no node yet
    for index, kind in enumerate(problem.kinds):
        nodes, cores = solution.nodes[index], solution.cores[index]
        ceiling = max(kind.best_cores, cores[0] / nodes[0] if nodes[0] > 1e-6 else 0.0)
        fill = max(room.fixed / max(room.per_node[index], 1e-9) for room in problem.rooms)
        homes = min(math.ceil(unhoused * fill / SERVICES_SHARE), len(kind.rows))
        unhoused = max(unhoused - homes * SERVICES_SHARE / fill, 0.0) if fill else 0.0
        served = {row: _served(snapshot, row, kind) for row in kind.rows.tolist()}
        held[kind.rows] += MOVING_SECONDS * np.array(list(served.values()))
        for rank, row in enumerate(_ranked(snapshot, served, held, homes)):
            plans[row] = NodePlan(
                index, np.clip(nodes - rank, 0, 1), ceiling, rank < homes, served[row] > 0
            )
    if most is not None:
        plans = _within(most, plans, held, problem.kinds)
    return {snapshot.cluster.nodes[row].name: plan for row, plan in plans.items()}


def _within(
    most: Floats, plans: dict[int, NodePlan], held: Floats, fleet: list[Kind]
) -> dict[int, NodePlan]:
    """Want no node from the first slot in which there is not the power to give it a useful load.

    With more work than power the program plans over the limit, and wants nodes for all of it. Were
    those kept on, their idle draw would take the power that the work needs.
    """

    def claim(row: int) -> tuple[float, ...]:
        plan = plans[row]
        return plan.for_services, held[row], -plan.kind, plan.wanted.sum()

    within, watts = dict(plans), 0.0
    least_yet = np.minimum.accumulate(most)
    for rank, row in enumerate(sorted(plans, key=claim, reverse=True)):
        plan, kind = plans[row], fleet[plans[row].kind]
        watts += kind.idle_watts + USEFUL_LOAD * kind.full_cores * kind.watts_per_core_below
        if rank and not plan.for_services:
            carried = watts <= least_yet
            within[row] = replace(plan, wanted=plan.wanted * carried, closed=not carried[0])
    return within


def _ranked(snapshot: Snapshot, served: dict[int, float], held: Floats, homes: int) -> list[int]:
    cluster, rows = snapshot.cluster, list(served)
    fullest = {row for row in sorted(rows, key=lambda row: -served[row])[:homes] if served[row]}

    def claim(row: int) -> tuple[float, ...]:
        node = cluster.nodes[row]
        awake = node.state in (NodeState.ON, NodeState.BOOTING)
        wakeable = node.state is NodeState.OFF and node.retry_at <= snapshot.now
        rested = -len(node.powered_off_at)
        load = cluster.load[row]
        return bool(node.stays_on), row in fullest, held[row], load, awake, wakeable, rested

    return sorted(rows, key=claim, reverse=True)


def _served(snapshot: Snapshot, row: int, kind: Kind) -> float:
    """The share of a node that services hold."""
    cluster = snapshot.cluster
    pods = cluster.pods_on(cluster.nodes[row].name)
    services = [pod for pod in pods if not (pod.is_batch or pod.daemon)]
    return max(
        sum(pod.cpu_request for pod in services) / kind.cores,
        sum(pod.memory_bytes for pod in services) / max(kind.memory_bytes, 1.0),
    )
