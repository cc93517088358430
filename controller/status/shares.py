"""Whose a site's draw is.

A pod has what its CPU use adds to its node's draw, all that its devices draw, and of the node's
draw at rest the share that it holds of the CPUs. What no pod has is idle.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from controller.api.accounts import IDLE
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger

Weights = defaultdict[str, float]  # by namespace


class Share(NamedTuple):
    """Parts of the whole site's draw."""

    drawn: float
    measured: float = 0.0


def namespace_shares(snapshot: Snapshot) -> dict[str, Share]:
    cluster, ledger = snapshot.cluster, Ledger(snapshot)
    watts, has_meter = ledger.drawn_by_node, ~np.isnan(ledger.measured_by_node)
    total = float(watts[snapshot.members & (watts > 0)].sum())
    drawn, measured = Weights(float), Weights(float)
    for node in snapshot.nodes(snapshot.members & (watts > 0)):
        row = cluster.rows[node.name]
        uses = [] if node.is_down else [(p, cluster.use(p)) for p in cluster.pods_on(node.name)]
        gpu_watts = snapshot.readings.gpu_watts.get(node.name) if has_meter[row] else None
        for namespace, amount in _split(node, uses, float(watts[row]), gpu_watts).items():
            drawn[namespace] += amount / total
            measured[namespace] += amount / total if has_meter[row] else 0.0
    return {name: Share(share, measured[name]) for name, share in drawn.items() if share > 0}


def _split(
    node: Node, uses: list[tuple[Pod, float]], watts: float, gpu_watts: float | None
) -> Weights:
    """The profile gives the proportions. Meters give the whole, and the GPUs' part of it."""
    if not uses or node.cpu <= 0:
        return Weights(float, {IDLE: watts})
    host, devices = _host_watts(node, uses), _device_watts(node, [pod for pod, _ in uses])
    if gpu_watts is None:
        gpu_watts = watts * sum(devices.values()) / (sum(host.values()) + sum(devices.values()))
    elif not any(devices.values()):  # the profile does not list them
        for pod, _ in uses:
            devices[pod.namespace] += sum(n for name, n in pod.extended.items() if "gpu" in name)
    gpu_watts = min(max(gpu_watts, 0.0), watts)
    split = Weights(float)
    for weights, amount in ((host, watts - gpu_watts), (devices, gpu_watts)):
        for namespace, share in _proportions(weights).items():
            split[namespace] += share * amount
    return split


def _host_watts(node: Node, uses: list[tuple[Pod, float]]) -> Weights:
    load = sum(cores for _, cores in uses)
    held = [max(pod.cpu_request, cores) for pod, cores in uses]
    at_rest = node.profile.watts[0] or 1e-6  # without a profile, all goes by what is held
    added = max(node.profile.watts_at_one(load / node.cpu) - at_rest, 0.0)
    per_held, per_used = at_rest / max(node.cpu, sum(held)), added / load if load > 0 else 0.0
    weights = Weights(float, {IDLE: per_held * max(node.cpu - sum(held), 0.0)})
    for (pod, cores), holds in zip(uses, held, strict=True):
        weights[pod.namespace] += holds * per_held + cores * per_used
    return weights


def _device_watts(node: Node, pods: list[Pod]) -> Weights:
    weights = Weights(float)
    for device in node.profile.devices:
        free = node.extended.get(device.resource, 0.0)
        for pod in pods:
            units = pod.extended.get(device.resource, 0.0)
            weights[pod.namespace] += units * device.busy_watts
            free -= units
        weights[IDLE] += max(free, 0.0) * device.idle_watts
    return weights


def _proportions(weights: Mapping[str, float]) -> dict[str, float]:
    whole = sum(weights.values())
    return {key: weight / whole for key, weight in weights.items()} if whole else {IDLE: 1.0}
