"""Losing the leader, and losing sight of the cluster."""

import base64
import copy
import os
import signal
import time
from functools import partial

import pytest

from policies.estimate.learned import Learned
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.waiting import consistently, eventually

JOBS = 40


def test_a_frozen_leader_is_replaced_and_does_nothing_when_it_thaws(
    cluster, kubelets, start_operator
):
    sunrise = time.time() + 600
    night = [(sunrise - 900, 0), (sunrise, 900), (sunrise + 900, 900)]
    cluster.add(manifests.node("a"), manifests.profile(), manifests.envelope(points=night))
    first = start_operator("--lease-seconds", "6")
    second = start_operator("--lease-seconds", "6")
    cluster.add(manifests.pod("held", wattshed={"class": "batch", "due": "1h", "duration": "5m"}))
    eventually(lambda: "held until" in condition(cluster.pod("held"), "PodScheduled")["message"])
    assert (first.metric("wattshed_leader"), second.metric("wattshed_leader")) == (1, 0)
    eventually(lambda: first.metric("wattshed_waiting_pods") == 1)
    assert "envelope=" not in second.get("/metrics")

    os.kill(first.child.process.pid, signal.SIGSTOP)
    cluster.add(manifests.pod("web"))
    eventually(lambda: cluster.node_of("web"))
    assert second.metric("wattshed_leader") == 1
    assert cluster.node_of("held") is None

    os.kill(first.child.process.pid, signal.SIGCONT)
    assert first.metric("wattshed_leader") == 0
    eventually(lambda: "standing by" in first.log())
    with pytest.raises(LookupError):
        first.metric("wattshed_actions_total", action="Bind")

    # A leader that is asked to stop hands over without the wait.
    second.stop()
    lease = cluster.get("Lease", "wattshed", OPERATOR_NAMESPACE)["spec"]
    assert f"leading as {lease['holderIdentity']}\n" not in second.log()
    eventually(lambda: first.metric("wattshed_waiting_pods") == 1)
    assert cluster.node_of("held") is None
    assert "Traceback" not in first.log() + second.log()


@pytest.fixture
def role(cluster):
    original = cluster.get("ClusterRole", "wattshed")
    yield copy.deepcopy(original["rules"])
    cluster.patch("ClusterRole", "wattshed", {"rules": original["rules"]})


def test_with_a_stale_view_pods_are_placed_but_nothing_goes_off(
    cluster, kubelets, start_operator, role
):
    blind = [
        {**rule, "verbs": ["list"]} if "policy" in rule["apiGroups"] else rule for rule in role
    ]
    cluster.patch("ClusterRole", "wattshed", {"rules": blind})
    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    cluster.add(manifests.envelope(nodePower={"idleAfter": "0s"}), manifests.pod("web"))
    operator = start_operator()

    def ready():
        return condition(cluster.get("PowerEnvelope", "site"), "Ready")

    eventually(lambda: cluster.node_of("web") and ready()["reason"] == "CacheStale")
    assert "poddisruptionbudgets" in ready()["message"]
    assert operator.metric("wattshed_cache_stale") == 1
    consistently(lambda: not any(n["spec"].get("unschedulable") for n in cluster.list("Node")), 3)

    cluster.patch("ClusterRole", "wattshed", {"rules": role})
    eventually(lambda: any(machine.state == "off" for machine in kubelets.machines.values()))
    assert ready()["status"] == "True"


def test_what_was_learned_outlives_the_operator(cluster, kubelets, start_operator):
    cluster.add(manifests.node("a", cpu=64), manifests.envelope())
    first = start_operator()
    # In two waves, since a job is scored by what was known when it started.
    spec = {"completions": JOBS, "parallelism": JOBS // 2}
    overestimated = {"wattshed": {"duration": "1h"}, "truth": {"duration": "2s"}}
    cluster.add(manifests.job("report", cpu="100m", job_spec=spec, **overestimated))
    eventually(lambda: first.metric("wattshed_batch_jobs_total") == JOBS)
    error = eventually(lambda: first.metric("wattshed_model_declared_error", model="run_time"))
    first.stop()

    stored = cluster.get("ConfigMap", "wattshed-learned", OPERATOR_NAMESPACE)["binaryData"]
    (report,) = Learned.restored(base64.b64decode(stored["models"])).scores()
    assert report.declared_error > 6  # an hour is e to the 7 times two or three seconds

    # The first of these follows a restart, and the second a crash of the first.
    for successor in [start_operator("--lease-seconds", "6") for _ in range(2)]:
        remembered = partial(successor.metric, "wattshed_model_declared_error", model="run_time")
        assert eventually(remembered) == pytest.approx(error, rel=0.1)
        assert successor.metric("wattshed_batch_jobs_total") == 0  # none is counted twice
        successor.kill()
