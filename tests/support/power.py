"""PowerControl on the real API server with no policy, so that a test gives the orders."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import accumulate

from controller.cache.changes import Changes
from controller.cache.kinds import KINDS
from controller.cache.pod_cache import PodCache
from controller.cache.reader import Reader
from controller.kube.client import connect
from controller.kube.events import Events
from controller.kube.resources import NODES, PROFILES
from controller.kube.secrets import Secrets
from controller.kube.watch import Watch
from controller.nodepower.control import PowerControl
from controller.nodepower.machine import read_machine
from policies.model.actions import PowerOff, PowerOn
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope, NodePower
from policies.model.snapshot import Readings, Snapshot
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.waiting import eventually


class PowerRig:
    """Runs in a thread of its own, with the permissions of deploy/'s ServiceAccount."""

    def __init__(self, cluster, own_node=None, **node_power):
        self.stale, self.leading, self.pods_frozen = False, True, False
        self.readings, self.observed = Readings(), set()  # nodes whose envelope is not enforced
        self.model, self._reader = Cluster(), Reader()
        self._reader.feed(self.model)
        self._cluster, self._own_node = cluster, own_node
        self._envelope = Envelope("site", node_power=NodePower(**node_power))
        self._started = Future()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self._task = self._started.result(timeout=90)

    def stop(self):
        if self._thread.is_alive():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            self._thread.join()

    def call(self, function, *arguments):
        async def call():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self._task.get_loop()).result()

    def node(self, name):
        """The node as a policy would see it."""
        return self.call(self.model.node, name)

    def power_off(self, *names):
        """Past the guard, as if its view had been out of date."""
        self.catch_up()
        for name in names:
            self.call(self.control.carry_out, PowerOff(name, "it is idle"))

    def power_on(self, *names):
        for name in names:
            self.call(self.control.carry_out, PowerOn(name, "a pod needs it"))

    def catch_up(self):
        """Wait until it knows of every node, bound pod and profile, and kubelets have reported."""
        nodes = {node["metadata"]["name"] for node in self._cluster.list("Node")}
        profiles = {
            each["metadata"]["name"]: each["metadata"]["generation"]
            for each in self._cluster.list("NodePowerProfile")
        }
        pods = {
            pod["metadata"]["uid"] for pod in self._cluster.list("Pod") if "nodeName" in pod["spec"]
        }
        eventually(lambda: all(self.control.nodes[name].machine.boot_id for name in nodes))
        eventually(lambda: profiles.items() <= self._generations.items())
        eventually(lambda: pods <= self._seen_pods)

    def _serve(self):
        try:
            with contextlib.suppress(asyncio.CancelledError):
                asyncio.run(self._run())
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _run(self):
        self._generations, self._seen_pods = {}, set()
        async with connect(operator_kubeconfig(self._cluster)) as api, asyncio.TaskGroup() as tasks:
            api.may_write = lambda: self.leading
            events = Events(api)
            self._pods = PodCache(self.model, self._reader, Changes(), events)
            self.control = PowerControl(
                api,
                events,
                Secrets(api, OPERATOR_NAMESPACE),
                changed=lambda node: self.model.put_node(replace(node, envelope="site")),
                snapshot_of=self._snapshot,
                enforced=lambda name: name not in self.observed,
                own_node=self._own_node,
                evicting=self._pods.evicting,
            )
            for watch in self._watches(api):
                tasks.create_task(watch.run())
                await watch.synced.wait()
            tasks.create_task(events.run())
            tasks.create_task(self.control.run())
            self._started.set_result(asyncio.current_task())

    def _watches(self, api):
        reader, control = self._reader, self.control
        yield Watch(api, PROFILES, self._put_profile, control.remove_profile)
        yield Watch(api, NODES, lambda raw: control.put_node(raw, reader.node(raw)), self._remove)
        for kind in KINDS:
            if kind.name in ("Job", "DaemonSet", "Deployment", "PodDisruptionBudget", "Pod"):
                put, remove = partial(self._put, kind.name), partial(reader.remove, kind.name)
                yield Watch(api, kind.resource, put, lambda key, f=remove: self._apply(f(key)))

    def _put_profile(self, raw):
        self.control.put_profile(raw)
        self._generations[raw["metadata"]["name"]] = raw["metadata"]["generation"]

    def _put(self, kind, raw):
        if not (self.pods_frozen and kind == "Pod"):
            self._apply(self._reader.put(kind, raw))
        if kind == "Pod" and "nodeName" in raw["spec"]:
            self._seen_pods.add(raw["metadata"]["uid"])

    def _remove(self, name):
        self.control.remove_node(name)
        self.model.remove_node(name)

    def _apply(self, changed):
        for key in changed.pods:
            self._pods.refresh(key)

    def _snapshot(self, name):
        return Snapshot(time.time(), self.model, self._envelope, self.readings, stale=self.stale)


def operator_kubeconfig(cluster):
    return cluster.control_plane.kubeconfig_for("power", cluster.operator_token())


def as_operator(cluster, function):
    """The result of `await function(api, secrets)`."""

    async def call():
        async with connect(operator_kubeconfig(cluster)) as api:
            return await function(api, Secrets(api, OPERATOR_NAMESPACE))

    return asyncio.run(call())


def machine(cluster, name):
    return read_machine(cluster.node(name))


def reaches(cluster, name, step, cause=None):
    """Wait until the node's record shows that step, and return the node."""

    def check():
        found = machine(cluster, name)
        assert (found.record.step, cause and found.record.cause) == (step, cause), found.record
        return found

    return eventually(check)


def causes(cluster, name):
    """The reasons of Wattshed's events about an object, oldest first."""
    ours = [each for each in cluster.events(name) if each["source"].get("component") == "wattshed"]
    return [event["reason"] for event in ours]


def quick_profile(name="server", **spec):
    return manifests.profile(name, **{"boot_seconds": 0.2, "shutdown_seconds": 0.1, **spec})


def secret(name, **values):
    metadata = {"name": name, "namespace": OPERATOR_NAMESPACE}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}


def budget(name, app, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def running(kubelets, prefix):
    return [run.node for run in kubelets.runs(prefix) if run.ended_at is None]


def daemon_set(name, cpu="10m", **spec):
    pods = manifests.template(cpu, labels={"app": name}, **spec)
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pods},
    }


def bound_claim(name, **volume_spec):
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    csi = {"driver": "csi.example", "volumeHandle": name}
    volume = {"capacity": {"storage": "1Gi"}, "csi": csi, **shared, **volume_spec}
    claim = {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name, **shared}
    return [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim))
    ]


def most_booting_at_once(kubelets):
    changes = []
    for each in kubelets.machines.values():
        for (began, state), (ended, _) in zip(each.states, each.states[1:], strict=False):
            changes += [(began, 1), (ended, -1)] if state == "booting" else []
    return max(accumulate((change for _, change in sorted(changes)), initial=0))


def bind(cluster, app, *nodes):
    """Stand in for a scheduler: bind a pending pod of a workload to each node, and let it start."""

    def pending():
        pods = cluster.list("Pod", "default", f"app={app}")
        return [pod["metadata"]["name"] for pod in pods if "nodeName" not in pod["spec"]]

    names = []
    for node in nodes:
        names.append(eventually(pending)[0])
        body = {"metadata": {"name": names[-1]}, "target": {"name": node}}
        cluster.request("POST", cluster.path("Pod", names[-1]) + "/binding", body)
    eventually(lambda: all(cluster.phase(name) == "Running" for name in names))
    return names
