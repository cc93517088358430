"""WorkloadPolicies with the real API server and kube-scheduler, and the webhook on loopback."""

import os
import signal
import time

import pytest

from controller.cache.pod.notes import GATE
from simulator.local.processes import LOOPBACK, free_ports
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.commands import Commands
from tests.support.power import quick_profile, reaches
from tests.support.waiting import eventually

HOUR = 3600
UNEDITED = {"schedulerName": "default-scheduler"}
TEAM = {"team": "genomics"}
DEFAULTS = {"due": "12h", "duration": "30m", "minCpuPercent": 25}
CONFIGURATION = ("MutatingWebhookConfiguration", "wattshed")


@pytest.fixture
def start_with_webhook(cluster, start_operator):
    yield lambda *flags: start_operator(f"--webhook-address={LOOPBACK}:{free_ports(1)[0]}", *flags)
    cluster.patch(*CONFIGURATION, {"webhooks": None})


def sun_in_two_hours(**spec):
    now = time.time()
    points = [(now + hour * HOUR, 5000 if 2 <= hour < 8 else 0) for hour in range(-1, 24)]
    return manifests.envelope(points=points, **spec)


def would_gate(cluster, namespace="genomics"):
    pod = manifests.pod("trial", namespace=namespace, wattshed={"class": "batch"}, **UNEDITED)
    path = cluster.path("Pod", namespace=namespace)
    return "schedulingGates" in cluster.request("POST", f"{path}?dryRun=All", pod)["spec"]


def only_pod(cluster, job, namespace="genomics"):
    return cluster.job_pods(job, namespace)[0]


def gates(pod):
    return [each["name"] for each in pod["spec"].get("schedulingGates", ())]


def cpu_of(cluster, name):
    return cluster.pod(name, "genomics")["spec"]["containers"][0]["resources"]["requests"]["cpu"]


def policy_status(cluster):
    return cluster.get("WorkloadPolicy", "policy")["status"]


def test_a_policy_reports_then_holds_and_sizes_and_its_deletion_gives_all_back(
    cluster, kubelets, kube_scheduler, start_with_webhook
):
    cluster.add(manifests.namespace("genomics", TEAM), manifests.node("a", cpu=8))
    cluster.add(manifests.profile(driver=None), sun_in_two_hours(mode="Observe"))
    quiet = {"phases": "[{duration: 24h, cpu: 100m}]"}
    cluster.add(manifests.pod("web", cpu=2, namespace="genomics", wattshed=quiet, **UNEDITED))
    cluster.add(manifests.workload_policy(namespaces=TEAM, defaults=DEFAULTS))
    operator = start_with_webhook()

    eventually(lambda: policy_status(cluster)["pods"] == 1)
    cluster.add(manifests.job("watched", namespace="genomics", **UNEDITED))
    expected = {"podsHeld": 1, "podsResized": 1}.items()
    eventually(
        lambda: expected <= cluster.get("PowerEnvelope", "site")["status"]["observation"].items()
    )
    assert not only_pod(cluster, "watched")["metadata"].get("annotations")
    assert cpu_of(cluster, "web") == "2" and not would_gate(cluster)

    cluster.patch("PowerEnvelope", "site", {"spec": {"mode": "Enforce"}})
    eventually(lambda: would_gate(cluster))
    assert not would_gate(cluster, "default")
    job = cluster.create(manifests.job("align", namespace="genomics", **UNEDITED))
    held = eventually(lambda: condition(only_pod(cluster, "align"), "wattshed.dev/Released"))
    assert held["reason"] == "WaitingForGreenPower"
    assert cluster.get("Job", "align", "genomics")["spec"] == job["spec"]
    eventually(lambda: cpu_of(cluster, "web") == "500m")
    counts = {"namespaces": 1, "pods": 3, "held": 1, "resized": 1}.items()
    eventually(lambda: counts <= policy_status(cluster).items())

    cluster.delete("WorkloadPolicy", "policy")
    eventually(lambda: only_pod(cluster, "align")["spec"]["nodeName"])
    eventually(lambda: cpu_of(cluster, "web") == "2")
    eventually(lambda: not cluster.get(*CONFIGURATION)["webhooks"][0].get("rules"))
    assert "ERROR" not in operator.log()
    operator.stop()
    assert "webhooks" not in cluster.get(*CONFIGURATION)


def test_a_pod_that_could_preempt_waits_for_a_sleeping_node(
    cluster, kubelets, kube_scheduler, start_with_webhook
):
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    cluster.add(high | {"metadata": {"name": "high"}}, manifests.namespace("genomics", TEAM))
    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"))
    cluster.add(manifests.pod("victim", cpu=3, nodeName="a", **UNEDITED))
    cluster.add(manifests.workload_policy(namespaces=TEAM))
    cluster.add(manifests.envelope(policy="autoscale", nodePower={"idleAfter": "0s"}))
    start_with_webhook()
    reaches(cluster, "b", "off")
    eventually(lambda: would_gate(cluster))

    def urgent(name):
        more = {"namespace": "genomics", "priorityClassName": "high", **UNEDITED}
        return manifests.pod(name, cpu=3, **more)

    cluster.add(urgent("first"))
    assert eventually(lambda: cluster.node_of("first", "genomics")) == "b"
    assert "deletionTimestamp" not in cluster.pod("victim")["metadata"]
    cluster.add(urgent("second"))  # no node is left to wake, so now it does preempt
    assert eventually(lambda: cluster.node_of("second", "genomics")) == "a"


def test_a_hung_operator_delays_no_pod_for_long_and_restore_leaves_no_gate_or_webhook(
    cluster, kubelets, start_with_webhook
):
    cluster.add(manifests.namespace("genomics", TEAM), manifests.node("a"))
    cluster.add(manifests.profile(driver=None), sun_in_two_hours())
    cluster.add(manifests.workload_policy(defaults=DEFAULTS))
    operator = start_with_webhook("--lease-seconds=5")
    eventually(lambda: would_gate(cluster))
    assert would_gate(cluster, "default") and not would_gate(cluster, "kube-system")
    cluster.add(manifests.job("held", namespace="genomics", **UNEDITED))
    assert gates(eventually(lambda: only_pod(cluster, "held"))) == [GATE]

    os.kill(operator.child.process.pid, signal.SIGSTOP)
    assert not would_gate(cluster)
    assert cluster.get(*CONFIGURATION)["webhooks"][0]["timeoutSeconds"] <= 3
    operator.kill()

    assert "Withdrew the admission webhook" in Commands(cluster.kubeconfig).text("restore")
    assert not gates(only_pod(cluster, "held"))
    assert "webhooks" not in cluster.get(*CONFIGURATION)
