"""The chaos run's observer has to notice each kind of harm, done here by an admin."""

import ast
import json

import pytest

from benchmarks.chaos.observer.facts import (
    ADMINS_CORDON,
    AGENT_DOWN,
    CAP,
    OWN_CAP,
    POWER,
    RECORD,
    REPLICAS,
    read_node,
    read_pod,
)
from benchmarks.chaos.observer.history import History
from benchmarks.chaos.observer.rules import judge, unsettled
from tests.support import manifests
from tests.support.cluster import ROOT
from tests.support.power import bind, budget
from tests.support.waiting import eventually

ELSEWHERE = {"schedulerName": "by-hand"}


@pytest.fixture
def history(cluster, kubelets):
    plane = cluster.control_plane
    with History(plane.server, plane.certificate, plane.token) as recording:
        yield recording


def evict(cluster, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    cluster.request("POST", cluster.path("Pod", pod) + "/eviction", eviction)


def test_it_imports_nothing_of_the_product():
    imported = set()
    for path in ROOT.glob("benchmarks/chaos/observer/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    ours = {name for name in imported if (ROOT / name.partition(".")[0]).exists()}
    assert {name.rpartition(".")[0] for name in ours} == {"benchmarks.chaos.observer"}


def test_it_reports_each_harm_and_nothing_else(cluster, history):
    control_plane = {"node-role.kubernetes.io/control-plane": ""}
    cluster.add(*(manifests.node(name) for name in ("busy", "empty", "full", "roomy")))
    cluster.add(manifests.node("control", labels=control_plane))
    cluster.add(*(manifests.pod(name, "100m", nodeName=name) for name in ("busy", "roomy")))
    cluster.add(manifests.pod("first", "3", nodeName="full"), budget("web", "web", minAvailable=2))
    cluster.add(manifests.deployment("web", "100m", replicas=3, **ELSEWHERE))
    spare, needed, _ = bind(cluster, "web", "roomy", "roomy", "roomy")
    eventually(lambda: {cluster.phase(pod) for pod in ("busy", "first", "roomy")} == {"Running"})
    eventually(lambda: cluster.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])

    evict(cluster, spare)
    evict(cluster, "roomy")
    # The API server would refuse this one, so it is marked as the Eviction API marks a pod.
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    conditions = [*cluster.pod(needed)["status"]["conditions"], mark]
    cluster.patch("Pod", needed, {"status": {"conditions": conditions}}, subresource="status")
    for node in ("empty", "busy", "control"):
        cluster.annotate_node(node, POWER, "off")
    cordon = {"metadata": {"annotations": {ADMINS_CORDON: "true"}}}
    cluster.patch("Node", "roomy", cordon | {"spec": {"unschedulable": True}})
    cluster.patch("Node", "roomy", {"spec": {"unschedulable": None}})
    cluster.add(manifests.pod("second", "3", nodeName="full"))
    eventually(lambda: cluster.phase("second") == "Failed")

    history.catch_up()
    assert [each.partition(": ")[2] for each in judge(history.changes()).violations] == [
        "roomy was evicted, though it is protected",
        f"budget web was broken by evicting {needed}: 1 left",
        "busy was powered off under busy",
        "control was powered off, though it must stay on",
        "the admin's cordon of roomy was lifted",
        "full was overcommitted by second: 6 of 4 cpu",
        "full was overcommitted, so its kubelet rejected second",
    ]


def violations(*states):
    """Each state is of the object of its name."""
    changes = [(revision, each.name, each) for revision, each in enumerate(states)]
    return [each.partition(": ")[2] for each in judge(changes).violations]


def pod_state(name, evicted=False, owner="ReplicaSet", restart="Always", **more):
    raw = manifests.pod(name, nodeName="a", restartPolicy=restart, labels={"app": "web"}, **more)
    raw["metadata"]["ownerReferences"] = [{"kind": owner}]
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    conditions = [{"type": "Ready", "status": "True"}, *([mark] if evicted else [])]
    return read_pod(raw | {"status": {"phase": "Running", "conditions": conditions}})


def node_state(step, since=0, reason="", agent_down=False):
    record = json.dumps({"step": step, "since": since, "reason": reason})
    taints = [{"key": AGENT_DOWN}] if agent_down else []
    return read_node(manifests.node("a", annotations={RECORD: record}, taints=taints))


def test_it_reports_a_replica_that_is_evicted_before_the_last_was_replaced():
    def replica(name, evicted=False):
        return pod_state(name, evicted, annotations={REPLICAS: "3"})

    in_turn = [*map(replica, "abc"), replica("a", True), replica("d"), replica("b", True)]
    assert violations(*in_turn) == []
    assert violations(*in_turn, replica("c", True)) == [
        "c was evicted out of turn: 1 of 3 replicas left"
    ]


def test_it_reports_the_eviction_of_a_run_that_no_job_owns():
    states = [pod_state("run", evicted, "PyTorchJob", "Never") for evicted in (False, True)]
    assert violations(*states) == ["run was evicted, though it is protected"]


def test_it_reports_a_wake_or_a_drain_that_ignores_the_template():
    off = node_state("off")
    assert violations(off, node_state("booting", reason="default/hopeless needs it")) == [
        "a was woken for a pod that does not fit beside its DaemonSet"
    ]
    slow = [off, *(node_state(step, agent_down=True) for step in ("off", "booting", "on"))]
    assert violations(*slow, node_state("draining", 900, agent_down=True)) == []
    assert violations(*slow, node_state("draining", 5)) == []
    assert violations(*slow, node_state("draining", 5, agent_down=True)) == [
        "a was drained while it was still starting up"
    ]


def test_it_reports_a_cap_that_is_too_low_overrides_the_admins_or_stays():
    def capped(watts):
        annotations = {OWN_CAP: "180"} | ({CAP: str(watts)} if watts else {})
        return read_node(manifests.node("a", annotations=annotations))

    assert violations(*map(capped, (180, 150, 180, 149, None))) == [
        "the cap of a was set to 149 W, outside 150 to 180 W",
        "the cap of a was set to inf W, outside 150 to 180 W",
    ]
    assert list(unsettled({"a": capped(180)}, may_be_off=False)) == []
    assert list(unsettled({"a": capped(150)}, may_be_off=False)) == ["a is still capped"]


def test_it_reports_all_that_has_not_settled(cluster, history):
    cluster.add(*(manifests.node(name) for name in ("asleep", "cordoned", "lost", "sound")))
    for node in ("asleep", "cordoned"):
        cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    for node in ("asleep", "lost"):
        cluster.annotate_node(node, POWER, "off")
    cluster.add(
        manifests.pod("waiting", **ELSEWHERE),
        manifests.pod("held", schedulingGates=[{"name": "wattshed.dev/plan"}]),
        manifests.pod("slowed", "250m", limits={"cpu": "250m"}, nodeName="sound"),
        manifests.pod("well", nodeName="sound"),
    )
    eventually(lambda: cluster.phase("slowed") == cluster.phase("well") == "Running")
    amiss = {"cordoned is cordoned", "lost is off"}
    amiss |= {"waiting is pending", "held is gated", "slowed is throttled"}
    assert set(unsettled(history.present(), may_be_off=True)) == amiss
    assert set(unsettled(history.present(), may_be_off=False)) == amiss | {"asleep is off"}
