"""All that a policy may know when it decides for one envelope."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from policies.model.arrays import Mask
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.estimator import Estimator
from policies.model.heat import Heat
from policies.model.node import Node, NodeState
from policies.model.plan import Plan, Start
from policies.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Temperatures:
    """One node's sensors, in degrees Celsius."""

    inlet: float | None = None
    cpu: float | None = None
    gpu: float | None = None

    @property
    def hottest(self) -> float | None:
        """Of the chips."""
        if self.cpu is None or self.gpu is None:
            return self.gpu if self.cpu is None else self.cpu
        return max(self.cpu, self.gpu)


@dataclass(frozen=True, slots=True)
class Readings:
    """Present measurements; what is not measured is absent. Pods' CPU use is in the Cluster."""

    renewable_watts: float | None = None
    battery_wh: float | None = None
    node_watts: Mapping[str, float] = field(default_factory=dict)
    gpu_watts: Mapping[str, float] = field(default_factory=dict)  # by node
    temperatures: Mapping[str, Temperatures] = field(default_factory=dict)  # by node


@dataclass(frozen=True, slots=True)
class Peak:
    """The highest mean grid draw of a quarter hour so far in the billing period."""

    watts: float = 0.0
    period_end: float = 0.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float
    cluster: Cluster  # all of it, since a pod's constraints reach across envelopes
    envelope: Envelope
    readings: Readings = field(default_factory=Readings)
    estimator: Estimator = field(default_factory=Estimator)
    plan: Plan | None = None
    planning: bool = False  # a new plan is expected within seconds
    assigned: frozenset[str] | None = None  # the pending pods that are this envelope's; None: all
    stale: bool = False  # the view of the cluster may be out of date
    step_seconds: float = 1.0  # how long until the next chance to act
    heat: Heat | None = None  # None without temperature sensors
    peak: Peak = Peak()
    meter_error_watts: float = 0.0  # how much more the meters show than the profiles give
    # By pod, the cores that a recent lift will let it use before any metric shows that.
    lifted: Mapping[str, float] = field(default_factory=dict)
    # By pending pod, the nodes that were woken for it and turned out unable to hold it.
    woken_in_vain: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def members(self) -> Mask:
        return self.cluster.members(self.envelope.name)

    def usable(self, state: NodeState = NodeState.ON) -> Mask:
        """The envelope's nodes that are in a state and that nobody else has taken out of use."""
        return self.members & self.cluster.available & self.cluster.in_state[state]

    def awake(self) -> Mask:
        return self.usable() | self.usable(NodeState.BOOTING)

    def empty(self) -> Mask:
        """All nodes that run nothing but their daemons."""
        return self.cluster.workloads < 1

    def reachable(self) -> Mask:
        """Those that are on or could be soon: not backed off, such as after a failed boot."""
        reachable = self.members & self.cluster.available
        for node in self.nodes(self.usable(NodeState.OFF)):
            reachable[self.cluster.rows[node.name]] = self.now >= node.retry_at
        return reachable

    def nodes(self, mask: Mask) -> list[Node]:
        return [self.cluster.nodes[row] for row in np.flatnonzero(mask).tolist()]

    def waiting(self) -> list[Pod]:
        pending = self.cluster.pending
        if self.assigned is None:
            return list(pending.values())
        if len(self.assigned) == 1:  # the usual arrival, which a backlog must not slow
            return [pending[key] for key in self.assigned if key in pending]
        return [pod for key, pod in pending.items() if key in self.assigned]

    def unplanned(self) -> list[Pod]:
        """The waiting pods for which the plan has no start, in no order."""
        pending, known = self.cluster.pending, self.plan.starts if self.plan else {}
        keys = pending if self.assigned is None else self.assigned
        return [pending[key] for key in keys if key not in known and key in pending]

    def planned(self, pod: Pod) -> Start | None:
        return self.plan.starts.get(pod.key) if self.plan else None

    def runs_here(self, pod: Pod) -> bool:
        row = self.cluster.rows.get(pod.node or "")
        return row is not None and bool(self.members[row])

    def running(self) -> list[Pod]:
        pods_on = self.cluster.pods_on
        return [pod for node in self.nodes(self.members) for pod in pods_on(node.name)]

    @property
    def renewable_watts(self) -> float:
        """Measured, else forecast, else none."""
        if self.readings.renewable_watts is not None:
            return self.readings.renewable_watts
        forecast = self.envelope.renewable
        return 0.0 if forecast is None else forecast.at(self.now)

    @property
    def battery_wh(self) -> float:
        """The charge that may be spent. A battery that reports nothing counts as empty."""
        if self.envelope.battery is None or self.readings.battery_wh is None:
            return 0.0
        return max(self.readings.battery_wh - self.envelope.battery.reserve_wh, 0.0)
