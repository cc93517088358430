"""A copy of the cluster in which everything turns out as expected.

Forecasts come true, jobs take their likely run time, and nothing new arrives. The policy acts on
it through the usual cycle, so throttling, pausing and switching are all accounted for.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from policies.cycle import Cycle
from policies.estimate.lateness import LIKELY
from policies.framework.transaction import Transaction
from policies.model.arrays import Floats
from policies.model.cluster import CPU
from policies.model.envelope import Envelope
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason
from policies.model.snapshot import Readings, Snapshot
from policies.model.value import qos
from policies.model.workloads import due_for_its_wave
from policies.policy import Policy
from policies.power.ledger import Ledger
from policies.power.slowing import note_slowed_pods
from policies.published.rostirolla.timetable.demand import demand_of
from policies.published.rostirolla.timetable.slots import INSTANT, slot_at
from policies.scheduling.filters.fit import feasible
from simulator.replay.physics.site import balance


class Rehearsal:
    def __init__(self, snapshot: Snapshot, envelope: Envelope, policy: Policy, edges: Floats):
        pods = [*snapshot.running(), *snapshot.waiting()]
        self.pods = {pod.key: pod for pod in pods if not pod.terminating}
        self.demands = {
            key: demand_of(pod, snapshot, edges, LIKELY) for key, pod in self.pods.items()
        }
        self.started_at: dict[str, float] = {}
        self.ended_at: dict[str, float] = {}
        self.qos: dict[str, list[float]] = defaultdict(list)  # for each service, by step
        self.obstacles: list[Reason | None] = []  # to keeping the envelope, by step
        self._cycle, self._began = Cycle(policy), snapshot.now
        self._progress = dict.fromkeys(self.pods, 0.0)  # of jobs, in seconds at full speed
        self.worked = dict.fromkeys(self.pods, 0.0)  # by a job's runs that have ended
        self._runs_to_come = _runs_to_come(self.pods.values())
        self._demand_of = partial(demand_of, snapshot=snapshot, edges=edges, quantile=LIKELY)
        self._snapshot = Snapshot(
            now=snapshot.now,
            cluster=snapshot.cluster.copy(),
            envelope=replace(envelope, name=snapshot.envelope.name),
            readings=Readings(
                renewable_watts=None if envelope.renewable else snapshot.readings.renewable_watts,
                battery_wh=snapshot.readings.battery_wh,
            ),
            estimator=snapshot.estimator,
            assigned=frozenset(self.pods),
            step_seconds=float(edges[1] - edges[0]),
            peak=snapshot.peak,
        )
        for pod in pods:
            if pod.terminating:
                self._snapshot.cluster.remove_pod(pod.key)
            elif pod.limit_in_force is not None:
                self._snapshot.cluster.put_pod(replace(pod, limit_in_force=None))

    def step(self) -> tuple[float, float]:
        """Play one step. Returns the watts drawn, and how many of them came from the grid."""
        self._switch_nodes()
        self._measure()
        self._decide()
        received = self._measure()
        watts = Ledger(self._snapshot).drawn_watts
        grid_watts = self._draw(watts)
        self._advance(received)
        return watts, grid_watts

    def _decide(self) -> None:
        self._plan()
        _checked(self._cycle.place(self._snapshot))
        self._place_foreign_pods()
        _checked(reconciled := self._cycle.reconcile(self._snapshot))
        self.obstacles.append(reconciled.over_envelope)
        if self._replace_evicted_pods():
            self._plan()
            _checked(self._cycle.place(self._snapshot))
        self._switch_nodes()
        self._confirm_caps()

    def _confirm_caps(self) -> None:
        cluster = self._snapshot.cluster
        for node in list(cluster.capped.values()):
            if node.cap and node.cap.in_force != node.cap.watts:
                cluster.put_node(node.with_cap_confirmed())
        note_slowed_pods(cluster, self._snapshot.now)

    def _plan(self) -> None:
        self._snapshot = self._cycle.planned(self._snapshot)

    def _place_foreign_pods(self) -> None:
        """Their own scheduler is taken to use the first node that fits."""
        snapshot, cluster = self._snapshot, self._snapshot.cluster
        for pod in snapshot.waiting():
            if pod.control is Control.NONE:
                for node in snapshot.nodes(feasible(pod, cluster, snapshot.usable()))[:1]:
                    cluster.put_pod(pod.bound(node.name, snapshot.now))

    def _replace_evicted_pods(self) -> bool:
        snapshot, cluster = self._snapshot, self._snapshot.cluster

        def leaves(pod: Pod) -> bool:
            drained = cluster.node(pod.node or "").state is NodeState.DRAINING
            return pod.terminating or (drained and not pod.daemon)

        evicted = [pod for pod in snapshot.running() if leaves(pod)]
        for pod in evicted:
            cluster.put_pod(pod.successor(snapshot.now))
            for budget in pod.budgets if pod.terminating else ():
                cluster.spend_disruption(budget, -1)
        return bool(evicted)

    def _switch_nodes(self) -> None:
        snapshot, cluster, now = self._snapshot, self._snapshot.cluster, self._snapshot.now
        for node in snapshot.nodes(snapshot.members & ~cluster.in_state[NodeState.ON]):
            # A change that would end in the first half of a step counts for the whole of it.
            seconds = now - node.state_since + snapshot.step_seconds / 2
            if node.state is NodeState.DRAINING and not cluster.workloads[cluster.rows[node.name]]:
                offs = (*node.powered_off_at, now)
                node = replace(node, state=NodeState.STOPPING, state_since=now, powered_off_at=offs)
                seconds = snapshot.step_seconds / 2
            if node.state is NodeState.STOPPING and seconds >= node.profile.shutdown_seconds:
                node = replace(node, state=NodeState.OFF, state_since=now)
            elif node.state is NodeState.BOOTING and node.ready_at(now) <= now + INSTANT:
                node = replace(node, state=NodeState.ON, state_since=now)
            if node is not cluster.node(node.name):
                cluster.put_node(node)

    def _wanted(self, pod: Pod) -> float:
        demand = self.demands[pod.key]
        seconds = self._progress[pod.key] if pod.is_batch else self._snapshot.now - self._began
        return float(demand.used[slot_at(demand.offsets, seconds)])

    def _measure(self) -> dict[str, float]:
        """The cores that each running pod gets. An overloaded node slows all of its pods alike."""
        cluster, pods = self._snapshot.cluster, self._snapshot.running()
        rows = np.array([cluster.rows[pod.node or ""] for pod in pods], dtype=np.intp)
        cores = np.array([min(self._wanted(pod), pod.cpu_limit) for pod in pods])
        load = np.bincount(rows, cores, len(cluster.nodes))
        cores = cores * np.minimum(cluster.allocatable[CPU] / np.maximum(load, 1e-9), 1.0)[rows]
        received = dict(zip((pod.key for pod in pods), cores.tolist(), strict=True))
        cluster.record_use(received)
        return received

    def _draw(self, watts: float) -> float:
        """Return the grid's watts, and charge or drain the battery."""
        snapshot, charge = self._snapshot, self._snapshot.readings.battery_wh
        battery = None if charge is None else snapshot.envelope.battery
        hours = snapshot.step_seconds / 3600
        grid_watts, charge = balance(watts, snapshot.renewable_watts, battery, charge or 0.0, hours)
        readings = replace(snapshot.readings, battery_wh=charge if battery else None)
        self._snapshot = replace(snapshot, readings=readings)
        return grid_watts

    def _advance(self, received: dict[str, float]) -> None:
        snapshot = self._snapshot
        now, step = snapshot.now, snapshot.step_seconds
        for key, pod in self.pods.items():
            speed = qos(received[key], self._wanted(pod)) if key in received else 0.0
            speed *= snapshot.cluster.pods[key].node_speed if speed else 1.0
            if not pod.is_batch and now >= pod.not_before:
                self.qos[key].append(speed)
            if not (pod.is_batch and speed):
                continue
            self.started_at.setdefault(key, now)
            self._progress[key] += speed * step
            while (beyond := self._progress[key] - self.demands[key].seconds) >= -INSTANT:
                self.worked[key] += self.demands[key].seconds
                if not self._runs_to_come.get(key):
                    self.ended_at[key] = now + step - beyond / speed
                    snapshot.cluster.remove_pod(key)
                    break
                self._start_next_run(key, max(beyond, 0.0))
        envelope = snapshot.envelope
        if envelope.renewable and envelope.renewable.end <= now + step:
            envelope = replace(envelope, renewable=None)
        self._snapshot = replace(snapshot, now=now + step, envelope=envelope)

    def _start_next_run(self, key: str, done: float) -> None:
        """A Job's next pod is taken to follow at once, under the same name and on the same node."""
        cluster, now = self._snapshot.cluster, self._snapshot.now + self._snapshot.step_seconds
        pod, due_at = cluster.pods[key], cluster.pods[key].final_due_at
        pod = replace(pod, created_at=now, started_at=None, work_seconds=0.0, work_counted_at=None)
        demand = self.demands[key] = self._demand_of(pod)
        within_step = min(math.floor(done / demand.seconds), self._runs_to_come[key] - 1)
        self._runs_to_come[key] -= 1 + within_step
        self.worked[key] += within_step * demand.seconds
        self._progress[key] = done = done - within_step * demand.seconds
        pod = replace(pod, runs_after=self._runs_to_come[key], due_at=due_at, job_due_at=None)
        pod = replace(pod, started_at=now, work_seconds=done)
        cluster.put_pod(pod if due_at is None else due_for_its_wave(pod, due_at, 0.0))


def _runs_to_come(pods: Iterable[Pod]) -> dict[str, int]:
    """Share each Job's later runs out among its present pods."""
    owed: dict[tuple[str, str], float] = defaultdict(float)
    runs = {}
    for pod in (pod for pod in pods if pod.runs_after):
        owed[pod.namespace, pod.workload] += pod.runs_after
        runs[pod.key] = math.ceil(owed[pod.namespace, pod.workload])
        owed[pod.namespace, pod.workload] -= runs[pod.key]
    return runs


def _checked(transaction: Transaction) -> None:
    """A score of the fallback's decisions would pass for the policy's."""
    if transaction.error:
        raise transaction.error
