"""What a site draws and may draw. The guard, the status, the metrics and every policy read this.

Power counts as freed only once that is confirmed: a throttled pod draws by its old limit until
the kubelet reports the new one, an evicted pod draws until it is gone, and a power cap counts once
it has been read back.
"""

import math
from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Battery
from policies.model.node import Node, NodeState
from policies.model.pod import CPU, PRESSING, Pod
from policies.model.snapshot import Snapshot
from policies.power.curtailing import steering_limit
from policies.power.curves import boot_watts, under_caps, watts_in_state, watts_when_on, watts_with

# A battery counts for the power that it could keep up this long, so that the envelope
# shrinks gradually as it empties instead of falling off a cliff.
BATTERY_RESERVE_SECONDS = 900.0


def battery_watts(battery: Battery, spendable_wh: Floats | float) -> Floats:
    """What a battery adds to the envelope at each charge."""
    lasting = np.asarray(spendable_wh) * 3600 / BATTERY_RESERVE_SECONDS
    watts: Floats = np.clip(lasting, 0.0, battery.max_watts)
    return watts


class _Nodes(NamedTuple):
    version: int  # of the Cluster
    load: Floats
    when_on: Floats  # without power caps
    in_state: Floats


class Ledger:
    """It follows the Snapshot's Cluster as that changes. Watts include PUE, unless by node."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        envelope = snapshot.envelope
        self.grid_limit_watts = envelope.grid_limit_at(snapshot.now)
        steering = steering_limit(snapshot)
        self.limited = math.isfinite(steering)
        own = self.own_watts if self.limited else 0.0
        # The most that the site may draw now, and the less that it keeps to around a curtailment.
        self.entitled_watts = own + self.grid_limit_watts
        self.allowed_watts = own + steering
        self._known: _Nodes | None = None

    @property
    def own_watts(self) -> float:
        """What the site can draw without the grid."""
        snapshot, battery = self.snapshot, self.snapshot.envelope.battery
        stored = float(battery_watts(battery, snapshot.battery_wh)) if battery else 0.0
        return snapshot.renewable_watts + stored

    @property
    def node_load(self) -> Floats:
        """The cores in use on each node."""
        return self._nodes().load

    @property
    def modelled_by_node(self) -> Floats:
        return self._nodes().in_state

    @property
    def measured_by_node(self) -> Floats:
        """NaN for a node that reports nothing."""
        meters = self.snapshot.readings.node_watts
        names = self.snapshot.cluster.rows
        if not meters:
            return np.full(len(names), np.nan)
        return np.array([meters.get(name, np.nan) for name in names], dtype=float)

    @property
    def drawn_by_node(self) -> Floats:
        measured = self.measured_by_node
        return np.where(np.isnan(measured), self.modelled_by_node, measured)

    def total(self, by_node: Floats) -> float:
        """The sum over the site's nodes, with PUE."""
        return float(by_node[self.snapshot.members].sum()) * self.snapshot.envelope.pue

    @property
    def modelled_watts(self) -> float:
        return self.total(self.modelled_by_node)

    @property
    def drawn_watts(self) -> float:
        """Measured for the nodes that report, and modelled for the rest."""
        return self.total(self.drawn_by_node)

    @property
    def committed_watts(self) -> float:
        """What the site will draw once booting nodes are up and lifted pods have sped up.

        Meters lag, so they only correct the model: what was just decided is always modelled.
        """
        nodes, booting = self._nodes(), self.snapshot.cluster.in_state[NodeState.BOOTING]
        watts = np.maximum(nodes.in_state, nodes.when_on * booting)
        pods, lifted = self.snapshot.cluster.pods, self.snapshot.lifted.items()
        unseen = sum(self._growth_watts(pods[key], cores) for key, cores in lifted if key in pods)
        return self.total(watts) + self.snapshot.meter_error_watts + unseen

    @property
    def headroom_watts(self) -> float:
        return self.allowed_watts - self.committed_watts

    @property
    def withheld_watts(self) -> float:
        """What the site would draw on top, but for the caps that are there for want of power."""
        return sum(
            self.withheld_on(node, node.cap.counted_watts)
            for node in self.snapshot.cluster.capped.values()
            if node.cap and node.envelope == self.snapshot.envelope.name
        )

    def withheld_on(self, node: Node, cap_watts: float, more_watts: float = 0.0) -> float:
        """What such a cap takes from a node, if its pods wanted `more_watts` at the site."""
        if node.cap is None or node.is_down:
            return 0.0
        pue, row = self.snapshot.envelope.pue, self.snapshot.cluster.rows[node.name]
        wanted = min(float(self._nodes().when_on[row]) + more_watts / pue, node.cap.standing_watts)
        return max(wanted - cap_watts, 0.0) * pue

    def capping_watts(self, node: Node, cap_watts: float) -> float:
        """What raising a node's cap would add."""
        if node.cap is None or node.is_down:
            return 0.0
        nodes, row = self._nodes(), self.snapshot.cluster.rows[node.name]
        drawn = min(float(nodes.when_on[row]), cap_watts, node.cap.own_watts)
        return (drawn - float(nodes.in_state[row])) * self.snapshot.envelope.pue

    def running_watts(self, pod: Pod) -> Floats:
        """What a pending pod would add on each node, if that were on."""
        cluster, nodes = self.snapshot.cluster, self._nodes()
        with_pod = watts_with(pod, cluster, nodes.load + cluster.use(pod))
        return (with_pod - nodes.when_on) * self.snapshot.envelope.pue

    def starting_watts(self, pod: Pod | None) -> Floats:
        """What a pending pod would add on each node, with the waking of one that is off."""
        cluster, nodes, pue = self.snapshot.cluster, self._nodes(), self.snapshot.envelope.pue
        added = np.zeros(len(cluster.nodes)) if pod is None else self.running_watts(pod)
        off = cluster.in_state[NodeState.OFF]
        if not off.any():
            return added
        awake = np.maximum(nodes.when_on * pue + added, boot_watts(cluster) * pue)
        return np.where(off, awake - nodes.in_state * pue, added)

    def lifting_watts(self, pod: Pod, limit: float) -> float:
        """What raising a running pod's limit would add: nothing, unless that holds it back."""
        cluster = self.snapshot.cluster
        pressing = cluster.use(pod) + cluster.unconfirmed_use(pod) >= PRESSING * pod.cpu_limit
        return self._watts_up_to(pod, min(pod.peak_cpu, limit)) if pressing else 0.0

    def watts_between(self, row: int, load: float, more: float) -> float:
        """What `more` cores add to a node on which `load` are in use; negative for fewer."""
        node = self.snapshot.cluster.nodes[row]
        if node.cpu <= 0 or node.is_down:  # pods that linger on it draw nothing
            return 0.0
        at = node.profile.watts_at_one
        return (at((load + more) / node.cpu) - at(load / node.cpu)) * self.snapshot.envelope.pue

    def _growth_watts(self, pod: Pod, cores: float) -> float:
        here = self.snapshot.runs_here(pod)
        return self._watts_up_to(pod, min(cores, pod.cpu_limit)) if here else 0.0

    def _watts_up_to(self, pod: Pod, cores: float) -> float:
        cluster = self.snapshot.cluster
        row = cluster.rows[pod.node or ""]
        more = max(cores - cluster.use(pod) - cluster.unconfirmed_use(pod), 0.0)
        return self.watts_between(row, float(self.node_load[row]), more)

    def _nodes(self) -> _Nodes:
        cluster = self.snapshot.cluster
        if self._known is None or self._known.version != cluster.version:
            load = cluster.load + np.maximum(cluster.awaited(CPU), 0.0)
            for pod in cluster.releasing.values():
                if pod.limit_in_force is not None and pod.node in cluster.rows:
                    load[cluster.rows[pod.node]] += cluster.unconfirmed_use(pod)
            when_on = watts_when_on(cluster, load)
            in_state = watts_in_state(cluster, under_caps(cluster, when_on))
            self._known = _Nodes(cluster.version, load, when_on, in_state)
        return self._known
