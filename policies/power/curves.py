"""Each node's draw by its profile, before PUE, as an array over the Cluster's rows."""

import numpy as np

from policies.model.arrays import Floats
from policies.model.cluster import CPU, Cluster
from policies.model.node import NodeState
from policies.model.pod import Pod


def watts_when_on(cluster: Cluster, load: Floats) -> Floats:
    """If it were on with `load` cores, and its claimed devices, in use."""
    share = np.minimum(load / np.maximum(cluster.allocatable[CPU], 1e-9), 1.0)
    watts = np.zeros(len(cluster.nodes))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = profile.watts_at(share[rows])
        for device in profile.devices:
            if device.resource in cluster.allocatable:
                busy = cluster.requested[device.resource][rows]
                idle = cluster.allocatable[device.resource][rows] - busy
                watts[rows] += busy * device.busy_watts + idle * device.idle_watts
    return watts


def watts_in_state(cluster: Cluster, when_on: Floats) -> Floats:
    """In its present state, given what it draws when it is on."""
    watts = when_on.copy()
    for profile, rows in cluster.rows_by_profile().items():
        for state, fixed in (
            (NodeState.OFF, profile.off_watts),
            (NodeState.BOOTING, profile.boot_watts),
            (NodeState.STOPPING, profile.shutdown_watts),
        ):
            watts[rows[cluster.in_state[state][rows]]] = fixed
    return watts


def under_caps(cluster: Cluster, watts: Floats) -> Floats:
    """The same draws, each held to the power cap that counts for its node."""
    if cluster.capped:
        watts = watts.copy()
    for name, node in cluster.capped.items():
        if node.cap:
            watts[cluster.rows[name]] = min(watts[cluster.rows[name]], node.cap.counted_watts)
    return watts


def watts_with(pod: Pod, cluster: Cluster, load: Floats, device_share: float = 1.0) -> Floats:
    """`watts_when_on` with the pod's devices claimed too. `load` includes its cores."""
    watts = watts_when_on(cluster, load)
    if pod.extended:
        for profile, rows in cluster.rows_by_profile().items():
            watts[rows] += profile.device_watts(pod.extended, device_share)
    return watts


def boot_watts(cluster: Cluster) -> Floats:
    watts = np.zeros(len(cluster.nodes))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = profile.boot_watts
    return watts


def watts_per_core(cluster: Cluster) -> Floats:
    """At full load, with any GPUs idle, which makes their node the last choice for other work."""
    watts = np.zeros(len(cluster.nodes))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = profile.watts[-1]
        for device in profile.devices:
            if device.resource in cluster.allocatable:
                watts[rows] += device.idle_watts * cluster.allocatable[device.resource][rows]
    return watts / np.maximum(cluster.allocatable[CPU], 1e-9)
