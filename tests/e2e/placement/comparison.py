"""Wattshed and the real kube-scheduler judge the same generated pods in the same clusters."""

import contextlib
import copy
import time
from typing import NamedTuple

from policies.cycle import FALLBACK, Cycle
from policies.model.actions import Bind
from policies.model.envelope import Envelope
from policies.model.snapshot import Snapshot
from policies.scheduling.filters.fit import feasible, why_not
from simulator.local.control_plane import ControlPlane
from tests.e2e.placement.worlds import HOST, NAMESPACES, NODES, World
from tests.support import manifests, storage
from tests.support.cluster import Cluster
from tests.support.reading import modelled, read
from tests.support.waiting import eventually

RESIDENTS, NEWCOMERS, REPLICAS = 14, 25, 3
# The nodes have no kubelets, and must neither be tainted for that nor lose their pods.
STILL_NODES = "--controllers=*,-node-lifecycle-controller,-taint-eviction-controller"
# kube-scheduler may take in a new pod a moment before the deletion of the last one.
SETTLE_SECONDS = 2


class Case(NamedTuple):
    pod: dict
    ours: set[str]  # the nodes that pass Wattshed's filters
    theirs: set[str]  # those to which kube-scheduler binds the pod when it is tied to them
    why_not: str  # Wattshed's count of the others
    chosen: list[str]  # by one cycle of Wattshed's, for the pod and its replicas
    confirmed: list[str]  # of those, where kube-scheduler binds each after those before it
    replicas: int
    found_a_node: bool  # kube-scheduler did, given a free choice
    asked_again: bool = False

    @property
    def agrees(self):
        same_fit = self.found_a_node == bool(self.chosen)
        return same_fit and self.ours == self.theirs and self.chosen == self.confirmed


@contextlib.contextmanager
def still_cluster():
    flags = [STILL_NODES, "--pvclaimbinder-sync-period=1s"]
    with ControlPlane(controller_flags=flags) as control_plane:
        cluster = Cluster(control_plane.kubeconfig, control_plane)
        overhead = {"podFixed": {"cpu": "750m", "memory": "512Mi"}}
        heavy = {"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": overhead}
        cluster.add({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **heavy})
        for namespace, labels in NAMESPACES.items():
            cluster.apply(manifests.namespace(namespace, labels))
            eventually(lambda name=namespace: cluster.get("ServiceAccount", "default", name))
            _add_pins(cluster, namespace)
        _wait_for_claims(cluster)
        cluster.keep_present_objects()
        yield cluster


def compare(cluster, seed):
    """The cases of one seed's cluster."""
    world = World(seed)
    _populate(cluster, world)
    scheduler = cluster.control_plane.start_scheduler()  # only now, so that it has seen it all
    reader = read(cluster)
    model, cases = modelled(cluster, reader), []
    for number in range(NEWCOMERS):
        pod, replicas = world.newcomer(f"new-{number}"), world.pick(1, REPLICAS)
        case = _judged(cluster, reader, model, pod, replicas)
        if not case.agrees:
            time.sleep(SETTLE_SECONDS)
            case = _judged(cluster, reader, model, pod, replicas, SETTLE_SECONDS)
        cases.append(case)
    scheduler.kill()
    cluster.reset()
    return cases


def _populate(cluster, world):
    cluster.add(*map(world.node, NODES), *world.storage())
    for number in range(RESIDENTS):
        pod = cluster.create(world.resident(f"resident-{number}"))
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if number < 2:  # with no kubelet to end it, it stays terminating
            cluster.delete("Pod", name, namespace)
        elif status := world.resizing(pod):
            cluster.patch("Pod", name, {"status": status}, namespace, subresource="status")
    _wait_for_claims(cluster)


def _judged(cluster, reader, model, pod, replicas, pause=0):
    def schedule(pods, **options):
        time.sleep(pause)
        return _schedule(cluster, pods, **options)

    ours, why, chosen = _wattshed_verdict(cluster, reader, model, pod, replicas)
    # Pods that are turned away cannot affect each other, so they are offered together.
    tried = schedule([_pinned(pod, node) for node in NODES if node not in ours])
    tried += [schedule([_pinned(pod, node)])[0] for node in NODES if node in ours]
    tied = [_pinned(_replica(pod, number), node) for number, node in enumerate(chosen)]
    confirmed = schedule(tied, in_turn=True)
    found = schedule([pod]) != [None]
    theirs = set(filter(None, tried))
    return Case(pod, ours, theirs, why, chosen, confirmed, replicas, found, bool(pause))


def _wattshed_verdict(cluster, reader, model, manifest, replicas):
    """The nodes that fit, why the others do not, and those that one cycle chooses."""
    path = cluster.path("Pod", namespace=manifest["metadata"]["namespace"])
    with model.what_if():
        for number in range(replicas):
            admitted = cluster.request("POST", f"{path}?dryRun=All", _replica(manifest, number))
            (key,) = reader.put("Pod", admitted).pods
            model.put_pod(pod := reader.pod(key))
        snapshot = Snapshot(time.time(), model, Envelope(None))
        fits = {node.name for node in snapshot.nodes(feasible(pod, model, snapshot.usable()))}
        why = why_not(pod, model, snapshot.usable())
        transaction = Cycle(FALLBACK).place(snapshot)
    assert transaction.error is None
    return fits, why, [each.node for each in transaction.actions if isinstance(each, Bind)]


def _add_pins(cluster, namespace):
    """Claims that each tie a pod to one node. Node affinity would change what spreading counts."""
    for node in NODES:
        name = f"{namespace}-{node}"
        cluster.add(storage.volume(name, where=(HOST, [node]), local={"path": "/pin"}))
        cluster.add(storage.claim(f"pin-{node}", namespace=namespace, volumeName=name))


def _replica(manifest, suffix):
    pod = copy.deepcopy(manifest)
    pod["metadata"]["name"] += f"-{suffix}"
    return pod


def _pinned(manifest, node):
    pod = _replica(manifest, node)
    pod["spec"].setdefault("volumes", []).extend(storage.mounts(f"pin-{node}"))
    return pod


def _wait_for_claims(cluster):
    claims = "PersistentVolumeClaim"
    eventually(lambda: all(each["status"]["phase"] == "Bound" for each in cluster.list(claims)))


def _schedule(cluster, pods, in_turn=False):
    """The node that kube-scheduler gives each pod, or None. The pods are deleted again."""
    names = [(pod["metadata"]["name"], pod["metadata"]["namespace"]) for pod in pods]
    for pod, name in zip(pods, names, strict=True):
        cluster.create(pod | {"spec": pod["spec"] | {"schedulerName": "default-scheduler"}})
        if in_turn:
            _decision(cluster, *name)
    nodes = [_decision(cluster, *name) for name in names]
    for name in names:
        cluster.delete("Pod", *name, grace_seconds=0)
    return nodes


def _decision(cluster, name, namespace):
    def decided():
        pod = cluster.pod(name, namespace)
        return pod["status"].get("conditions") and pod

    pod = eventually(decided, interval=0.02)
    assert pod["status"]["conditions"][0].get("reason") in (None, "Unschedulable"), pod["status"]
    return pod["spec"].get("nodeName")
