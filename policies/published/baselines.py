"""What clusters run today, as baselines to measure against."""

from policies.model.arrays import Mask
from policies.model.cluster import CPU, MEMORY
from policies.model.snapshot import Snapshot
from policies.nodes.idle import IdleFor
from policies.policy import Policy, Preset
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import emptiest, fullest


def under_half(snapshot: Snapshot) -> Mask:
    """Under 50% requested in CPU and memory and running no job, as cluster-autoscaler has it."""
    cluster = snapshot.cluster
    light = snapshot.usable()
    for resource in (CPU, MEMORY):
        light &= cluster.requested[resource] < cluster.allocatable[resource] / 2
    for node in snapshot.nodes(light):
        if any(pod.is_batch for pod in cluster.pods_on(node.name)):
            light[cluster.rows[node.name]] = False
    return light


PRESETS = {
    "spread": Preset(
        "kube-scheduler's default: the emptiest node, every node on",
        lambda: Policy(by_arrival, emptiest),
    ),
    "autoscale": Preset(
        "The fullest node; drains nodes that stay under half full",
        lambda: Policy(by_arrival, fullest, nodes=(IdleFor(under_half),)),
    ),
}
