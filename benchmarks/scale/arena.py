"""A real control plane with nodes but no kubelets, on which schedulers take turns."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from dataclasses import dataclass

from benchmarks.scale import objects
from controller.cache.quantities import quantity
from controller.kube.client import Api, connect
from controller.kube.resources import ENVELOPES, NODES, PODS, key_of
from controller.kube.watch import Watch
from simulator.local.control_plane import ControlPlane
from simulator.local.processes import LOOPBACK, free_ports
from tests.support.cluster import Cluster
from tests.support.operator import Operator

WATTSHED, KUBE_SCHEDULER = "wattshed", "default-scheduler"
# Without the node controller, nodes stay Ready although nothing reports for them.
FEW_CONTROLLERS = ["--controllers=serviceaccount-controller"]


@contextlib.contextmanager
def installed_cluster(*contents):
    with ControlPlane(controller_flags=FEW_CONTROLLERS) as plane:
        cluster = Cluster(plane.kubeconfig, plane)
        cluster.install()
        cluster.add(objects.profile(), *contents)
        yield cluster


@contextlib.asynccontextmanager
async def open_arena(nodes):
    with installed_cluster(objects.envelope(nodes)) as cluster:
        async with connect(cluster.kubeconfig) as api:
            await asyncio.gather(*(api.create(NODES.path(), objects.node(n)) for n in range(nodes)))
            yield Arena(cluster, api, nodes)


@dataclass
class Arena:
    cluster: Cluster
    api: Api
    nodes: int

    async def create(self, *pods):
        await asyncio.gather(*(self.api.create(PODS.path("default/"), pod) for pod in pods))

    async def change_forecast(self, sunshine):
        spec = objects.envelope(self.nodes, sunshine)["spec"]
        await self.api.patch(ENVELOPES.path("site"), {"spec": spec})

    @contextlib.contextmanager
    def running(self, scheduler, *flags):
        """Yields the process, and for Wattshed a way to its metrics."""
        plane, operator = self.cluster.control_plane, None
        if scheduler == WATTSHED:
            kubeconfig = plane.kubeconfig_for("operator", self.cluster.operator_token())
            operator = Operator(plane.processes, kubeconfig, "--no-leader-elect", *flags)
        child = operator.child if operator else plane.start_scheduler()
        try:
            yield child, operator
        finally:
            child.kill()

    @contextlib.asynccontextmanager
    async def bindings(self):
        """Yields when each service was first seen bound. Then checks and deletes all pods."""
        bound_at, specs = {}, {}

        def put(pod):
            name = pod["metadata"]["name"]
            if "nodeName" in pod["spec"] and name not in bound_at:
                bound_at[name], specs[name] = time.time(), pod["spec"]

        watch = Watch(self.api, PODS, put, lambda key: None, params={"labelSelector": "app"})
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(watch.run())
            await watch.synced.wait()
            yield bound_at
            watching.cancel()
        _check(specs)
        await self.delete_pods()

    async def delete_pods(self):
        paths = [PODS.path(key_of(pod)) for pod in await self.api.items(PODS.path())]
        await asyncio.gather(*(self.api.delete(path, {"gracePeriodSeconds": 0}) for path in paths))

    def count_events(self):
        page = self.cluster.request("GET", f"{self.cluster.path('Event')}?limit=1")
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def webhook_flag():
    return f"--webhook-address={LOOPBACK}:{free_ports(1)[0]}"


def progress(text):
    print(time.strftime("%X"), text, file=sys.stderr)


async def until(check, child):
    while not check():
        child.require_running()
        await asyncio.sleep(0.1)


def _check(specs):
    """A scheduler that is quick because it overfills nodes or ignores rules has no result."""
    cores, replicas = Counter(), Counter()
    for name, spec in specs.items():
        cores[spec["nodeName"]] += quantity(spec["containers"][0]["resources"]["requests"]["cpu"])
        replicas[spec["nodeName"], name.rpartition("-")[0]] += "affinity" in spec
    for name, requested in cores.items():
        assert requested <= objects.NODE_CORES[int(name[5:]) % 2] + 1e-6, f"{name} is overfull"
    assert max(replicas.values()) <= 1, "replicas that avoid each other share a node"
