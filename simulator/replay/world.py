"""The simulated cluster: it carries actions out, lets time pass, and keeps the Cluster current."""

import math
from dataclasses import replace

import numpy as np

from policies.model.actions import Action, Bind, Evict, PowerOff, PowerOn, Resize, SetCap
from policies.model.cluster import CPU, Cluster
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Peak, Readings
from policies.power.peak import QuarterHours
from policies.power.slowing import note_slowed_pods
from policies.scheduling.filters.fit import feasible
from simulator.replay.climate import Climate
from simulator.replay.jobs import JobController
from simulator.replay.physics.machines import Machines
from simulator.replay.physics.site import balance
from simulator.replay.physics.workload import RESUME_LOSS_SECONDS, Workload
from simulator.replay.result import JobOutcome, Logged, Result, Timeline
from simulator.replay.summary import summarise, summarise_heat
from simulator.replay.view import nodes_of, service_pod
from simulator.scenario.model import STEP_SECONDS, Job, Scenario, rows_at


class World:
    """Each step is `begin_step`, any number of `carry_out`, then `end_step`."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.step = 0
        self.stirred = True  # a pod or a node has changed since this was last cleared
        self.peak = Peak(0.0, scenario.start + scenario.end_s)  # a scenario is one billing period
        self._quarter_hours = QuarterHours()
        self.cluster = Cluster(nodes_of(scenario))
        for service in scenario.services:
            self.cluster.put_pod(service_pod(service, scenario.start))

        jobs = scenario.jobs_to_run()
        self._machines = Machines(scenario)
        self._climate = scenario.room and Climate(scenario, scenario.room, self._machines)
        runs = [(run, job) for job in jobs for run in job.runs()]
        specs, machines = [run for run, _ in runs], self._machines
        self._workload = Workload(scenario.services, specs, machines.cpu, machines.speeds)
        self._names = [spec.name for spec in self._workload.specs]
        self._index = {name: index for index, name in enumerate(self._names)}
        self._to_come = jobs[::-1]
        self._has_ordinary_jobs = not all(job.opted_in for job in jobs)
        self._charge_wh = scenario.battery_initial_wh
        times, supply = scenario.step_times_s, scenario.supply
        self._renewable_watts = supply.renewable_watts[rows_at(supply.times_s, times)].tolist()
        self._usage = scenario.wanted
        self._usage_rows = rows_at(self._usage.times_s, times).tolist()

        self._log: list[Logged] = []
        self._jobs = {job.name: JobOutcome(job) for job in jobs}
        self._outcomes = {run.name: self._jobs[job.name] for run, job in runs}  # by pod
        self._controllers: dict[str, JobController] = {}
        self._rows: list[tuple[float, ...]] = []
        self._jobs_waiting = self._jobs_running = 0
        self._service_shares = np.zeros(len(scenario.services))
        self._switched = True
        self._draw_watts = self._qos = 0.0
        self._node_figures: tuple[float, ...] = ()

    @property
    def time_s(self) -> int:
        return self.step * STEP_SECONDS

    @property
    def now(self) -> float:
        return self.scenario.start + self.step * STEP_SECONDS

    def begin_step(self) -> None:
        self._settle_nodes()
        while self._to_come and self._to_come[-1].submit_s <= self.time_s:
            job = self._to_come.pop()
            self._controllers[job.name] = JobController(job, self.cluster, self.scenario.start)
            self._jobs_waiting += self._controllers[job.name].sync()
            self.stirred = True
        if self._has_ordinary_jobs:
            self._bind_ordinary_jobs()
        row = self._usage_rows[self.step]
        if not self.step or row != self._usage_rows[self.step - 1]:
            self._workload.want(self._usage.cores[row])

    def readings(self) -> Readings:
        charge = None if self.scenario.battery is None else self._charge_wh
        renewable = self._renewable_watts[self.step]
        if self._climate:
            return replace(self._climate.readings(), renewable_watts=renewable, battery_wh=charge)
        return Readings(renewable_watts=renewable, battery_wh=charge)

    def cpu_use(self) -> dict[str, float]:
        pods, cores = self._workload.use()
        return dict(zip(map(self._names.__getitem__, pods.tolist()), cores.tolist(), strict=True))

    def carry_out(self, actions: list[Action]) -> bool:
        """Make a Transaction's assumptions true. Returns whether pods were evicted or resized."""
        logged = len(self._log)
        for action in actions:
            match action:
                case Bind():
                    self._bind(action)
                case Resize():
                    self._resize(action)
                case Evict():
                    self._evict(action.pod)
                case PowerOn():
                    self._power_on(action.node)
                case SetCap():
                    self._set_cap(action.node, action.watts)
        # Last, since a later action of the same Transaction may have called the drain off.
        for action in actions:
            if isinstance(action, PowerOff):
                self._power_off(action.node)
        self.stirred |= len(self._log) > logged
        return any(each.action in ("evict", "resize") for each in self._log[logged:])

    def end_step(self) -> list[tuple[Pod, Job]]:
        """Let the step pass. Returns the jobs that ended, each with the pod that it was."""
        self._settle_nodes()
        note_slowed_pods(self.cluster, self.now)
        if self._workload.share_cores() or self._switched:
            self._take_stock()
        draw, renewable = self._draw_watts, self._renewable_watts[self.step]
        if self._climate:
            draw = self._climate.pass_step(self._workload, self.cluster.workloads > 0)
        grid, self._charge_wh = balance(draw, renewable, self.scenario.battery, self._charge_wh)
        for _, watts in self._quarter_hours.add(self.now, self.now + STEP_SECONDS, grid):
            self.peak = replace(self.peak, watts=max(watts, self.peak.watts))
        power = (draw, renewable, grid, self._charge_wh)
        work = (self._jobs_waiting, self._jobs_running, self._qos)
        self._rows.append(power + self._node_figures + work)
        self._service_shares += self._workload.service_shares
        self.step += 1
        return [self._finish(pod) for pod in self._workload.advance()]

    def result(self) -> Result:
        timeline, jobs = Timeline.from_rows(self._rows), list(self._jobs.values())
        for outcome in jobs:
            done = self._workload.progress[[self._index[run.name] for run in outcome.job.runs()]]
            outcome.work_s = float(np.minimum(done, outcome.job.runtime_s).sum())
        service_qos = self._service_shares / self.step
        summary = summarise(self.scenario, timeline, self._log, jobs, service_qos)
        heat = self._climate.record() if self._climate else None
        summary |= summarise_heat(heat) if heat else {}
        return Result(summary, self._log, timeline, jobs, service_qos, heat)

    def _take_stock(self) -> None:
        workload, machines = self._workload, self._machines
        self._switched = False
        watts = machines.capped_watts(workload.node_cores, workload.node_speeds)
        self._draw_watts = float(watts.sum()) * self.scenario.pue
        shares = workload.service_shares
        self._qos = float(shares.sum()) / len(shares) if len(shares) else 1.0
        self._node_figures = (
            machines.counts[NodeState.ON],
            machines.counts[NodeState.BOOTING],
            machines.counts[NodeState.STOPPING],
            machines.counts[NodeState.OFF],
            int(np.count_nonzero(self.cluster.workloads)),
            workload.overloaded_nodes,
            machines.cores_on,
            float(workload.node_cores.sum()),
        )

    def _bind_ordinary_jobs(self) -> None:
        """As kube-scheduler would: each on the emptiest node that is on, whatever the power."""
        cluster = self.cluster
        for pod in [pod for pod in cluster.pending.values() if pod.control is Control.NONE]:
            if (fits := feasible(pod, cluster, cluster.in_state[NodeState.ON])).any():
                node = cluster.nodes[int(np.where(fits, cluster.free(CPU), -np.inf).argmax())]
                cluster.put_pod(pod.bound(node.name, self.now))
                self._bind(Bind(pod.key, node.name, Why.AT_ONCE()))

    def _bind(self, action: Bind) -> None:
        pod, node = self._index[action.pod], self.cluster.rows[action.node]
        self._workload.bind(pod, node)
        self._machines.claim_devices(node, self._workload.specs[pod], 1)
        if outcome := self._outcomes.get(action.pod):
            self._jobs_waiting -= 1
            self._jobs_running += 1
            if outcome.started_s is None:
                outcome.started_s = self.time_s
        self._log.append(Logged(self.time_s, "bind", action.pod, action.node))

    def _resize(self, action: Resize) -> None:
        pod = self._index[action.pod]
        spec = self._workload.specs[pod]
        # The guard allows for rounding, and an infinite limit means the declared one.
        limit = float(min(max(action.cpu_limit, spec.min_cpu or 0.0), spec.cpu))
        request = float(min(max(action.cpu_request, spec.min_cpu or 0.0), limit))
        self._workload.resize(pod, request, limit)
        self._log.append(Logged(self.time_s, "resize", action.pod, "", request, limit))

    def _evict(self, name: str) -> None:
        pod = self.cluster.pods[name]
        self._release_devices(pod)
        self._workload.evict(self._index[name])
        successor = pod.successor(self.now)
        kept = max(successor.work_seconds - RESUME_LOSS_SECONDS, 0.0)
        self.cluster.put_pod(replace(successor, work_seconds=kept if pod.is_batch else 0.0))
        if outcome := self._outcomes.get(name):
            outcome.evictions += 1
            self._jobs_waiting += 1
            self._jobs_running -= 1
        self._log.append(Logged(self.time_s, "evict", name))

    def _finish(self, index: int) -> tuple[Pod, Job]:
        pod = self.cluster.pods[self._names[index]]
        self._release_devices(pod)
        self.cluster.remove_pod(pod.key)
        self.stirred = True
        self._jobs_running -= 1
        outcome = self._outcomes[pod.key]
        controller = self._controllers[outcome.job.name]
        controller.pod_ended(pod.key)
        self._jobs_waiting += controller.sync(self.now)
        if not controller.unfinished:
            outcome.ended_s = self.time_s
        return pod, outcome.job

    def _release_devices(self, pod: Pod) -> None:
        if pod.extended and pod.node:
            spec = self._workload.specs[self._index[pod.key]]
            self._machines.claim_devices(self.cluster.rows[pod.node], spec, -1)

    def _set_cap(self, name: str, watts: float) -> None:
        self.cluster.put_node(self.cluster.node(name).with_cap_confirmed())
        self._machines.caps[self.cluster.rows[name]] = watts
        self._workload.cap_changed()
        shown = float(watts) if watts < math.inf else None
        self._log.append(Logged(self.time_s, "cap", node=name, cap_watts=shown))

    def _power_on(self, name: str) -> None:
        row = self.cluster.rows[name]
        if self._machines.states[row] is NodeState.OFF:
            self._machines.power_on(row, self.step)
            self._switched = True
            self._log.append(Logged(self.time_s, "power_on", node=name))

    def _power_off(self, name: str) -> None:
        node = self.cluster.node(name)
        if node.state is not NodeState.DRAINING:
            return
        for pod in self.cluster.pods_on(name):
            self._evict(pod.key)
        self._machines.power_off(self.cluster.rows[name], self.step)
        self._switched = True
        offs = (*node.recent_power_offs(self.now), self.now)
        self.cluster.put_node(replace(node, state=NodeState.STOPPING, powered_off_at=offs))
        self._log.append(Logged(self.time_s, "power_off", node=name))

    def _settle_nodes(self) -> None:
        for row in self._machines.settle(self.step):
            node, state = self.cluster.nodes[row], self._machines.states[row]
            self.cluster.put_node(replace(node, state=state, state_since=self.now))
            self._switched = self.stirred = True
