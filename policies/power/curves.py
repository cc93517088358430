"""How many watts a set of nodes draws, and how many it may."""

import numpy as np

from policies.model.arrays import Floats
from policies.model.cluster import CPU, Cluster
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A battery counts for the power that it could keep up this long, so that the envelope
# shrinks gradually as it empties instead of falling off a cliff.
BATTERY_RESERVE_SECONDS = 900.0


def watts_when_on(cluster: Cluster, load: Floats) -> Floats:
    """Each node's draw if it were on with `load` cores, and its claimed devices, in use."""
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


def modelled_watts(cluster: Cluster) -> Floats:
    """Each node's draw by its profile, in its present state."""
    watts = watts_when_on(cluster, cluster.load)
    for profile, rows in cluster.rows_by_profile().items():
        for state, fixed in (
            (NodeState.OFF, profile.off_watts),
            (NodeState.BOOTING, profile.boot_watts),
            (NodeState.STOPPING, profile.shutdown_watts),
        ):
            watts[rows[cluster.in_state[state][rows]]] = fixed
    return watts


def added_watts(pod: Pod, cluster: Cluster, cores: float | None = None) -> Floats:
    """What each node would draw on top if it were on and took the pod, before PUE."""
    cores = cluster.use(pod) if cores is None else cores
    added = watts_when_on(cluster, cluster.load + cores) - watts_when_on(cluster, cluster.load)
    if pod.extended:
        for profile, rows in cluster.rows_by_profile().items():
            for device in profile.devices:
                step = device.busy_watts - device.idle_watts
                added[rows] += pod.extended.get(device.resource, 0.0) * step
    return added


def site_watts(snapshot: Snapshot) -> float:
    """The envelope's draw with PUE: measured for the nodes that report, modelled for the rest."""
    cluster = snapshot.cluster
    watts = modelled_watts(cluster)
    for name, measured in snapshot.readings.node_watts.items():
        if name in cluster.rows:
            watts[cluster.rows[name]] = measured
    return float(watts[snapshot.members].sum()) * snapshot.envelope.pue


def envelope_watts(snapshot: Snapshot) -> float:
    """The most that the site may draw now: renewable power, the battery and the grid limit."""
    envelope = snapshot.envelope
    watts = snapshot.renewable_watts + envelope.grid_limit_watts
    if envelope.battery is not None:
        lasting = snapshot.battery_wh * 3600 / BATTERY_RESERVE_SECONDS
        watts += min(envelope.battery.max_watts, lasting)
    return watts
