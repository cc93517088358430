"""The site's draw as throttling must see it: ahead of its meters, and pod by pod."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from policies.model.cluster import CPU
from policies.model.node import Node, NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.curves import modelled_watts, site_watts

# Meters and CPU metrics show a change within this long.
LAG_SECONDS = 60.0
# The model's error is remembered over about this long.
ERROR_MEMORY_SECONDS = 600.0
# A node that stops within this long is as good as off; a slower one is throttled around.
PROMPT_SECONDS = 10.0


@dataclass
class Gauge:
    """Corrects the model by the meters, without mistaking their lag for the model's error.

    A reading reflects some moment of the last minute. Taken at face value just after a
    throttle, it would say that nothing was saved, and the same watts would be cut again.
    """

    modelled: deque[tuple[float, float]] = field(default_factory=deque)  # (time, watts)
    usual_error: float | None = None

    def correction(self, snapshot: Snapshot) -> float:
        """The watts to add to the model's."""
        if not snapshot.readings.node_watts:
            return 0.0
        since = snapshot.now - self.modelled[-1][0] if self.modelled else 0.0
        self.note(snapshot)
        recent = [watts for _, watts in self.modelled]
        measured = site_watts(snapshot)
        usual = measured - recent[-1] if self.usual_error is None else self.usual_error
        error = min(max(usual, measured - max(recent)), measured - min(recent))
        self.usual_error = usual + (error - usual) * min(since / ERROR_MEMORY_SECONDS, 1.0)
        return error

    def note(self, snapshot: Snapshot) -> None:
        """Remember what the model says now, which a later reading may reflect."""
        if not snapshot.readings.node_watts:
            return
        watts = float(modelled_watts(snapshot.cluster)[snapshot.members].sum())
        self.modelled.append((snapshot.now, watts * snapshot.envelope.pue))
        while self.modelled[0][0] < snapshot.now - LAG_SECONDS:
            self.modelled.popleft()


class Draw:
    """A tally of the site's watts, for trying out changes in CPU use one at a time."""

    def __init__(self, snapshot: Snapshot, correction: float, unseen: Mapping[str, float]) -> None:
        """`unseen` has the cores that pods are expected to use before any metric shows it."""
        self._cluster = cluster = snapshot.cluster
        self._pue = snapshot.envelope.pue
        self._unseen = unseen
        self._load: list[float] = cluster.load.tolist()
        by_node = modelled_watts(cluster)
        self.watts = float(by_node[snapshot.members].sum()) * self._pue + correction
        self.pods: list[Pod] = []
        self.leaving_watts = 0.0  # still drawn, but left out of `watts` as it is about to end
        for row in np.flatnonzero(snapshot.members).tolist():
            node = cluster.nodes[row]
            if _nearly_off(node, snapshot):
                saved = (float(by_node[row]) - node.profile.off_watts) * self._pue
                self.watts -= saved
                self.leaving_watts += saved
                continue
            for pod in cluster.pods_on(node.name):
                self._count(pod)

    def use(self, pod: Pod) -> float:
        use = self._cluster.use(pod)
        return max(use, min(self._unseen.get(pod.key, 0.0), pod.cpu_limit))

    def cost(self, pod: Pod, cores: float) -> float:
        """The watts that `cores` more would add on the pod's node; negative for fewer."""
        row = self._cluster.rows[pod.node or ""]
        load = self._load[row]
        return (self._node_watts(row, load + cores) - self._node_watts(row, load)) * self._pue

    def change(self, pod: Pod, cores: float) -> None:
        self.watts += self.cost(pod, cores)
        self._load[self._cluster.rows[pod.node or ""]] += cores

    def cores_within(self, pod: Pod, low: float, high: float, watts: float) -> float:
        """The greatest change, from `low` to `high` cores, that leaves the site within `watts`."""
        if self.watts + self.cost(pod, high) <= watts:
            return high
        for _ in range(16):
            middle = (low + high) / 2
            if self.watts + self.cost(pod, middle) <= watts:
                low = middle
            else:
                high = middle
        return low

    def device_watts(self, pod: Pod) -> float:
        """What its GPUs and the like draw above idle, which only stopping it saves."""
        devices = self._cluster.node(pod.node or "").profile.devices
        return self._pue * sum(
            pod.extended.get(each.resource, 0.0) * (each.busy_watts - each.idle_watts)
            for each in devices
        )

    def _count(self, pod: Pod) -> None:
        if pod.terminating:
            before = self.watts
            self.change(pod, -self._cluster.use(pod))
            self.watts -= self.device_watts(pod)
            self.leaving_watts += before - self.watts
            return
        self.pods.append(pod)
        if pod.key in self._unseen:
            self.change(pod, self.use(pod) - self._cluster.use(pod))

    def _node_watts(self, row: int, load: float) -> float:
        curve = self._cluster.nodes[row].profile.watts
        cores = float(self._cluster.allocatable[CPU][row])
        if len(curve) < 2 or cores <= 0:
            return curve[0]
        position = min(max(load / cores, 0.0), 1.0) * (len(curve) - 1)
        step = min(int(position), len(curve) - 2)
        return curve[step] + (curve[step + 1] - curve[step]) * (position - step)


def _nearly_off(node: Node, snapshot: Snapshot) -> bool:
    if node.state not in (NodeState.DRAINING, NodeState.STOPPING):
        return False
    prompt = max(PROMPT_SECONDS, snapshot.step_seconds)
    empty = snapshot.cluster.workloads[snapshot.cluster.rows[node.name]] < 1
    on_time = snapshot.now - node.state_since <= prompt
    return bool(empty) and on_time and node.profile.shutdown_seconds <= prompt
