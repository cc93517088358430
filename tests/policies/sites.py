"""Small sites for the planner's and throttling's tests: a core in use costs 10 W, a node 100 W."""

import numpy as np

from policies.model.cluster import Cluster
from policies.model.envelope import Envelope, NodePower
from policies.model.node import Node, PowerProfile
from policies.model.pod import Phase, Pod, PodClass
from policies.model.series import Series
from policies.model.snapshot import Snapshot

HOUR = 3600.0
GIB = 2**30
PROFILE = PowerProfile(watts=(100, 260), boot_seconds=120, boot_watts=150, shutdown_seconds=5)


def node(name, **fields):
    return Node(name, **{"cpu": 16, "memory_bytes": 64 * GIB, "profile": PROFILE} | fields)


def service(key, cpu, **fields):
    started = 0.0 if fields.get("node") else None
    return Pod(key, cpu, **{"memory_bytes": GIB, "started_at": started} | fields)


def job(key, cpu, hours=1.0, due=24.0, **fields):
    declared = {"estimate_seconds": hours and hours * HOUR, "due_at": due and due * HOUR}
    return service(key, cpu, pod_class=PodClass.BATCH, **declared | fields)


def phases(*hours_and_cores):
    return tuple(Phase(hours * HOUR, cores) for hours, cores in hours_and_cores)


def hourly(*watts, step=HOUR):
    return Series.from_points(np.arange(len(watts)) * step, watts)


def site(pods, nodes=1, limit=float("inf"), now=0.0, **envelope):
    cluster = Cluster([node(f"n{i}") for i in range(nodes)] if isinstance(nodes, int) else nodes)
    for pod in pods:
        cluster.put_pod(pod)
    envelope.setdefault("node_power", NodePower(min_on=0, max_draining=1))
    return Snapshot(now, cluster, Envelope(None, grid_limit_watts=limit, **envelope))
