"""What a pod's owner sees of the operator: where pods go, and what they are told."""

import time

import pytest

from controller.cache.pod.notes import GATE, GATED_CONDITION
from controller.cache.related.storage import SELECTED_NODE
from controller.cache.selectors import REQUIRED
from tests.support import manifests, storage
from tests.support.cluster import condition
from tests.support.waiting import eventually

HOST, GPU, CLAIM = "kubernetes.io/hostname", "example.com/gpu", "PersistentVolumeClaim"
KUBE = {"schedulerName": "default-scheduler"}


def priority_class(name, value):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | {"metadata": {"name": name}, "value": value}


def about(app):
    return {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}


def homes(cluster, app):
    pods = cluster.list("Pod", "default", f"app={app}")
    return sorted(pod["spec"].get("nodeName", "none") for pod in pods)


def refusals(cluster, pod):
    events = cluster.events(pod)
    return " ".join(each["message"] for each in events if each["reason"] == "FailedScheduling")


def test_pods_that_wait_together_are_placed_by_their_rules(cluster, kubelets, start_operator):
    apart = {"podAntiAffinity": {REQUIRED: [about("db")]}}
    evenly = [about("web") | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
    cluster.add(
        manifests.node("a", extended={GPU: "1"}),
        manifests.node("b"),
        priority_class("urgent", 100),
        manifests.deployment("db", cpu="100m", replicas=3, affinity=apart),
        manifests.deployment("web", cpu="100m", replicas=4, topologySpreadConstraints=evenly),
        manifests.pod("earlier", limits={GPU: "1"}),
        manifests.pod("queued", schedulingGates=[{"name": "example.com/quota"}]),
        manifests.pod("devices", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
        storage.storage_class("late", allowedTopologies=[only("b")]),
        storage.claim("data", storageClassName="late"),
        manifests.pod("stateful", volumes=storage.mounts("data")),
    )
    urgent = manifests.pod("later", limits={GPU: "1"}, priorityClassName="urgent")
    eventually(lambda: cluster.create(urgent))
    eventually(lambda: len(homes(cluster, "db") + homes(cluster, "web")) == 7)
    operator = start_operator()

    eventually(lambda: homes(cluster, "db") == ["a", "b", "none"])
    eventually(lambda: homes(cluster, "web") == ["a", "a", "b", "b"])
    eventually(lambda: cluster.node_of("later") == "a")
    eventually(lambda: refusals(cluster, "earlier") == f"0/2 nodes fit: 2 with too little {GPU}")
    eventually(lambda: f"use the scheduling gate {GATE}" in refusals(cluster, "devices"))

    eventually(lambda: cluster.get(CLAIM, "data")["metadata"]["annotations"][SELECTED_NODE] == "b")
    assert cluster.node_of("stateful") is None
    uid = cluster.get(CLAIM, "data")["metadata"]["uid"]
    claim = {"namespace": "default", "name": "data", "uid": uid}
    cluster.add(storage.volume("v", where=(HOST, ["b"]), storageClassName="late", claimRef=claim))
    eventually(lambda: cluster.node_of("stateful") == "b")

    assert (cluster.node_of("queued"), cluster.events("queued")) == (None, [])
    cluster.patch("Pod", "queued", {"spec": {"schedulingGates": None}})
    eventually(lambda: cluster.phase("queued") == "Running")
    assert "Traceback" not in operator.log() and "forbidden" not in operator.log()


def only(node):
    return {"matchLabelExpressions": [{"key": HOST, "values": [node]}]}


def test_room_that_kube_scheduler_is_making_is_left_for_its_pod(
    cluster, kubelets, kube_scheduler, operator
):
    lingers = {"truth": {"stop-after": "10m"}, "terminationGracePeriodSeconds": 600}
    cluster.add(manifests.node("a"), priority_class("urgent", 100))
    cluster.add(manifests.pod("victim", cpu=2, nodeName="a", **lingers))
    eventually(lambda: cluster.phase("victim") == "Running")
    gated = KUBE | {"schedulingGates": [{"name": GATE}], "priorityClassName": "urgent"}
    eventually(lambda: cluster.create(manifests.pod("urgent", cpu=4, **gated)))
    eventually(lambda: cluster.pod("urgent")["status"]["nominatedNodeName"] == "a")

    cluster.add(manifests.pod("small"))
    eventually(lambda: "kept for a pod that is preempting there" in refusals(cluster, "small"))
    eventually(lambda: "deletionTimestamp" in cluster.pod("victim")["metadata"])
    cluster.delete("Pod", "victim", grace_seconds=0)
    eventually(lambda: cluster.phase("urgent") == "Running")
    assert cluster.node_of("small") is None


@pytest.mark.needs_kubernetes(34, "MutatingAdmissionPolicy")
def test_an_annotated_job_is_gated_until_it_is_released_and_its_node_is_ready(
    cluster, kubelets, kube_scheduler, operator
):
    sunrise = time.time() + 600
    night = [(sunrise - 900, 0), (sunrise, 2000), (sunrise + 900, 2000)]

    def is_gated():
        probe = manifests.pod("probe", wattshed={"due": "1h"}, **KUBE)
        path = f"{cluster.path('Pod')}?dryRun=All"
        return "schedulingGates" in cluster.request("POST", path, probe)["spec"]

    cluster.kubectl("apply", "-k", "deploy/admission")
    try:
        cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
        cluster.add(manifests.pod("web", cpu=4, nodeName="a"))
        cluster.add(manifests.envelope(points=night, nodePower={"idleAfter": "1s"}))
        eventually(is_gated)
        cluster.add(manifests.job("j", cpu=3, wattshed={"due": "30m", "duration": "1m"}, **KUBE))
        pod = eventually(lambda: cluster.job_pods("j"))[0]["metadata"]["name"]
    finally:
        cluster.kubectl("delete", "-k", "deploy/admission")
        eventually(lambda: not is_gated())

    def planned():
        return condition(cluster.pod(pod), GATED_CONDITION)

    eventually(lambda: planned()["reason"] == "WaitingForGreenPower")
    eventually(lambda: kubelets.machines["b"].state == "off")
    assert cluster.pod(pod)["spec"]["schedulingGates"] == [{"name": GATE}]

    cluster.kubectl("annotate", "pod", pod, "wattshed.dev/run-now=true")
    assert eventually(lambda: cluster.node_of(pod)) == "b"
    eventually(lambda: planned()["status"] == "True")
    eventually(lambda: "GateLifted" in [each["reason"] for each in cluster.events(pod)])
    assert refusals(cluster, pod) == ""  # kube-scheduler never saw it without a node for it
