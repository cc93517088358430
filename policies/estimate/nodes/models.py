"""The node models together, and how a Snapshot becomes their examples."""

import math

import numpy as np

from policies.estimate.nodes.cpu import NodeCpu, summed
from policies.estimate.nodes.examples import Regression
from policies.estimate.nodes.fulfilment import Fulfilment
from policies.estimate.nodes.watts import NodeWatts
from policies.estimate.score import Report
from policies.model.estimator import Estimator
from policies.model.node import Node
from policies.model.snapshot import Snapshot

# This many nodes of an envelope are sampled this often, in turn, so the cost does not grow with it.
SAMPLED_NODES, SAMPLE_SECONDS = 8, 900.0
# Meters lag, so a node that has just come on is not sampled.
SETTLE_SECONDS = 120.0


class NodeModels:
    def __init__(self) -> None:
        self.cpu, self.watts, self.fulfilment = NodeCpu(), NodeWatts(), Fulfilment()
        self._sampled_at: dict[str | None, float] = {}
        self._turn = 0
        self._load: dict[str, float] = {}  # the share of each node's cores in use

    def observe(self, snapshot: Snapshot, estimator: Estimator) -> None:
        now, cluster = snapshot.now, snapshot.cluster
        if abs(now - self._sampled_at.get(snapshot.envelope.name, -math.inf)) < SAMPLE_SECONDS:
            return
        self._sampled_at[snapshot.envelope.name] = now
        shares = cluster.load / np.maximum(cluster.allocatable["cpu"], 1e-9)
        self._load = dict(zip(cluster.rows, shares.clip(0.0, 1.0).tolist(), strict=True))
        nodes = snapshot.nodes(snapshot.usable())
        for turn in range(self._turn, self._turn + min(SAMPLED_NODES, len(nodes))):
            node = nodes[turn % len(nodes)]
            changed_at = max(node.state_since, node.cap.changed_at if node.cap else 0.0)
            if now - changed_at >= SETTLE_SECONDS and node.name not in cluster.capped:
                self._sample(node, snapshot, estimator)
        self._turn += SAMPLED_NODES

    def load_of(self, node: str) -> float:
        return self._load.get(node, 0.0)

    def regressions(self) -> list[Regression]:
        return [self.cpu, self.fulfilment, *self.watts.curves.values()]

    def reports(self) -> list[Report]:
        return [
            self.cpu.score.report("node_cpu", "cores"),
            self.watts.score().report("node_watts", "watts", self.watts.in_use),
            self.fulfilment.score.report("due_date", "brier"),
        ]

    def _sample(self, node: Node, snapshot: Snapshot, estimator: Estimator) -> None:
        cluster = snapshot.cluster
        pods = cluster.pods_on(node.name)
        if any(cluster.measured_use(pod.key) is None for pod in pods):
            return
        cores = float(cluster.load[cluster.rows[node.name]])
        if not math.isfinite(cores):
            return
        if pods and not any(pod.throttled for pod in pods):
            self.cpu.add(summed(pods, estimator), cores)
        watts = snapshot.readings.node_watts.get(node.name, math.nan)
        for device in node.profile.devices:
            busy = sum(pod.extended.get(device.resource, 0.0) for pod in pods)
            idle = node.extended.get(device.resource, 0.0) - busy
            watts -= busy * device.busy_watts + idle * device.idle_watts
        if 0 < watts < math.inf:
            self.watts.curve(node.profile.watts).add(self._load[node.name], watts)
