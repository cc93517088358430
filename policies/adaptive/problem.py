"""Turning a Snapshot into the planning problem."""

from dataclasses import replace

import numpy as np

from policies.adaptive.fleet import Kind
from policies.adaptive.plan import JobPlan
from policies.adaptive.program import Problem, Room
from policies.adaptive.slots import grid_cost, renewable_watts
from policies.adaptive.work import Work, chance_of_emptying
from policies.model.arrays import Floats, Ints, Mask
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Sizing

# Jobs shorter than this share of the horizon are all alike to the plan.
SHORTEST_SHARE = 1 / 48


def groups(work: Work, among: Mask, horizon: float, *, by_slack: bool) -> list[Ints]:
    """Jobs whose run times, and their slack if asked, are within a factor of two or so."""
    unit = horizon * SHORTEST_SHARE
    key = np.floor(np.log2(np.maximum(work.mean_seconds / unit, 0.5)))
    if by_slack:
        slack = np.clip((work.latest - work.release) / unit, 0.5, 1 / SHORTEST_SHARE)
        key = np.floor(key / 1.5) * 100 + np.floor(np.log2(slack) / 1.5)
    among = among & (work.cores > 0)
    return [np.flatnonzero(among & (key == each)) for each in np.unique(key[among])]


def busy_chance(snapshot: Snapshot, jobs: dict[str, JobPlan], slots: int) -> Floats:
    """For each node and slot, the chance that something there still cannot be moved."""
    cluster = snapshot.cluster
    busy = np.zeros((len(cluster.nodes), slots))
    for node in snapshot.nodes(snapshot.usable()):
        pods = cluster.pods_on(node.name)
        here = [jobs[pod.key] for pod in pods if pod.key in jobs]
        busy[cluster.rows[node.name]] = 1 - chance_of_emptying(node, pods, here)
    return busy


def build(
    snapshot: Snapshot,
    edges: Floats,
    fleet: list[Kind],
    busy: Floats,
    size: Sizing | None,
    services: list[Pod],
    jobs: list[Pod],
    work: Work,
    blocks: list[Work],
    fluids: list[Work],
) -> Problem:
    running = np.array([pod.node is not None for pod in jobs], dtype=bool)
    committed = replace(work, cores=work.cores * (1 - work.elastic))[running & ~work.pausable]
    awake = snapshot.usable() | snapshot.usable(NodeState.BOOTING)
    effort = work.cores * work.mean_seconds
    return Problem(
        edges=edges,
        renewable_watts=renewable_watts(snapshot, edges),
        grid_cost=grid_cost(snapshot, edges),
        kinds=fleet,
        nodes_now=np.array([awake[kind.rows].sum() for kind in fleet], dtype=float),
        nodes_least=np.array([busy[kind.rows].sum(axis=0) for kind in fleet]),
        rooms=_rooms(snapshot, fleet, size, services, jobs, work),
        service_cores=_service_cores(snapshot, services, edges),
        committed_cores=np.diff(committed.core_seconds_by(edges - edges[0])) / np.diff(edges),
        device_watts_per_core=_device_watts(snapshot, jobs) / max(work.cores.sum(), 1e-9),
        job_seconds=float(effort @ work.mean_seconds / effort.sum()) if effort.any() else 0.0,
        blocks=blocks,
        fluids=fluids,
    )


def _service_cores(snapshot: Snapshot, services: list[Pod], edges: Floats) -> Floats:
    """Their present use, tending to their mean use; declared phases are followed."""
    cluster, estimator = snapshot.cluster, snapshot.estimator
    cores, present, usual = np.zeros(len(edges) - 1), 0.0, 0.0
    for pod in services:
        measured = cluster.measured_use(pod.key)
        if pod.phases:
            cores += estimator.cpu_ahead(pod, edges, 0.5)
        else:
            mean = estimator.mean_cpu(pod, 0.5)
            present, usual = present + (mean if measured is None else measured), usual + mean
    fading: Floats = np.exp(-(edges[:-1] - edges[0]) / 3600)
    return cores + usual + (present - usual) * fading


def _rooms(
    snapshot: Snapshot,
    fleet: list[Kind],
    size: Sizing | None,
    services: list[Pod],
    jobs: list[Pod],
    work: Work,
) -> list[Room]:
    def request(pod: Pod) -> float:
        resizable = size and pod.node is None and pod.min_cpu is not None
        return size(pod, snapshot) if size and resizable else pod.cpu_request

    cores = max(float(work.cores.sum()), 1e-9)
    return [
        Room(
            np.array([kind.cores for kind in fleet]),
            sum(map(request, services)),
            sum(map(request, jobs)) / cores,
        ),
        Room(
            np.array([kind.memory_bytes for kind in fleet]),
            sum(pod.memory_bytes for pod in services),
            sum(pod.memory_bytes for pod in jobs) / cores,
        ),
    ]


def _device_watts(snapshot: Snapshot, jobs: list[Pod]) -> float:
    """What these jobs' GPUs and the like would add if they all ran."""
    step = {
        device.resource: device.busy_watts - device.idle_watts
        for profile in snapshot.cluster.rows_by_profile()
        for device in profile.devices
    }
    return sum(count * step.get(name, 0.0) for pod in jobs for name, count in pod.extended.items())
