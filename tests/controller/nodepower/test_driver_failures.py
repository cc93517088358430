"""A driver's failure is not held against the nodes, and ends when the driver works again."""

from functools import partial

import pytest

from controller.kube import secrets
from controller.nodepower import polling
from controller.nodepower.steps import boot, reconciler
from simulator.local.kubelets.statuses import system_uuid
from tests.support import manifests
from tests.support.bmcs import PASSWORD, SIMULATED_POWER, USERNAME
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.power import machine, quick_profile, reaches, secret
from tests.support.vendors import VendorBmc
from tests.support.waiting import consistently, eventually


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(boot, "DRIVER_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(reconciler, "RETRY_SECONDS", 0.2)


def health(cluster):
    return condition(cluster.get("NodePowerProfile", "server"), "DriverHealthy")


def test_an_outage_is_reported_once_and_costs_no_node_its_back_off(cluster, start_power, pdu):
    power = start_power()
    cluster.add(quick_profile(driver=pdu.driver), *map(manifests.node, ["a", "b", "idle"]))
    power.power_off("a", "b")
    for name in "ab":
        reaches(cluster, name, "off")
    pdu.down = True
    power.power_on("a", "b")
    power.power_off("idle")
    assert not reaches(cluster, "idle", "on", "DrainBlocked").cordoned
    eventually(lambda: "the driver fails for a, b (a: " in health(cluster)["message"])
    assert health(cluster)["reason"] == "CannotPowerOn"
    assert "answered 500" in health(cluster)["message"]
    assert power.node("a").retry_at > 0

    power.stop()  # its successor learns of the outage from the nodes
    power, pdu.down = start_power(), False
    for name, step in {"a": "off", "b": "off", "idle": "on"}.items():
        found = reaches(cluster, name, step, "DriverRecovered")
        assert (found.record.retry_at, found.record.failures) == (0, 0)
        assert found.cordoned == (step == "off")
    eventually(lambda: health(cluster)["status"] == "True")
    power.power_on("a")
    assert reaches(cluster, "a", "on").record.driver_failures == 0


def test_a_changed_password_costs_one_login_and_the_node_wakes_once_the_secret_has_it(
    cluster, power, monkeypatch
):
    monkeypatch.setattr(secrets, "CACHE_SECONDS", 0.1)
    monkeypatch.setattr(polling, "SHORTEST_SECONDS", 0.1)
    switched = partial(cluster.annotate_node, "a", SIMULATED_POWER)
    with VendorBmc("iLO 4", system_uuid("a"), switched) as bmc:
        driver = {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": {"a": bmc.url}}
        cluster.add(secret("bmc", username=USERNAME, password=PASSWORD), manifests.node("a"))
        cluster.add(quick_profile(driver=driver | {"readEvery": "0"}))
        power.power_off("a")
        reaches(cluster, "a", "off")
        consistently(lambda: machine(cluster, "a").record.step == "off", polling.LOOK_SECONDS)
        bmc.password = "rotated"
        cluster.annotate_node("a", "wattshed.dev/keep-on", "true")
        assert "answered 401" in reaches(cluster, "a", "off", "BootFailed").record.reason
        cluster.patch("Secret", "bmc", {"stringData": {"password": "rotated"}}, OPERATOR_NAMESPACE)
        reaches(cluster, "a", "on")
        assert (bmc.failed_logins, bmc.resets) == (1, ["PushPowerButton", "On"])

        eventually(lambda: power.control.readings().node_watts == {"a": 182})
        bmc.password = "again"
        eventually(lambda: bmc.failed_logins == 2)  # by the sensors, which the switch hears of
        cluster.annotate_node("a", "wattshed.dev/keep-on", None)
        eventually(lambda: not power.node("a").stays_on)
        power.power_off("a")
        assert "answered 401" in reaches(cluster, "a", "on", "DrainBlocked").record.reason
        assert bmc.failed_logins == 2
