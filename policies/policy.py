"""What a policy is: an order, a start rule, a score, wanted sizes and wanted nodes.

A policy only says what it would like. `policies.cycle` turns that into actions, and the guard
checks each. Its parts may remember things, so each envelope builds a Policy of its own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from policies.model.actions import Wait
from policies.model.arrays import Floats, Mask
from policies.model.plan import Plan, Start
from policies.model.pod import Pod
from policies.model.reasons import Reason
from policies.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Size:
    """A running pod's wanted CPU, which it gets as far as its bounds allow. None: as it is."""

    pod: str
    cause: Reason
    request: float | None = None
    limit: float | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    pod: str
    cause: Reason


@dataclass(frozen=True, slots=True)
class Wake:
    node: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class Drain:
    """Empty a node and power it off. The jobs in `pauses` need no other node."""

    node: str
    reason: Reason
    pauses: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Move:
    """Evict all of these pods from a node, or none, so that they are scheduled afresh."""

    node: str
    reason: Reason
    pods: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Keep:
    """Only explains why a node that looks unneeded is still on."""

    node: str
    reason: Reason


NodeWish = Wake | Drain | Move | Keep


@dataclass(frozen=True, slots=True)
class Filter:
    """Keeps nodes from a pod. `passes` gives the others, or None for all."""

    passes: Callable[[Pod, Snapshot], Mask | None]
    cause: Wait  # for a pod that it leaves no node
    reason: Reason


# A sort key for waiting pods. Pod priority and the namespaces' turns come first.
Order = Callable[[Pod, Snapshot], tuple[float, ...]]
# A cost for every node; the pod goes to the cheapest that it fits, ties to the fewest watts a core.
# An infinite cost means that waking another node is better, if one will do.
Score = Callable[[Pod, Snapshot], Floats]
# When a waiting pod should start. None: now.
StartRule = Callable[[Pod, Snapshot], Start | None]
# The cores that a consenting pod should have when power is plentiful.
Sizing = Callable[[Pod, Snapshot], float]
# Slow work, which the operator does off the event loop on a copy of the Cluster.
Planner = Callable[[Snapshot], Plan]
# Each wish is carried out before the next is asked for, so a generator sees what came of it.
WantedSizes = Callable[["Policy", Snapshot], Iterable[Size | Pause]]
WantedNodes = Callable[["Policy", Snapshot], Iterable[NodeWish]]
# Gives, for one cycle, the nodes on which each held job may start early. None: no job may.
Backfill = Callable[[Snapshot], Callable[[Pod], Mask | None] | None]


@dataclass(frozen=True)
class Policy:
    order: Order
    score: Score
    filters: tuple[Filter, ...] = ()

    start: StartRule | None = None
    planner: Planner | None = None
    # Whether the plan must be made again before it expires. Default: for a pod that it lacks.
    outdated: Callable[[Snapshot], bool] | None = None
    backfill: Backfill | None = None

    request: Sizing | None = None  # that a pod is bound with. Default: what it declared
    limit: Sizing | None = None  # that a throttle is lifted to. Default: likewise
    sizes: tuple[WantedSizes, ...] = ()
    nodes: tuple[WantedNodes, ...] = ()  # with none, no node is ever powered off

    keeps_envelope: bool = False  # jobs start only within the envelope
    sheds: bool = True  # and running pods give way to it
    # Whether a job that is held for power may take it from jobs with more slack.
    preempts: Callable[[Pod, Snapshot], bool] | None = None
    learns: bool = False  # it asks `Snapshot.estimator` for more than was declared


@dataclass(frozen=True)
class Preset:
    summary: str
    build: Callable[[], Policy]
