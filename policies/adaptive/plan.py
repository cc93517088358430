"""A Plan with what the packer needs: which nodes to fill, how far, and with which jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from policies.model.plan import Plan


@dataclass(frozen=True, slots=True)
class JobPlan:
    cores: float
    seconds: float  # a run time that it is more likely than not to stay within
    turn: float  # when the program would start it
    latest: float  # to start, or to go on after a pause
    pausable: bool


@dataclass(frozen=True, slots=True)
class NodePlan:
    wanted_until: float  # not after now for a node that the plan does without
    busy_until: float  # the likely end of the last pod that cannot be moved
    ceiling_cores: float


@dataclass(frozen=True)
class CapacityPlan(Plan):
    jobs: Mapping[str, JobPlan] = field(default_factory=dict)
    nodes: Mapping[str, NodePlan] = field(default_factory=dict)
    queue: tuple[str, ...] = ()  # the jobs that may fill room early, in their turn
    cores: float = 0.0  # the load to run now
    crowded: bool = False  # enough jobs run that room comes free all the time
