"""A wall clock that is stepped, or was wrong when a record was written."""

import json
import time
from types import SimpleNamespace

import pytest

from benchmarks.chaos.replicas import Replicas
from controller.nodepower.steps import handler, reconciler, shutdown
from tests.support import manifests
from tests.support.power import machine, operator_kubeconfig, quick_profile, reaches, secret
from tests.support.waiting import consistently, eventually

DAY = 86_400


def test_a_step_of_the_clock_does_not_cut_the_power_of_a_node_that_is_stopping(
    cluster, power, pdu, monkeypatch
):
    driver = pdu.redfish_driver(["a"], forceOff=True)
    cluster.add(secret("bmc", username="u", password="p"), manifests.node("a"))
    cluster.add(quick_profile(driver=driver, timeouts={"shutdown": "1h"}))
    pdu.faults["a"] = "deaf"
    power.power_off("a")
    eventually(lambda: pdu.orders("a"))
    stepped = SimpleNamespace(time=lambda: time.time() + DAY, monotonic=time.monotonic)
    for module in (handler, reconciler, shutdown):
        monkeypatch.setattr(module, "time", stepped)
    consistently(lambda: machine(cluster, "a").record.step == "stopping", 1.5)
    assert pdu.orders("a") == ["GracefulShutdown"]


def test_a_pause_that_was_set_by_a_fast_clock_keeps_its_length(cluster, power):
    cluster.add(quick_profile(), manifests.node("off"), manifests.node("cordoned"))
    power.power_off("off")
    records = {"off": json.loads(reaches(cluster, "off", "off").record.annotation())}
    records["cordoned"] = {"step": "on"}
    cluster.patch("Node", "cordoned", {"spec": {"unschedulable": True}})
    began = time.time()
    for name, record in records.items():
        ahead = record | {"since": began + DAY, "retryAt": began + DAY + 300}
        cluster.annotate_node(name, "wattshed.dev/power", json.dumps(ahead))
    for name in records:
        eventually(lambda name=name: began < machine(cluster, name).record.since < time.time())
        found = machine(cluster, name)
        assert found.record.retry_at - found.record.since == pytest.approx(300)
        assert found.cordoned


def test_a_policy_does_not_wait_for_a_clock_that_has_gone_back(cluster, kubelets):
    def off():
        return sum(machine(cluster, name).record.step == "off" for name in "ab")

    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"))
    replicas = Replicas(cluster, operator_kubeconfig(cluster), count=1, lease_seconds=60)
    try:
        replicas.set_clock(DAY)
        cluster.add(manifests.envelope(policy="autoscale", nodePower={"idleAfter": "0s"}))
        eventually(lambda: off() == 1)  # so the other has been idle since tomorrow
        replicas.set_clock(0)
        cluster.patch("PowerEnvelope", "site", {"spec": {"nodePower": {"minOn": 0}}})
        eventually(lambda: off() == 2)
    finally:
        replicas.started[0].kill()
