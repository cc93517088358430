"""What a replay leaves behind."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from policies.model.arrays import Floats
from simulator.scenario.model import Job


class Logged(NamedTuple):
    """One row of actions.csv."""

    time_s: int
    action: str  # bind, resize, evict, power_on, power_off or cap
    pod: str = ""
    node: str = ""
    cpu_request: float | None = None
    cpu_limit: float | None = None
    cap_watts: float | None = None  # empty where a cap is lifted


@dataclass(frozen=True, eq=False)
class Timeline:
    """One value for each step."""

    draw_watts: Floats  # with PUE
    renewable_watts: Floats
    grid_watts: Floats
    battery_wh: Floats  # after the step
    nodes_on: Floats
    nodes_booting: Floats
    nodes_stopping: Floats
    nodes_off: Floats
    nodes_working: Floats  # on, with a pod
    nodes_overloaded: Floats
    cores_on: Floats
    cores_used: Floats
    jobs_waiting: Floats
    jobs_running: Floats
    service_qos: Floats

    @classmethod
    def from_rows(cls, rows: list[tuple[float, ...]]) -> Self:
        """Each row has the values of one step, in the order of the fields."""
        return cls(*np.array(rows, dtype=float).reshape(-1, len(fields(cls))).T)


@dataclass(slots=True)
class JobOutcome:
    job: Job
    started_s: float | None = None  # its first start
    ended_s: float | None = None
    evictions: int = 0
    work_s: float = 0.0  # done by the end of the replay, in seconds at full speed


@dataclass(frozen=True, eq=False)
class HeatRecord:
    """True temperatures, each of a node's hottest chip. Means are over nodes that have work."""

    cooling_watts: Floats  # for each step, as are the next three
    hottest: Floats
    mean: Floats
    nodes_over: Floats  # the ceiling
    node_peak: Floats  # for each node, as are the next two
    node_mean: Floats
    node_steps: Floats  # with work


Summary = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Result:
    summary: Summary
    actions: list[Logged]
    timeline: Timeline
    jobs: list[JobOutcome]
    service_qos: Floats  # for each service
    heat: HeatRecord | None = None  # if the scenario has a room
