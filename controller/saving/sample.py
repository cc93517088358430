"""What a site draws at one moment, and what it would draw with each lever taken away."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU, MEMORY, requests
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.value import released_at
from policies.power.curves import watts_when_on
from policies.power.ledger import Ledger

LOADS = np.linspace(0.0, 1.0, 21)

JobKey = tuple[str, str, float]  # its namespace, workload and due date


class Draws(NamedTuple):
    """In watts, with PUE."""

    actual: float
    unsized: float  # with the nodes on that the declared requests would need
    all_on: float
    driverless: float  # with the nodes on that have no driver, which differs in Observe mode only


@dataclass(frozen=True)
class Sample:
    draws: Draws
    curve: Floats  # the site's watts at each of LOADS, with every node on and equally loaded
    cores: float
    load: float  # the share of them that is in use
    room: float  # the share of the site that other pods leave to the jobs that Wattshed starts
    # A row for those jobs that are equally far behind the baseline: by how many seconds, their
    # share of the site by their requests, the share of its cores that they use, and their
    # devices' watts.
    jobs: Floats
    # By namespace, weights for sharing out what time shifting and sizing save.
    delayed: Mapping[str, float] = field(default_factory=dict)
    released: Mapping[str, float] = field(default_factory=dict)
    # The energy of keeping nodes on for work that has really been done, but not yet in the shadow.
    owed_joules: float = 0.0

    @property
    def idle_watts_per_core(self) -> float:
        return float(self.curve[0]) / self.cores


class Sampler:
    """Remembers how late each Job is, since its later pods are only made when earlier ones end."""

    def __init__(self) -> None:
        self._inherited: dict[str, float] = {}  # seconds, by running pod
        self._waves: dict[JobKey, tuple[float, float]] = {}  # by Job: start, delay

    def __call__(self, snapshot: Snapshot, driverless: Collection[str] = ()) -> Sample:
        """It walks every pod. `driverless` names nodes that only a driver would let be off."""
        cluster, members, pue = snapshot.cluster, snapshot.members, snapshot.envelope.pue
        size = {name: float(each[members].sum()) for name, each in cluster.allocatable.items()}
        cores = max(size[CPU], 1e-9)
        running = snapshot.running()
        jobs = [pod for pod in running if pod.is_batch and pod.control is not Control.NONE]
        released, delayed = defaultdict[str, float](float), defaultdict[str, float](float)
        for pod in filter(snapshot.runs_here, cluster.resized.values()):
            released[pod.namespace] += pod.cpu - pod.cpu_request

        rows: dict[float, list[float]] = {}
        for pod, delay in zip(jobs, self._delays(jobs, snapshot.now), strict=True):
            declared = [*requests(pod), (CPU, max(pod.cpu, 0.001))]
            share = max(amount / (size.get(name) or np.inf) for name, amount in declared)
            row = rows.setdefault(float(f"{delay:.3g}"), [0.0, 0.0, 0.0])
            row[0] += share * pod.speed
            row[1] += cluster.use(pod) / cores
            row[2] += cluster.node(pod.node or "").profile.device_watts(pod.extended) * pue
            delayed[pod.namespace] += share * delay

        declared_cores = float(cluster.requested[CPU][members].sum()) + sum(released.values())
        memory = cluster.requested[MEMORY][members].sum() - sum(pod.memory_bytes for pod in jobs)
        others = (declared_cores - sum(pod.cpu for pod in jobs)) / cores
        up = members & (cluster.in_state[NodeState.ON] | cluster.in_state[NodeState.DRAINING])
        unswitched = cluster.by_row(dict.fromkeys(driverless, 1)) > 0
        return Sample(
            draws=_draws(snapshot, up, declared_cores, unswitched),
            curve=np.array([evenly(snapshot, members, load * cores) for load in LOADS]),
            cores=cores,
            load=float(cluster.load[up].sum()) / cores,
            room=1 - max(others, float(memory) / (size[MEMORY] or np.inf)),
            jobs=np.array([[delay, *row] for delay, row in rows.items()]).reshape(-1, 4),
            delayed=delayed,
            released=released,
        )

    def _delays(self, jobs: list[Pod], now: float) -> list[float]:
        """How much earlier the baseline did the work that each job is doing now."""
        waves: dict[JobKey, tuple[float, float]] = {}
        inherited, delays = {}, []
        for pod in jobs:
            job = pod.namespace, pod.workload, pod.final_due_at or 0.0
            started_at, delay = self._waves.get(job, (np.inf, 0.0))
            delay = self._inherited.get(pod.key, delay if pod.created_at > started_at else 0.0)
            inherited[pod.key] = delay
            delays.append(max(delay + now - released_at(pod) - pod.work_done(now), 0.0))
            if pod.runs_after:
                waves[job] = min(waves.get(job, (np.inf, 0.0)), (pod.started_at or now, delays[-1]))
        self._inherited = inherited
        self._waves = {job: wave for job, wave in self._waves.items() if job[2] > now} | waves
        return delays


def _draws(snapshot: Snapshot, up: Mask, declared_cores: float, driverless: Mask) -> Draws:
    """Each is the actual draw plus a modelled difference, so with no node off all are equal."""
    cluster, members, ledger = snapshot.cluster, snapshot.members, Ledger(snapshot)
    actual, load = ledger.drawn_watts, float(cluster.load[up].sum())

    def also_on(nodes: Mask) -> float:
        asleep = ledger.total(ledger.modelled_by_node * nodes)
        added = evenly(snapshot, up | nodes, load) - evenly(snapshot, up, load)
        return actual + (added - asleep)

    down, cores = members & ~up, cluster.allocatable[CPU]
    all_on = also_on(down)
    needed = (declared_cores - cores[up].sum()) / max(cores[down].sum(), 1e-9)
    unsized = actual + (all_on - actual) * float(np.clip(needed, 0.0, 1.0))
    return Draws(actual, unsized, all_on, also_on(down & driverless))


def evenly(snapshot: Snapshot, nodes: Mask, load: float) -> float:
    """What these nodes draw with `load` cores spread over them, as kube-scheduler would."""
    cores = snapshot.cluster.allocatable[CPU]
    watts = watts_when_on(snapshot.cluster, cores * max(load, 0.0) / max(cores[nodes].sum(), 1e-9))
    return float(watts[nodes].sum()) * snapshot.envelope.pue
