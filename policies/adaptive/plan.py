"""A Plan with what the packer needs: which nodes to fill, how far, and with which jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from policies.model.arrays import Floats
from policies.model.plan import Plan
from policies.model.reasons import Reason, Why


@dataclass(frozen=True, slots=True)
class JobPlan:
    cores: float
    turn: float  # when the program would start it
    latest: float  # to start, or to go on after a pause
    pausable: bool
    slows: bool  # it cannot pause, but it runs and may be slowed until its turn
    running: Floats  # for each slot, the share of it that the job would still run, from now
    pinning: Floats  # the same, but only for as long as it could not be paused
    at_worst: Floats  # like `running`, if it takes as long as its due date must allow for


@dataclass(frozen=True, slots=True)
class NodePlan:
    kind: int
    wanted: Floats  # for each slot, the share of this node that the program counts on
    ceiling_cores: float
    for_services: bool  # one of those that services are to be on
    serves: bool
    closed: bool = False  # there is not the power to keep it on now


@dataclass(frozen=True, slots=True)
class Reservation:
    pod: str
    node: str
    at: float  # when the node is expected to have room


@dataclass(frozen=True)
class CapacityPlan(Plan):
    edges: Floats = field(default_factory=lambda: np.array([0.0, 1.0]))
    jobs: Mapping[str, JobPlan] = field(default_factory=dict)
    nodes: Mapping[str, NodePlan] = field(default_factory=dict)
    queue: tuple[str, ...] = ()  # the jobs that may fill room early, in their turn
    cores: tuple[float, ...] = ()  # the load to run now on each kind of node
    most_watts: Floats = field(default_factory=lambda: np.array([np.inf]))  # for nodes that are on
    service_cores: Floats = field(default_factory=lambda: np.zeros(1))  # at their likely peak
    reservation: Reservation | None = None
    why: Reason = field(default_factory=Why.EVEN_LOAD)  # a job is made to wait
    spreads_services: bool = False  # some are sized by use, so their nodes have idle cores
    short_of_power: bool = False  # jobs have lately had to wait for the envelope
    crowded: bool = False  # enough jobs come and go that room is worth waiting for

    @cached_property
    def shares(self) -> Floats:
        """Each slot's share of the horizon."""
        return np.diff(self.edges) / float(self.edges[-1] - self.edges[0])
