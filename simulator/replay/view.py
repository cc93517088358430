"""What a policy is shown of a scenario. Whatever is hidden from it is left out here."""

import math
from dataclasses import replace

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Envelope, NodePower
from policies.model.estimator import DAY_SECONDS
from policies.model.node import Cap, Node
from policies.model.pod import Control, Phase, Pod, PodClass
from policies.model.series import Series
from simulator.scenario.model import GIB, STEP_SECONDS, Job, Scenario, Service, rows_at

ENVELOPE = "site"
FORECAST_SECONDS = 86_400.0
# The baselines stand for systems that have no churn budget, boot stagger or minimum.
UNRESTRICTED = NodePower(
    min_on=0, max_draining=1.0, max_cycles_per_day=math.inf, max_booting=math.inf
)


def nodes_of(scenario: Scenario) -> list[Node]:
    return [
        Node(
            name=name,
            cpu=group.cpu,
            memory_bytes=group.memory_gib * GIB,
            max_pods=group.max_pods,
            extended=group.extended,
            envelope=ENVELOPE,
            profile=group.profile,
            state_since=scenario.start,
            cap=None if group.profile.min_cap_watts is None else Cap(group.profile.min_cap_watts),
        )
        for name, group in scenario.named_nodes()
    ]


def service_pod(service: Service, start: float) -> Pod:
    return Pod(
        key=service.name,
        uid=service.name,
        cpu=service.cpu,
        memory_bytes=service.memory_gib * GIB,
        extended=service.extended,
        priority=service.priority,
        latency=service.latency,
        owner=service.name,
        workload=service.name,
        created_at=start,
        min_cpu=_floor(service),
        declared_limit=service.cpu,
    )


def job_pod(job: Job, start: float) -> Pod:
    """Phases are scaled to the estimate, since scaling them to the run time would give it away."""
    phases: tuple[Phase, ...] = ()
    if job.estimate_s:
        phases = tuple(Phase(part * job.estimate_s, share * job.cpu) for part, share in job.phases)
    pod = Pod(
        key=job.name,
        uid=job.name,
        cpu=job.cpu,
        memory_bytes=job.memory_gib * GIB,
        extended=job.extended,
        priority=job.priority,
        latency=job.latency,
        owner=job.owner,
        workload=job.owner,
        created_at=start + job.submit_s,
        pod_class=PodClass.BATCH,
        due_at=None if job.due_s is None else start + job.due_s,
        estimate_seconds=job.estimate_s,
        phases=phases,
        interruptible=job.interruptible,
        min_cpu=_floor(job),
        declared_limit=job.cpu,
    )
    if job.opted_in:
        return pod
    return replace(pod, control=Control.NONE, due_at=None, estimate_seconds=None, phases=())


def _floor(spec: Service | Job) -> float | None:
    return None if spec.min_cpu is None or spec.min_cpu >= spec.cpu else spec.min_cpu


class Outlook:
    """The envelope at each step: the next 24 hours of each forecast, and nothing measured later.

    Carbon and price without a forecast are expected to stay as they are now.
    """

    def __init__(self, scenario: Scenario, node_power: NodePower) -> None:
        self._supply = scenario.supply
        times, steps = scenario.supply.times_s, scenario.step_times_s
        self._first = rows_at(times, steps).tolist()
        self._last = rows_at(times, steps + FORECAST_SECONDS - 1e-3).tolist()
        end = max(scenario.end_s, times[-1]) + FORECAST_SECONDS
        self._edges = scenario.start + np.concatenate([[min(times[0], 0.0)], times[1:], [end]])
        self._rows, self._start, self._announced = (-1, -1), scenario.start, scenario.curtailments
        self._envelope = Envelope(
            name=ENVELOPE,
            grid_limit_watts=scenario.grid_limit_watts,
            demand_charge_per_kw=scenario.demand_charge_per_kw or 0.0,
            battery=scenario.battery,
            pue=scenario.whole_pue,
            objective=scenario.objective,
            precedence=scenario.precedence,
            node_power=replace(node_power, **scenario.node_power),
            prices=scenario.prices,
            thermal=scenario.thermal,
        )

    def at(self, step: int) -> Envelope:
        rows, supply = (self._first[step], self._last[step]), self._supply
        if rows != self._rows:
            self._rows = rows
            self._envelope = replace(
                self._envelope,
                renewable=self._ahead(supply.forecast_watts, None),
                carbon=self._ahead(supply.forecast_carbon_g_per_kwh, supply.carbon_g_per_kwh),
                price=self._ahead(supply.forecast_price_per_kwh, supply.price_per_kwh),
            )
        now = self._start + step * STEP_SECONDS
        told = (each.window for each in self._announced if each.at <= now)
        known = tuple(
            each for each in told if each.start - 8 * DAY_SECONDS < now < each.end + DAY_SECONDS
        )
        if known != self._envelope.curtailments:
            self._envelope = replace(self._envelope, curtailments=known)
        return self._envelope

    def _ahead(self, forecast: Floats | None, measured: Floats | None) -> Series | None:
        # Copies, because a slice keeps the whole table within reach.
        first, last = self._rows
        if forecast is not None:
            return Series(self._edges[first : last + 2].copy(), forecast[first : last + 1].copy())
        if measured is not None:
            return Series(self._edges[[first, last + 1]], measured[[first]])
        return None
