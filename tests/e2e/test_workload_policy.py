"""WorkloadPolicies with the real API server and kube-scheduler, and the webhook on loopback."""

import asyncio
import os
import signal
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from yarl import URL

from controller.cache.pod.notes import GATE
from controller.kube.client import connect
from controller.workloads.admission import certificates, server
from controller.workloads.admission.registration import Registration
from simulator.local.processes import LOOPBACK, free_ports
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.commands import Commands
from tests.support.power import quick_profile, reaches
from tests.support.waiting import eventually, eventually_async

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
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observation"]["podsHeld"])
    eventually(lambda: "WouldResize" in [each["reason"] for each in cluster.events("web")])
    assert not only_pod(cluster, "watched")["metadata"].get("annotations")
    assert cpu_of(cluster, "web") == "2" and not would_gate(cluster)
    cluster.kubectl("delete", "job/watched", "--namespace=genomics")

    cluster.patch("PowerEnvelope", "site", {"spec": {"mode": "Enforce"}})
    eventually(lambda: would_gate(cluster))
    assert not would_gate(cluster, "default")
    job = cluster.create(manifests.job("align", namespace="genomics", **UNEDITED))
    held = eventually(lambda: condition(only_pod(cluster, "align"), "wattshed.dev/Released"))
    assert held["reason"] == "WaitingForGreenPower"
    assert cluster.get("Job", "align", "genomics")["spec"] == job["spec"]
    eventually(lambda: cpu_of(cluster, "web") == "500m")
    counts = {"namespaces": 1, "pods": 2, "held": 1, "resized": 1}.items()
    eventually(lambda: counts <= policy_status(cluster).items())

    wattshed = Commands(cluster.kubeconfig)
    facts = wattshed.json("explain", "job/align", "-n", "genomics")["facts"]
    assert facts["Policy"] == "WorkloadPolicy policy gives it due 12h, duration 30m, min-cpu 25%"
    assert "2 pods in 1 namespace, 1 held, 1 resized" in wattshed.text("status")
    assert "a trial pod in genomics got the gate" in wattshed.text("status", "--check")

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
    def check():
        return Commands(cluster.kubeconfig).run("status", "--check").stdout

    cluster.add(manifests.namespace("genomics", TEAM), manifests.node("a"))
    cluster.add(manifests.profile(driver=None), sun_in_two_hours())
    cluster.add(manifests.workload_policy(defaults=DEFAULTS))
    operator = start_with_webhook("--lease-seconds=5")
    eventually(lambda: would_gate(cluster))
    assert would_gate(cluster, "default") and not would_gate(cluster, "kube-system")
    cluster.add(manifests.job("held", namespace="genomics", **UNEDITED))
    assert gates(eventually(lambda: only_pod(cluster, "held"))) == [GATE]
    eventually(lambda: "got the gate" in check())

    os.kill(operator.child.process.pid, signal.SIGSTOP)
    assert not would_gate(cluster)
    assert cluster.get(*CONFIGURATION)["webhooks"][0]["timeoutSeconds"] <= 3
    operator.kill()
    assert "did not get the gate" in check()

    assert "Withdrew the admission webhook" in Commands(cluster.kubeconfig).text("restore")
    assert not gates(only_pod(cluster, "held"))
    assert "webhooks" not in cluster.get(*CONFIGURATION)


def test_the_webhook_is_counted_and_the_operator_ends_with_a_cause_if_it_cannot_serve(
    cluster, start_with_webhook, start_operator
):
    cluster.add(manifests.namespace("genomics", TEAM), manifests.node("a"))
    cluster.add(manifests.envelope(policy="autoscale"), manifests.workload_policy())
    operator = start_with_webhook()
    eventually(lambda: would_gate(cluster))
    eventually(lambda: operator.metric("wattshed_admissions_total", result="gated") >= 1)

    address = URL(cluster.get(*CONFIGURATION)["webhooks"][0]["clientConfig"]["url"]).authority
    second = start_operator(f"--webhook-address={address}", wait=False)
    assert second.child.process.wait(60) == 1
    assert "cannot serve --webhook-address" in second.log() and "in use" in second.log()

    pid = operator.child.process.pid
    webhook, *_workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    os.kill(int(webhook), signal.SIGKILL)
    assert operator.child.process.wait(60) == 1
    assert "the webhook's process has ended" in operator.log()
    assert "Traceback" not in operator.log() + second.log()


