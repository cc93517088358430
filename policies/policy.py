"""A policy is a composition: an order, a start-time rule, a node choice, and rules that tend."""

from collections.abc import Callable
from dataclasses import dataclass

from policies.framework.transaction import Transaction
from policies.model.arrays import Floats, Mask
from policies.model.plan import Plan, Start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A sort key for waiting pods. Pod priority always comes first.
Order = Callable[[Pod, Snapshot], tuple[float, ...]]
# A cost for every node; the pod goes to the cheapest that it fits, ties to the fewest watts a core.
# An infinite cost means that waking another node is better, if one will do.
NodeChoice = Callable[[Pod, Snapshot], Floats]
# When a waiting pod should start. None: now.
StartRule = Callable[[Pod, Snapshot], Start | None]
# The CPU request with which a consenting pod should be bound.
Sizing = Callable[[Pod, Snapshot], float]
# Slow work, which the operator does off the event loop on a copy of the Cluster.
Planner = Callable[[Snapshot], Plan]
# Looks after what is running: resizes, evictions and node power.
Rule = Callable[[Transaction, "Policy"], None]


@dataclass(frozen=True)
class Policy:
    """Rules may remember things, such as since when a node is idle: one Policy per envelope."""

    order: Order
    choose: NodeChoice
    start: StartRule | None = None
    size: Sizing | None = None
    planner: Planner | None = None
    # Whether the plan must be made again before it expires. Default: for a pod that it lacks.
    outdated: Callable[[Snapshot], bool] | None = None
    # The nodes that are not being kept for another pod. None: all.
    admits: Callable[[Pod, Snapshot], Mask | None] | None = None
    # Under a grid limit: the nodes on which power will last for a job. Default: all.
    sustains: Callable[[Pod, Snapshot], Mask] | None = None
    rules: tuple[Rule, ...] = ()
    keeps_envelope: bool = False
    learns: bool = False  # whether it asks `Snapshot.estimator` for more than was declared

    def open_to(self, pod: Pod, snapshot: Snapshot, among: Mask) -> Mask:
        admitted = self.admits(pod, snapshot) if self.admits else None
        return among if admitted is None else among & admitted


@dataclass(frozen=True)
class Preset:
    summary: str
    build: Callable[[], Policy]
