"""The `thermal` policy: the least heat, plus nodes on, plus nodes switched, all in degrees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from policies.estimate.heat.ceiling import cool_enough, expected_watts_with
from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.nodes.idle import IdleFor
from policies.policy import Keep, NodeWish, Policy, Wake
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
    return Policy(by_arrival, coolest, nodes=(KeepOptimum(),), learns=True)


def coolest(pod: Pod, snapshot: Snapshot) -> Floats:
    """The score: the whole site's cost with the pod on each node."""
    cluster, on = snapshot.cluster, snapshot.usable()
    problem, watts = problem_of(snapshot), watts_when_on(cluster, cluster.load)
    fits = cool_enough(pod, snapshot, feasible(pod, cluster, np.isfinite(problem.on)))
    if not pod.is_batch and (fits & on).any():
        fits &= on  # a service never waits for a boot if it need not
    loaded, costs = expected_watts_with(pod, snapshot), snapshot.envelope.thermal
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
    awake = snapshot.awake()
    possible = snapshot.reachable() & ~cluster.in_state[NodeState.STOPPING]
    stays_on = np.array([node.stays_on is not None for node in cluster.nodes], dtype=bool)
    size = np.divide(*_usual_watts(snapshot))
    heat = _heat(snapshot, watts_when_on(cluster, cluster.load))
    on = size * (costs.node_cost + ~awake * costs.switch_cost) + heat
    off = size * awake * costs.switch_cost
    return Problem(
        off=np.where(awake & (stays_on | ~snapshot.empty()), math.inf, off),
        on=np.where(possible, on, math.inf),
        empty=snapshot.empty(),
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
    """Wakes the best spares, and powers other empty nodes off after `idleAfter`."""

    _wanted: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))

    def __post_init__(self) -> None:
        self._idle = IdleFor(lambda snapshot: snapshot.empty() & ~self._wanted)

    def __call__(self, policy: Policy, snapshot: Snapshot) -> Iterator[NodeWish]:
        self._wanted = problem_of(snapshot).nodes_on()
        for node in snapshot.nodes(self._wanted & snapshot.usable(NodeState.OFF)):
            yield Wake(node.name, Why.BELOW_SPARE())
        for node in snapshot.nodes(self._wanted & snapshot.usable() & snapshot.empty()):
            if node.stays_on:
                yield Keep(node.name, Why.ABOUT(subject="it", cause=node.stays_on))
            else:
                yield Keep(node.name, Why.SPARE(spare=snapshot.envelope.node_power.spare))
        yield from self._idle(policy, snapshot)
