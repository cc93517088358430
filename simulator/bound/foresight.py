"""A schedule with every advantage: perfect foresight, fluid jobs, fractional nodes, free switching.

Every job is on time and every service fully served. Each simplification only widens the choice
of schedules, so no real one that does the same work does better.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.model.envelope import Objective
from policies.model.linear import Infeasible, LinearProgram
from simulator.scenario.model import STEP_SECONDS, Job, Scenario, rows_at

SLOT_SECONDS = 900
# Longer slots loosen the bound a little, and keep the solve of a large scenario to a minute or so.
MAX_VARIABLES = 400_000


class _Stream(NamedTuple):
    """Jobs with the same window and length, such as the pods of one wide job, flow as one."""

    start_s: float
    end_s: float
    work_s: float  # that must be done in between, at full speed


def lower_bound(scenario: Scenario) -> float | None:
    """On the objective: grid kWh, kg of CO2 or the bill. None if not all work can be on time."""
    streams: dict[_Stream, list[Job]] = defaultdict(list)
    for job in scenario.jobs_to_run():
        if (stream := _stream(job, scenario.end_s)).work_s > 0:
            streams[stream] += job.runs()
    schedule = _Schedule(scenario, _slot_edges(scenario, list(streams)))
    schedule.add_nodes()
    schedule.add_battery()
    for stream, jobs in streams.items():
        schedule.add_jobs(stream, jobs)
    try:
        return schedule.program.minimise("highs-ipm").cost
    except Infeasible:
        return None


def _stream(job: Job, end_s: float) -> _Stream:
    """A job with no due date is due at the end; one that cannot be on time, as soon as it can."""
    soonest_s = job.submit_s + job.waves * job.runtime_s
    due_s = max(end_s if job.due_s is None else job.due_s, soonest_s)
    return _Stream(job.submit_s, min(due_s, end_s), job.runtime_s - max(due_s - end_s, 0.0))


def _slot_edges(scenario: Scenario, streams: list[_Stream]) -> Floats:
    seconds = sum(stream.end_s - stream.start_s for stream in streams)
    seconds += scenario.end_s * sum(len(group.profile.watts) for group in scenario.nodes)
    slot = SLOT_SECONDS * math.ceil(seconds / MAX_VARIABLES / SLOT_SECONDS)
    return np.append(np.arange(0, scenario.end_s, slot), scenario.end_s)


class _Schedule:
    """For each slot, sums that hold what is used within what the nodes and the supply give."""

    def __init__(self, scenario: Scenario, edges: Floats) -> None:
        self.program = program = LinearProgram()
        self._scenario, self._edges, self._seconds = scenario, edges, np.diff(edges)
        supply, usage, services = scenario.supply, scenario.wanted, scenario.services
        all_off = sum(group.count * group.profile.off_watts for group in scenario.nodes)
        renewable = self._means(supply.times_s, supply.renewable_watts)
        self._power = program.at_most(renewable - all_off * scenario.whole_pue)
        rates = self._least_rates()
        grid = program.variables(self._each(math.inf), cost=rates * self._seconds / 3.6e6)
        program.add(self._power, grid, -1)
        if scenario.pays_for_peak:
            peak = program.variables(
                np.array([math.inf]), (scenario.demand_charge_per_kw or 0) / 1000
            )
            under_peak = program.at_most(self._each(0))
            program.add(under_peak, grid, self._seconds / self._seconds.max())
            program.add(under_peak, peak, -1)
        # Where the grid pays for what is taken, no more can be taken than the nodes draw.
        self._paid = np.flatnonzero(rates < 0)
        self._taken = program.at_most(np.full(len(self._paid), all_off * scenario.whole_pue))
        program.add(self._taken, grid[self._paid], 1)

        wanted = np.minimum(usage.cores, [service.cpu for service in services]).sum(axis=1)
        self._cores = program.at_most(-self._means(usage.times_s, wanted))
        floors = sum(each.cpu if each.min_cpu is None else each.min_cpu for each in services)
        self._requests = program.at_most(self._each(-floors))
        self._memory = program.at_most(self._each(-sum(each.memory_gib for each in services)))
        self._devices: dict[str, Ints] = {}
        for resource in sorted({name for group in scenario.nodes for name in group.extended}):
            claimed = sum(each.extended.get(resource, 0.0) for each in services)
            self._devices[resource] = program.at_most(self._each(-claimed))

    def add_nodes(self) -> None:
        """A variable for the number of a group's nodes that are on at each point of its curve."""
        program = self.program
        for group in self._scenario.nodes:
            profile, in_group = group.profile, program.at_most(self._each(group.count))
            devices = {device.resource: device for device in profile.devices}
            idle = sum(
                each.idle_watts * group.extended.get(name, 0) for name, each in devices.items()
            )
            unclaimed = {name: program.at_most(self._each(0)) for name in group.extended}
            for point, watts in enumerate(profile.watts):
                nodes = program.variables(self._each(group.count))
                program.add(in_group, nodes, 1)
                self._add_draw(nodes, watts + idle - profile.off_watts)
                program.add(self._cores, nodes, -group.cpu * point / (len(profile.watts) - 1))
                program.add(self._requests, nodes, -group.cpu)
                program.add(self._memory, nodes, -group.memory_gib)
                for name, amount in group.extended.items():
                    program.add(unclaimed[name], nodes, -amount)
            for name, sums in unclaimed.items():
                busy = program.variables(self._each(math.inf))
                program.add(sums, busy, 1)
                program.add(self._devices[name], busy, -1)
                if device := devices.get(name):
                    self._add_draw(busy, device.busy_watts - device.idle_watts)

    def add_battery(self) -> None:
        if (battery := self._scenario.battery) is None:
            return
        program, hours = self.program, self._seconds / 3600
        charging, draining = (program.variables(self._each(battery.max_watts)) for _ in range(2))
        program.add(self._power, charging, 1)
        program.add(self._power, draining, -1)
        charge, before = program.variables(self._each(battery.capacity_wh)), self._each(0)
        before[0] = self._scenario.battery_initial_wh
        kept = program.at_most(before)
        program.add(kept, charge, 1)
        program.add(kept[1:], charge[:-1], -1)
        program.add(kept, charging, -battery.efficiency * hours)
        program.add(kept, draining, hours)

    def add_jobs(self, stream: _Stream, jobs: list[Job]) -> None:
        """A variable for the share of the stream's work in each slot that its window touches."""
        program, peak = self.program, sum(job.peak_cpu for job in jobs)
        # What a job may leave for after the end is taken to be its heaviest part.
        left_over = sum(job.peak_cpu * (job.runtime_s - stream.work_s) for job in jobs)
        core_seconds = max(sum(job.mean_cpu * job.runtime_s for job in jobs) - left_over, 0.0)
        slots = np.diff(np.clip(self._edges, stream.start_s, stream.end_s)).nonzero()[0]
        least_seconds = min(core_seconds / peak, stream.work_s) if core_seconds else stream.work_s
        shares = program.variables(self._seconds[slots] / least_seconds)
        program.add(program.at_most(np.array([-1.0])), shares, -1)
        program.add(self._cores[slots], shares, core_seconds / self._seconds[slots])
        for name, amount in _claims(jobs, self._scenario).items():
            if name in self._devices:
                device_seconds = amount * least_seconds
                program.add(
                    self._devices[name][slots], shares, device_seconds / self._seconds[slots]
                )

    def _add_draw(self, variables: Ints, watts: float) -> None:
        self.program.add(self._power, variables, watts * self._scenario.whole_pue)
        self.program.add(self._taken, variables[self._paid], -watts * self._scenario.whole_pue)

    def _least_rates(self) -> Floats:
        """What a kWh from the grid counts for, at the best moment of each slot."""
        scenario, supply = self._scenario, self._scenario.supply
        rates = np.ones(len(supply.times_s))
        if scenario.objective is Objective.CARBON and supply.carbon_g_per_kwh is not None:
            rates = supply.carbon_g_per_kwh / 1000
        elif scenario.objective is Objective.COST and supply.price_per_kwh is not None:
            rates = supply.price_per_kwh
        by_step = rates[rows_at(supply.times_s, scenario.step_times_s)]
        return np.minimum.reduceat(by_step, (self._edges[:-1] // STEP_SECONDS).astype(int))

    def _each(self, value: float) -> Floats:
        return np.full(len(self._seconds), float(value))

    def _means(self, times_s: Floats, values: Floats) -> Floats:
        by_step = values[rows_at(times_s, self._scenario.step_times_s)]
        totals = np.add.reduceat(by_step, (self._edges[:-1] // STEP_SECONDS).astype(int))
        means: Floats = totals * STEP_SECONDS / self._seconds
        return means


def _claims(jobs: list[Job], scenario: Scenario) -> Mapping[str, float]:
    """A job that draws less than its devices' busy watts counts as claiming that much less."""
    devices = {device for group in scenario.nodes for device in group.profile.devices}
    totals: dict[str, float] = defaultdict(float)
    for job in jobs:
        for name, amount in job.extended.items():
            parts = [
                (job.device_share * each.busy_watts - each.idle_watts) / step
                for each in devices
                if each.resource == name and (step := each.busy_watts - each.idle_watts) > 0
            ]
            totals[name] += amount * max(min([1.0, *parts]), 0.0)
    return totals
