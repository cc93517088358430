"""What admins do to an envelope: try it, shrink it, delete it, and remove the operator."""

import subprocess
import sys
import time

import pytest

from tests.support import manifests
from tests.support.cluster import ROOT, condition
from tests.support.waiting import consistently, eventually

QUICK = {"idleAfter": "1s"}


def site(cluster):
    return cluster.get("PowerEnvelope", "site")


def cpu_limit(cluster, pod):
    limit = cluster.pod(pod)["spec"]["containers"][0]["resources"]["limits"]["cpu"]
    return int(limit[:-1]) / 1000 if limit.endswith("m") else float(limit)


def consenting_job(name):
    notes = {"class": "batch", "duration": "1h", "min-cpu": "1"}
    return manifests.pod(name, cpu=4, limits={"cpu": "4"}, wattshed=notes)


def supply(*steps):
    return {"spec": {"renewable": {"forecast": manifests.forecast(steps)}}}


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_a_drop_in_supply_is_answered_in_ten_seconds_or_the_status_says_why(
    cluster, kubelets, operator
):
    now = time.time()
    sunny = [(now - 60, 500), (now + 7200, 500)]
    cluster.add(manifests.node("a"), manifests.profile())
    cluster.add(manifests.envelope(points=sunny, grid={"limitWatts": 0}), consenting_job("render"))
    eventually(lambda: kubelets.watts_at(time.time()) == 200)

    # Four cores span 100 W, so 150 W leaves two.
    drop = time.time() + 2
    cluster.patch("PowerEnvelope", "site", supply((now - 60, 500), (drop, 150), (now + 7200, 150)))
    eventually(lambda: time.time() > drop + 10 or kubelets.watts_at(time.time()) <= 150)
    assert kubelets.watts_at(min(time.time(), drop + 10)) <= 150
    assert 1.5 < cpu_limit(cluster, "render") <= 2
    eventually(lambda: operator.metric("wattshed_throttled_pods") == 1)

    # Even at min-cpu the node draws 125 W.
    cluster.patch("PowerEnvelope", "site", supply((now - 60, 110), (now + 7200, 110)))
    eventually(lambda: condition(site(cluster), "WithinEnvelope")["reason"] == "CannotShed")
    assert "min-cpu" in condition(site(cluster), "WithinEnvelope")["message"]
    eventually(lambda: cpu_limit(cluster, "render") == 1)
    eventually(lambda: operator.metric("wattshed_over_envelope_watts") == 15)

    cluster.delete("PowerEnvelope", "site")
    eventually(lambda: cpu_limit(cluster, "render") == 4)
    eventually(lambda: 'envelope="site"' not in operator.get("/metrics"))


def test_observe_only_reports_and_deleting_an_envelope_gives_all_back(cluster, kubelets, operator):
    sunrise = time.time() + 600
    night = [(sunrise - 900, 0), (sunrise, 900), (sunrise + 900, 900)]
    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    cluster.add(manifests.envelope(points=night, nodePower=QUICK, mode="Observe"))
    eventually(lambda: condition(site(cluster), "Ready")["reason"] == "Observing")
    flexible = {"class": "batch", "due": "1h", "duration": "5m"}
    cluster.add(manifests.pod("first", wattshed=flexible))

    def observation():
        return site(cluster)["status"]["observation"]

    eventually(lambda: cluster.phase("first") == "Running")
    eventually(lambda: "WouldHold" in [event["reason"] for event in cluster.events("first")])
    eventually(lambda: (observation()["nodesOff"], observation()["podsHeld"]) == (1, 1))
    assert observation()["savedWatts"] == 100 - 5
    assert operator.metric("wattshed_observe_saved_watts") == 95
    assert not any(node["spec"].get("unschedulable") for node in cluster.list("Node"))
    assert site(cluster)["status"]["nodes"]["on"] == 2

    cluster.patch("PowerEnvelope", "site", {"spec": {"mode": "Enforce"}})
    eventually(lambda: site(cluster)["status"]["nodes"]["off"] == 1)
    assert "observation" not in site(cluster)["status"]
    cluster.add(manifests.pod("second", wattshed=flexible))
    eventually(lambda: "held until" in condition(cluster.pod("second"), "PodScheduled")["message"])

    cluster.delete("PowerEnvelope", "site")
    eventually(lambda: cluster.node_of("second"))
    eventually(lambda: all(machine.state == "on" for machine in kubelets.machines.values()))
    eventually(lambda: not any(node["spec"].get("unschedulable") for node in cluster.list("Node")))


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_restore_undoes_everything_once_no_operator_runs(cluster, kubelets, start_operator):
    operator, now = start_operator("--lease-seconds", "6"), time.time()
    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    cluster.add(consenting_job("render"))
    eventually(lambda: cluster.phase("render") == "Running")
    dim = [(now - 60, 155), (now + 7200, 155)]
    cluster.add(manifests.envelope(points=dim, grid={"limitWatts": 0}, nodePower=QUICK))
    gate = {
        "schedulerName": "default-scheduler",
        "schedulingGates": [{"name": "wattshed.dev/plan"}],
    }
    cluster.add(manifests.pod("gated", wattshed={"not-before": "1h"}, **gate))
    eventually(lambda: site(cluster)["status"]["nodes"]["off"] == 1)
    eventually(lambda: cpu_limit(cluster, "render") < 4)

    def restore():
        command = [sys.executable, "-m", "wattshed", "restore", "--kubeconfig", cluster.kubeconfig]
        return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)

    refused = restore()
    assert refused.returncode == 1 and "an operator is running" in refused.stderr
    consistently(lambda: cluster.pod("gated")["spec"].get("schedulingGates"), 0.2)

    operator.kill()
    done = restore()
    assert done.stdout.endswith("Restored 2 pods and 1 node.\n"), done.stdout + done.stderr
    assert cpu_limit(cluster, "render") == 4
    assert not cluster.pod("gated")["spec"].get("schedulingGates")
    for node in cluster.list("Node"):
        assert cluster.is_ready(node["metadata"]["name"]) and not node["spec"].get("unschedulable")
