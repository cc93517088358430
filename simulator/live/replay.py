"""Plays a scenario against a running operator, and measures what the simulated nodes really did."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from controller.api.accounts import LEVERS, MONTH_LABEL, QUANTITIES, Day
from controller.api.crds import definitions
from controller.errors import UserError
from controller.kube.credentials import DEFAULT_NAMESPACE
from controller.kube.resources import Raw
from controller.workloads.admission.registration import REGISTERED
from policies.model.arrays import Floats
from policies.model.envelope import Objective
from policies.model.series import Series
from simulator.live import objects
from simulator.live.objects import Clock
from simulator.local.admin import Admin
from simulator.local.binaries import Binaries
from simulator.local.control_plane import ControlPlane
from simulator.local.kubelets.fleet import Fleet
from simulator.local.operator import LocalOperator
from simulator.local.processes import LOOPBACK, free_ports
from simulator.replay.physics.site import STEP_HOURS
from simulator.replay.result import JobOutcome
from simulator.replay.summary import lateness_s
from simulator.scenario.model import STEP_SECONDS, Scenario

TICK_SECONDS = 0.25
WEBHOOK_SECONDS = 30.0
FORECAST_EVERY_S = 3600.0


@dataclass(frozen=True, slots=True)
class Totals:
    energy_kwh: float
    grid_kwh: float
    over_limit_kwh: float
    jobs_on_time: int
    jobs_due: int  # finished, or past their due date

    @property
    def green_share(self) -> float:
        return 1 - self.grid_kwh / self.energy_kwh if self.energy_kwh else 0.0


class LiveReplay:
    """The operator sees the renewable forecast but no meter and no CPU metrics."""

    def __init__(self, scenario: Scenario, admin: Admin, fleet: Fleet, speed: float) -> None:
        if scenario.battery or scenario.usage or scenario.objective is not Objective.GRID_ENERGY:
            raise UserError("a live replay covers neither a battery, a usage table nor a tariff")
        if scenario.curtailments or scenario.demand_charge_per_kw:
            raise UserError("a live replay covers neither curtailments nor a demand charge")
        self.scenario, self.admin, self.fleet = scenario, admin, fleet
        for group in scenario.nodes:
            admin.create(objects.profile(group, speed))
        for name, group in scenario.named_nodes():
            admin.create(objects.node(name, group))
        self.clock = Clock(time.time(), speed)

    def play(
        self, policy: str, unedited: str | None = None, mode: str = "Enforce"
    ) -> Iterator[float]:
        """Submits each job in its turn, and yields the scenario's time a few times a second.

        The job named `unedited` keeps kube-scheduler, and takes its settings from a WorkloadPolicy.
        """
        scenario, admin = self.scenario, self.admin
        self.clock = clock = Clock(time.time(), self.clock.speed)
        admin.apply(applied := objects.envelope(scenario, policy, clock, 0.0, mode))
        for service in scenario.services:
            admin.create(objects.deployment(service))
        coming: deque[tuple[float, Raw]] = deque()
        for job in scenario.jobs_to_run():
            manifest = objects.job(job, clock)
            if job.name == unedited:
                workload_policy, manifest = objects.unedited_job(job, clock)
                admin.create(workload_policy)
            coming.append((job.submit_s, manifest))
        while (now_s := clock.scenario_s(time.time())) < scenario.end_s:
            while coming and coming[0][0] <= now_s:
                self._submit(coming.popleft()[1])
            hour_s = now_s - now_s % FORECAST_EVERY_S
            # Only when the forecast has grown, so that an edit by hand usually stays.
            if (envelope := objects.envelope(scenario, policy, clock, hour_s, mode)) != applied:
                admin.apply(applied := envelope)
            yield now_s
            time.sleep(TICK_SECONDS)

    def _submit(self, job: Raw) -> None:
        """An unedited Job first waits for the webhook, as a busy machine may not have it yet."""
        deadline = time.monotonic() + WEBHOOK_SECONDS
        while (
            "schedulerName" not in job["spec"]["template"]["spec"] and time.monotonic() < deadline
        ):
            status = self.admin.get("WorkloadPolicy", job["metadata"]["name"]).get("status") or {}
            if any(each["reason"] == REGISTERED.reason for each in status.get("conditions", ())):
                break
            time.sleep(TICK_SECONDS)
        self.admin.create(job)

    def draw_watts(self, edges_s: Floats) -> Floats:
        return self.scenario.pue * self.fleet.mean_watts(
            self.clock.origin + edges_s / self.clock.speed
        )

    def renewable_watts(self, edges_s: Floats) -> Floats:
        supply = self.scenario.supply
        end_s = max(supply.times_s[-1], edges_s[-1])
        return Series(np.append(supply.times_s, end_s), supply.renewable_watts).means(edges_s)

    def jobs(self) -> list[JobOutcome]:
        found = {
            objects.object_name(job.name): JobOutcome(job) for job in self.scenario.jobs_to_run()
        }
        ends: dict[str, list[float]] = defaultdict(list)
        for run in self.fleet.runs():
            outcome = found.get(run.key.partition("/")[2].rpartition("-")[0])
            if outcome is None:
                continue
            if outcome.started_s is None:
                outcome.started_s = self.clock.scenario_s(run.started_at)
            if run.ended_at is not None and run.exit_code:
                outcome.evictions += 1
            elif run.ended_at is not None:
                (ended := ends[outcome.job.name]).append(run.ended_at)
                if len(ended) >= outcome.job.completions:
                    outcome.ended_s = self.clock.scenario_s(max(ended))
        return list(found.values())

    def saving(self, kind: str) -> Floats:
        """What the operator's accounts claim, by LEVERS and QUANTITIES. Stop it first."""
        whole = Day()
        for month in self.admin.list("ConfigMap", selector=MONTH_LABEL):
            for packed in month["binaryData"].values():
                whole.add_saving(Day.unpacked(packed).saving)
        figures = [[whole.saving[f"{kind}.{a}.{b}"] for b in QUANTITIES] for a in LEVERS]
        return np.asarray(np.array(figures) * self.clock.speed, dtype=np.float64)

    def outcome(self, until_s: float) -> Totals:
        edges_s = np.arange(0.0, until_s + 1, STEP_SECONDS)
        draw = self.draw_watts(edges_s)
        grid = np.maximum(draw - self.renewable_watts(edges_s), 0.0)
        over = np.maximum(grid - self.scenario.grid_limit_watts, 0.0)
        lateness = [by for job in self.jobs() if (by := lateness_s(job, until_s)) is not None]
        energy_kwh, grid_kwh, over_kwh = np.sum([draw, grid, over], axis=1) * STEP_HOURS / 1000
        on_time = sum(seconds <= 0 for seconds in lateness)
        return Totals(energy_kwh, grid_kwh, over_kwh, on_time, len(lateness))


@contextmanager
def local_cluster(binaries: Binaries) -> Iterator[tuple[ControlPlane, Fleet, LocalOperator]]:
    """A control plane with the CRDs, simulated kubelets and a ready operator."""
    with ControlPlane(binaries) as control_plane:
        admin = control_plane.admin
        admin.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": DEFAULT_NAMESPACE}}
        )
        for definition in definitions():
            admin.create(definition)
        kinds = [definition["spec"]["names"]["kind"] for definition in definitions()]
        control_plane.apiserver.wait_until(lambda: all(map(admin.serves, kinds)))
        webhook = f"--webhook-address={LOOPBACK}:{free_ports(1)[0]}"
        operator = LocalOperator(control_plane.processes, control_plane.kubeconfig, webhook)
        with Fleet(control_plane.kubeconfig) as fleet:
            operator.wait_until_ready()
            yield control_plane, fleet, operator