def test_a_researcher_sees_their_own_work_and_no_other_tenants_name(cluster, start_with_webhook):
    def grant(kind, role):
        api, me = "rbac.authorization.k8s.io", {"name": "ada", "namespace": "genomics"}
        binding = {"apiVersion": f"{api}/v1", "kind": kind, "metadata": me}
        reference = {"apiGroup": api, "kind": "ClusterRole", "name": role}
        cluster.add(binding | {"roleRef": reference, "subjects": [me | {"kind": "ServiceAccount"}]})

    cluster.add(manifests.namespace("genomics", TEAM), manifests.namespace("rival"))
    cluster.add(manifests.node("a"), manifests.profile(driver=None), sun_in_two_hours())
    cluster.add(manifests.workload_policy(namespaces=TEAM, defaults=DEFAULTS))
    late = {"due": "1m", "duration": "1h"}
    cluster.add(manifests.job("rival-job", namespace="rival", wattshed=late))
    cluster.kubectl("create", "serviceaccount", "ada", "--namespace=genomics")
    token = cluster.kubectl("create", "token", "ada", "--namespace=genomics").stdout.strip()
    ada = Commands(cluster.control_plane.kubeconfig_for("ada", token))
    grant("RoleBinding", "view")
    start_with_webhook()
    eventually(lambda: would_gate(cluster))
    cluster.add(manifests.job("align", namespace="genomics", **UNEDITED))
    eventually(lambda: condition(only_pod(cluster, "align"), "wattshed.dev/Released"))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["pods"]["atRisk"] == 1)

    def look():
        told = ada.json("explain", "job/align", "-n", "genomics")
        plan = ada.json("plan", "-n", "genomics")
        (job,) = plan["plans"][0]["jobs"]
        assert told["state"] == "WaitingForGreenPower" and told["until"] == job["startsAt"]
        assert job["startsAt"] < job["dueAt"] and "rival" not in str([told, plan])
        assert job["pod"] in ada.text("plan", "-n", "genomics")
        return told["facts"]

    assert look() == {"CPU": "requests 1 CPU", "Policy": "WorkloadPolicy policy gave it the gate"}
    grant("ClusterRoleBinding", "wattshed-view")
    eventually(lambda: "due 12h" in look()["Policy"])
    as_ada = "--as=system:serviceaccount:genomics:ada"
    readable = cluster.kubectl("get", "powerenvelopes,workloadpolicies", "-oyaml", as_ada).stdout
    assert "may be late" in readable and "rival" not in readable
    assert "powerenvelopes" in str(cluster.get("ClusterRole", "view")["rules"])


async def test_a_standby_answers_through_the_service_while_the_certificate_is_rotated(
    cluster, start_with_webhook, monkeypatch
):
    """The Service is an alias of localhost, as this cluster has no network of its own."""
    (port,) = free_ports(1)
    old = certificates.Authority.made(certificates.now_utc() - timedelta(days=300))
    ours = {"apiVersion": "v1", "metadata": {"name": "wattshed-webhook", "namespace": "power"}}
    cluster.add(manifests.namespace("genomics", TEAM), manifests.namespace("power"))
    cluster.add(ours | {"kind": "Secret", "data": certificates.secret_data([old])})
    alias = {"type": "ExternalName", "externalName": "localhost"}
    cluster.add(ours | {"kind": "Service", "spec": alias}, manifests.workload_policy())
    monkeypatch.setattr(server, "SECRET_SECONDS", 0.1)

    class OnOurPort(server.Webhook):
        @property
        def client_config(self):
            return {"service": super().client_config["service"] | {"port": port}}

    async def gated(namespace="genomics"):
        return await asyncio.to_thread(would_gate, cluster, namespace)

    async with connect(cluster.kubeconfig) as api, asyncio.TaskGroup() as tasks:
        api.credentials = replace(api.credentials, in_cluster=True)
        leader, standby = (OnOurPort(api, "power", LOOPBACK, each) for each in (0, port))

        async def run():
            async with asyncio.TaskGroup() as own:
                await standby.start(own)
                await leader.start(own)
                await Registration(api, leader, enforcing=lambda: True).run()

        running = tasks.create_task(run())
        async with standby.listening():
            await eventually_async(gated)
            assert not await gated("power")
        stored = certificates.read_authorities(cluster.get("Secret", "wattshed-webhook", "power"))
        assert len(stored) == 2 and standby.signer == stored[0] == old

        monkeypatch.setattr(certificates, "SETTLING", timedelta(0))
        await eventually_async(lambda: standby.signer == stored[1])
        async with standby.listening():  # afresh, so that the API server shakes hands again
            assert await gated()
        running.cancel()


def test_an_operator_whose_cluster_lacks_the_new_crd_still_schedules(start_cluster, start_operator):
    upgraded = start_cluster()
    upgraded.delete("CustomResourceDefinition", "workloadpolicies.wattshed.dev")
    eventually(lambda: not upgraded.answers("/apis/wattshed.dev/v1alpha1/workloadpolicies"))
    upgraded.add(manifests.node("a"), manifests.envelope(), manifests.pod("web"))
    operator = start_operator(f"--webhook-address={LOOPBACK}:{free_ports(1)[0]}", on=upgraded)

    assert eventually(lambda: upgraded.node_of("web")) == "a"
    eventually(
        lambda: condition(upgraded.get("PowerEnvelope", "site"), "Ready")["status"] == "True"
    )
    assert "WARNING" not in operator.log()
    assert "apply -f deploy/crds/" in Commands(upgraded.kubeconfig).run("status", "--check").stdout
