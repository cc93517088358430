"""The `thermal` policy: the least heat, plus nodes on, plus nodes switched, all in degrees."""

import math
from dataclasses import dataclass, field

import numpy as np

from policies.estimate.heat.ceiling import cool_enough, watts_with
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOn
from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.nodes.draining import SleepWhen, empty, keep_minimum
from policies.nodes.waking import wake_for_waiting
from policies.policy import Policy
from policies.power.curves import watts_when_on
from policies.published.marconi.optimum import Problem
from policies.scheduling.filters.fit import feasible
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import cheapest, fullest

# The degrees that a pod pays for a node's free CPU, and for its free memory, so that nodes empty.
FULLNESS = 5.0
# Above this a degree costs ever more, or a hot node's fans would make it the cheapest to heat.
HOT_CELSIUS, HOT_WEIGHT = 70.0, 0.1


def thermal() -> Policy:
    rules = (wake_for_waiting, KeepOptimum(), keep_minimum)
    return Policy(by_arrival, coolest, rules=rules, learns=True)


def coolest(pod: Pod, snapshot: Snapshot) -> Floats:
    """A node choice: the whole site's cost with the pod on each node."""
    cluster, on = snapshot.cluster, snapshot.usable()
    problem, watts = problem_of(snapshot), watts_when_on(cluster, cluster.load)
    fits = cool_enough(pod, snapshot, feasible(pod, cluster, np.isfinite(problem.on)))
    if not pod.is_batch and (fits & on).any():
        fits &= on  # a service never waits for a boot if it need not
    loaded, costs = watts_with(pod, snapshot), snapshot.envelope.thermal
    rise = _heat(snapshot, loaded) - _heat(snapshot, watts)
    power = costs.node_cost * (loaded - watts) / _usual_watts(snapshot)[1]
    # Waiting for a boot counts as one more switch, or spares would never be used.
    waiting = ~on * costs.switch_cost
    hosting = problem.on + rise + power + waiting + FULLNESS * fullest(pod, snapshot)
    totals = problem.totals(np.where(fits, hosting, math.inf))
    if fits.any() and not on[best := cheapest(totals, fits, cluster)]:
        totals[np.arange(len(totals)) != best] = math.inf
    return totals


def problem_of(snapshot: Snapshot) -> Problem:
    cluster, costs = snapshot.cluster, snapshot.envelope.thermal
    awake = snapshot.usable() | snapshot.usable(NodeState.BOOTING)
    possible = snapshot.reachable() & ~cluster.in_state[NodeState.STOPPING]
    stays_on = np.array([node.stays_on is not None for node in cluster.nodes], dtype=bool)
    size = np.divide(*_usual_watts(snapshot))
    heat = _heat(snapshot, watts_when_on(cluster, cluster.load))
    on = size * (costs.node_cost + ~awake * costs.switch_cost) + heat
    off = size * awake * costs.switch_cost
    return Problem(
        off=np.where(awake & (stays_on | ~empty(snapshot)), math.inf, off),
        on=np.where(possible, on, math.inf),
        empty=empty(snapshot),
        spare=snapshot.envelope.node_power.spare,
    )


def _usual_watts(snapshot: Snapshot) -> tuple[Floats, float]:
    """Each node's draw at half load, and the envelope's mean, which is what `nodeCost` prices."""
    cluster, members = snapshot.cluster, snapshot.members
    watts = np.maximum(watts_when_on(cluster, cluster.allocatable[CPU] / 2), 1.0)
    return watts, float(watts[members].mean()) if members.any() else 1.0


def _heat(snapshot: Snapshot, watts: Floats) -> Floats:
    """How far each node would rise above the coolest inlet. Nothing without sensors."""
    if snapshot.heat is None:
        return np.zeros(len(watts))
    heat = snapshot.heat.of(snapshot.cluster)
    celsius = heat.ahead(watts)
    rise: Floats = np.maximum(celsius - heat.inlet.min(), 0.0)
    rise += HOT_WEIGHT * np.maximum(celsius - HOT_CELSIUS, 0.0) ** 2
    return rise


@dataclass
class KeepOptimum:
    """The Rule that wakes the best spares, and powers other empty nodes off after `idleAfter`."""

    _wanted: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))

    def __post_init__(self) -> None:
        self._sleep = SleepWhen(lambda snapshot: empty(snapshot) & ~self._wanted)

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        self._wanted = problem_of(snapshot).nodes_on()
        for node in snapshot.nodes(self._wanted & snapshot.usable(NodeState.OFF)):
            transaction.propose(PowerOn(node.name, "nodePower.spare asks for one more node"))
        for node in snapshot.nodes(self._wanted & snapshot.usable() & empty(snapshot)):
            transaction.kept_on[node.name] = f"it {node.stays_on or 'is one of nodePower.spare'}"
        self._sleep(transaction, policy)
