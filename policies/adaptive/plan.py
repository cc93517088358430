"""A Plan with what the packer needs: prices, and what they mean for each job and node."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.slots import Slots
from policies.model.arrays import Floats, Mask
from policies.model.envelope import Curtailment
from policies.model.plan import Plan
from policies.model.reasons import Reason


@dataclass(frozen=True)
class Prices:
    """By slot, in watts of grid power at the usual price. The last slot lies past the horizon."""

    slots: Slots
    watt: Floats  # of one more watt
    core: Floats  # of one more core in use
    strain: float  # from 0 to 1: how likely jobs that are yet to come will use up the grid limit
    turnover_at: float  # by when a node's worth of jobs will have come or gone
    why: Reason  # some times are cheaper than others

    @property
    def shortage(self) -> Mask:
        """The slots in which a watt is priced by the lateness that the grid limit causes."""
        dear = self.watt > self.slots.tariff + PARAMETERS.breach_price / 4
        return dear & self.slots.limited


@dataclass(frozen=True, slots=True)
class JobPlan:
    cores: float
    seconds: float
    turn: float  # when the program would have it run; past `latest` if power is short
    latest: float  # to start, or to go on after a pause
    patient: bool  # from its turn on, it waits for room on a node that is on
    later_price: float  # of a core, for work that it puts off
    running: Floats  # for each slot, the share of it that the job would still run, from now
    pinning: Floats  # the same, but only for as long as it could not be paused
    at_worst: Floats  # like `running`, if it takes as long as its due date must allow for

    def begun(self, at: float, slots: Slots) -> Self:
        """With `at_worst` for a start at this time, which may be well after the plan's."""
        longest, delay = np.array(self.at_worst @ slots.seconds), max(at - slots.edges[0], 0.0)
        return replace(self, at_worst=slots.covered(longest + delay)) if delay else self

    def seeks_room(self, now: float) -> bool:
        return self.patient and self.turn <= now < self.latest


@dataclass(frozen=True, slots=True)
class NodePlans:
    """Arrays in the order of `names`, and then by slot."""

    names: list[str]
    wanted: Floats  # the share of the node that the program counts on
    ceiling_cores: Floats  # and the load to fill it to
    for_services: Mask  # one of those that services are to be on


@dataclass(frozen=True, slots=True)
class Reservation:
    pod: str
    node: str
    at: float  # when the node is expected to have room


@dataclass(frozen=True, kw_only=True)
class CapacityPlan(Plan):
    prices: Prices
    jobs: Mapping[str, JobPlan]
    nodes: NodePlans
    most_watts: Floats  # for the nodes that are on, in each slot
    peak_watts: float  # from the grid, which only a job that is out of slack may pass
    service_cores: Floats  # at their likely peak
    reservation: Reservation | None
    core_seconds: float  # of all its jobs
    curtailments: frozenset[Curtailment]  # that were known
