"""What a power cap does to a node: it slows every pod alike, until the curve meets the cap."""

import math

import numpy as np

from policies.model.arrays import Floats
from policies.model.cluster import Cluster
from policies.model.node import SPEEDS

# Processors have a lowest frequency, and work that stood still would keep its node on for ever.
LEAST_SPEED = 0.2
# A change of speed smaller than this is not worth counting a node's work afresh.
NOTABLE_SPEED = 0.02


def watts_by_speed(cluster: Cluster, row: int) -> Floats:
    """What a node that is on would draw with its present pods, at each of SPEEDS."""
    node, idle, busy = cluster.nodes[row], 0.0, 0.0
    for device in node.profile.devices:
        if device.resource in cluster.allocatable:
            idle += cluster.allocatable[device.resource][row] * device.idle_watts
            above_idle = device.busy_watts - device.idle_watts
            busy += cluster.requested[device.resource][row] * above_idle
    return node.profile.watts_by_speed(cluster.load[row] / max(node.cpu, 1e-9), idle, busy)


def speed_under(cap_watts: float, by_speed: Floats) -> float:
    return 1.0 if cap_watts >= by_speed[-1] else float(np.interp(cap_watts, by_speed, SPEEDS))


def node_speed(cluster: Cluster, row: int) -> float:
    """The share of full speed at which its pods are expected to run."""
    cap = cluster.nodes[row].cap
    if cap is None or cluster.nodes[row].name not in cluster.capped:
        return 1.0
    return speed_under(cap.counted_watts, watts_by_speed(cluster, row))


def lowest_cap(cluster: Cluster, row: int) -> float:
    """In whole watts, by its profile, its BMC and LEAST_SPEED."""
    if (cap := cluster.nodes[row].cap) is None:
        return math.inf
    slowest = float(np.interp(LEAST_SPEED, SPEEDS, watts_by_speed(cluster, row)))
    return math.ceil(max(cap.least_watts, slowest))


def note_slowed_pods(cluster: Cluster, now: float) -> None:
    """Count the work of pods on capped nodes at their nodes' speed from now on."""
    names = cluster.capped.keys() | {pod.node or "" for pod in cluster.slowed.values()}
    for name in sorted(names & cluster.rows.keys()):
        speed = node_speed(cluster, cluster.rows[name])
        for pod in cluster.pods_on(name):
            if abs(speed - pod.node_speed) > (NOTABLE_SPEED if speed < 1 else 0.0):
                cluster.put_pod(pod.slowed(speed, now))
