"""A node's way off and on again, and what can go wrong on it."""

import json
import time

import pytest

from simulator.local.kubelets.statuses import system_uuid
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.power import causes, machine, quick_profile, reaches, secret
from tests.support.waiting import consistently, eventually


def nodes(*names, **more):
    return [manifests.node(name, **more) for name in names]


def test_an_empty_node_goes_off_and_comes_back_uncordoned(cluster, kubelets, power):
    cluster.add(quick_profile(), *nodes("a"))
    power.power_off("a")
    assert reaches(cluster, "a", "off").cordoned
    eventually(lambda: kubelets.machines["a"].state == "off")
    eventually(lambda: "node.kubernetes.io/not-ready" in machine(cluster, "a").barring)
    off = power.node("a")
    assert (off.state, off.unavailable, off.taints, len(off.powered_off_at)) == ("off", None, (), 1)

    power.power_on("a")
    on = reaches(cluster, "a", "on")
    assert (on.cordoned, on.ready, on.barring) == (False, True, set())
    story = ["Draining", "PoweringOff", "PoweredOff", "PoweringOn", "PoweredOn"]
    eventually(lambda: causes(cluster, "a") == story)
    assert "finalizers" not in cluster.node("a")["metadata"]
    status = eventually(lambda: cluster.get("NodePowerProfile", "server")["status"])
    assert (status["nodes"], status["switchable"]) == (1, 1)


def test_the_webhook_gets_its_token_and_one_order_each_way(cluster, power, pdu):
    driver = pdu.driver | {"secretRef": {"name": "pdu"}}
    cluster.add(secret("pdu", token="open-sesame\n"), quick_profile(driver=driver), *nodes("a"))
    power.power_off("a")
    reaches(cluster, "a", "off")
    power.power_on("a")
    reaches(cluster, "a", "on")
    assert pdu.orders("a") == ["off", "on"]
    assert {request[3] for request in pdu.requests} == {"Bearer open-sesame"}


def test_nodes_that_must_stay_on_are_never_touched(cluster, start_power, pdu):
    power = start_power(own_node="own")
    reasons = {
        "control": "is a control-plane node",
        "own": "runs Wattshed",
        "kept": "is annotated wattshed.dev/keep-on",
        "pinned": "is annotated cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "manual": "has no driver in NodePowerProfile manual",
    }
    cluster.add(
        quick_profile(driver=pdu.driver),
        quick_profile("manual", driver=None, nodeSelector={"matchLabels": {"manual": "yes"}}),
        manifests.node("control", labels={"node-role.kubernetes.io/control-plane": ""}),
        manifests.node("kept", annotations={"wattshed.dev/keep-on": "true"}),
        manifests.node("pinned", annotations={reasons["pinned"].split()[-1]: "true"}),
        manifests.node("manual", labels={"manual": "yes"}),
        manifests.node("cordoned", unschedulable=True),
        *nodes("own", "idle"),
    )
    power.power_off(*reasons, "cordoned", "idle")
    reaches(cluster, "idle", "off")
    assert {name: power.node(name).stays_on for name in reasons} == reasons
    for name in [*reasons, "cordoned"]:
        assert power.node(name).state == "on"
        assert "wattshed.dev/power" not in cluster.node(name)["metadata"].get("annotations", {})
    assert machine(cluster, "cordoned").cordoned
    assert {request[1] for request in pdu.requests} == {"/power/idle"}


def test_a_node_that_only_looks_ready_is_not_uncordoned_until_its_kubelet_speaks(cluster, power):
    cluster.add(quick_profile(), *nodes("a"))
    power.catch_up()
    cluster.set_fault("a", "silence")  # as after a power cut: Ready for most of a minute
    power.power_off("a")
    assert reaches(cluster, "a", "off").ready
    power.power_on("a")
    reaches(cluster, "a", "booting")
    consistently(lambda: machine(cluster, "a").cordoned, 1)

    # A real kubelet under the Simulated driver never stopped, and only renews its Lease.
    renewal = {"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}}
    cluster.patch("Lease", "a", renewal, "kube-node-lease")
    assert not reaches(cluster, "a", "on").cordoned


def test_a_gpu_node_counts_as_booting_until_its_devices_are_back(cluster, power):
    def advertise(gpus):
        status = {"status": {"allocatable": {"nvidia.com/gpu": gpus}}}
        cluster.patch("Node", "a", status, subresource="status")

    cluster.add(quick_profile(), *nodes("a", extended={"nvidia.com/gpu": "4"}))
    power.power_off("a")
    reaches(cluster, "a", "off")
    advertise("0")
    power.power_on("a")
    eventually(lambda: cluster.is_ready("a"))
    consistently(lambda: power.node("a").state == "booting", 1)
    assert power.node("a").extended == {"nvidia.com/gpu": 4}
    advertise("4")
    reaches(cluster, "a", "on")


def test_a_boot_that_fails_is_reported_and_backed_off(cluster, power, pdu):
    profile = quick_profile(driver=pdu.driver, timeouts={"boot": "1s", "backOff": "1h"})
    cluster.add(profile, *nodes("hangs", "dead", "denied"))
    power.power_off("hangs", "dead", "denied")
    for name in ("hangs", "dead", "denied"):
        reaches(cluster, name, "off")
    cluster.set_fault("hangs", "boot")
    pdu.faults |= {"dead": "ignore", "denied": "deny"}
    power.power_on("hangs", "dead", "denied")

    assert "powered but not Ready" in reaches(cluster, "hangs", "stuck").record.reason
    assert "has not come on" in reaches(cluster, "dead", "off", "BootFailed").record.reason
    assert "answered 403" in reaches(cluster, "denied", "off", "BootFailed").record.reason
    eventually(lambda: power.control.boot_failures == {"hangs": 1, "dead": 1, "denied": 1})
    assert power.node("hangs").unavailable.startswith("needs attention")
    assert power.node("dead").retry_at == pytest.approx(time.time() + 3600, abs=120)
    eventually(lambda: "BootFailed" in causes(cluster, "dead"))

    cluster.set_fault("hangs", None)
    assert not reaches(cluster, "hangs", "on").cordoned


def test_a_node_that_does_not_shut_down_is_given_back_and_noticed_if_it_stops_later(
    cluster, power, pdu
):
    cluster.add(quick_profile(driver=pdu.driver, timeouts={"shutdown": "1s"}), *nodes("a", "b"))
    pdu.faults |= {"a": "ignore", "b": "deny"}
    power.power_off("a", "b")
    assert not reaches(cluster, "a", "on", "ShutdownFailed").cordoned
    assert "answered 403" in reaches(cluster, "b", "on", "ShutdownFailed").record.reason
    assert pdu.orders("a") == ["off"]
    pdu.switch("a", "off")
    assert reaches(cluster, "a", "off").cordoned


def test_a_node_powered_on_or_uncordoned_by_hand_is_left_on(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver, timeouts={"leaveOn": "2h"}), *nodes("a", "b"))
    power.power_off("a", "b")
    for name in "ab":
        reaches(cluster, name, "off")
    pdu.switch("a", "on")
    cluster.kubectl("uncordon", "b")
    for name in "ab":
        back = reaches(cluster, name, "on")
        assert not back.cordoned
        assert back.record.retry_at == pytest.approx(time.time() + 7200, abs=120)
    eventually(lambda: "PoweredOnByHand" in causes(cluster, "a"))
    assert (pdu.orders("a"), pdu.orders("b")) == (["off"], ["off", "on"])


def test_a_node_powered_on_by_hand_returns_to_service_though_its_driver_is_broken(
    cluster, power, pdu
):
    def advertise(gpus):
        status = {"status": {"allocatable": {"nvidia.com/gpu": gpus}}}
        cluster.patch("Node", "a", status, subresource="status")

    cluster.add(quick_profile(driver=pdu.driver))
    cluster.add(*nodes("a", extended={"nvidia.com/gpu": "4"}))
    power.power_off("a")
    reaches(cluster, "a", "off")
    advertise("0")  # so that it settles only after the driver has been given up on
    broken = {"spec": {"driver": {"secretRef": {"name": "missing"}}}}
    cluster.patch("NodePowerProfile", "server", broken)
    power.catch_up()
    pdu.switch("a", "on")
    eventually(lambda: "PoweredOnByHand" in causes(cluster, "a"))
    consistently(lambda: machine(cluster, "a").record.step == "booting", 2)
    advertise("4")
    assert not reaches(cluster, "a", "on").cordoned


def test_a_cordon_that_someone_else_set_is_never_lifted(cluster, power):
    cluster.add(quick_profile(), *nodes("a"))
    power.power_off("a")
    reaches(cluster, "a", "off")
    cluster.set_fault("a", "boot")
    cluster.patch("Node", "a", {"spec": {"unschedulable": None}})
    reaches(cluster, "a", "booting")
    eventually(lambda: not machine(cluster, "a").record.cordoned)
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    cluster.set_fault("a", None)
    assert reaches(cluster, "a", "on").cordoned
    eventually(lambda: power.node("a").unavailable == "is cordoned")


def test_a_node_under_maintenance_is_left_exactly_as_it_is(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver), *nodes("a"))
    power.power_off("a")
    before = reaches(cluster, "a", "off").record
    cluster.annotate_node("a", "wattshed.dev/maintenance", "true")
    eventually(lambda: power.node("a").unavailable == "is annotated wattshed.dev/maintenance")
    power.power_on("a")
    power.call(power.control.release, "a")
    pdu.switch("a", "on")
    eventually(lambda: cluster.is_ready("a"))
    consistently(lambda: machine(cluster, "a").record == before, 1.5)
    assert machine(cluster, "a").cordoned
    assert pdu.orders("a") == ["off"]

    cluster.annotate_node("a", "wattshed.dev/maintenance", None)
    assert not reaches(cluster, "a", "on").cordoned


def test_an_off_node_is_woken_by_keep_on_by_a_pod_bound_to_it_and_by_losing_its_profile(
    cluster, power
):
    own = quick_profile("own", nodeSelector={"matchLabels": {"kubernetes.io/hostname": "c"}})
    others = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["c"]}
    rest = quick_profile(nodeSelector={"matchExpressions": [others]})
    cluster.add(own, rest, *nodes(*"abcd"))
    power.power_off(*"abcd")
    for name in "abcd":
        reaches(cluster, name, "off")
    cluster.annotate_node("a", "wattshed.dev/keep-on", "true")
    cluster.add(manifests.pod("direct", nodeName="b"))
    cluster.delete("NodePowerProfile", "own")
    for name in "abc":
        assert not reaches(cluster, name, "on").cordoned
    assert machine(cluster, "d").record.step == "off"


def test_a_hung_switch_delays_no_other_node(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver | {"requestTimeout": "200s"}), *nodes("hung", "b"))
    pdu.faults["hung"] = "hang"
    power.power_off("hung", "b")
    reaches(cluster, "b", "off")
    power.power_on("b")
    reaches(cluster, "b", "on")
    assert machine(cluster, "hung").record.step == "draining"


def test_a_hung_switch_gives_the_node_back(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver | {"requestTimeout": "0.6s"}), *nodes("hung"))
    pdu.faults["hung"] = "hang"
    power.power_off("hung")
    back = reaches(cluster, "hung", "on", "DrainBlocked")
    assert back.record.reason == f"GET {pdu.url}/power/hung: no answer within 0.6 s"
    assert not back.cordoned
    assert power.control.driver_errors["hung"] >= 1  # it is probed from now on


def test_an_address_that_leads_to_another_machine_switches_nothing(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver), *nodes("swapped", "dark", "right"))
    pdu.uuids |= {"swapped": system_uuid("busy"), "right": system_uuid("right")}
    pdu.power["dark"] = "off"
    power.power_off("swapped", "dark", "right")
    reason = reaches(cluster, "swapped", "on", "DrainBlocked").record.reason
    assert f"leads to system {system_uuid('busy')}" in reason
    assert "off while it is running" in reaches(cluster, "dark", "on", "DrainBlocked").record.reason
    reaches(cluster, "right", "off")
    assert pdu.orders("swapped") == pdu.orders("dark") == []


def test_nothing_goes_off_while_the_cache_is_stale_but_nodes_still_wake(cluster, power):
    cluster.add(quick_profile(), *nodes("a", "b"))
    power.power_off("b")
    reaches(cluster, "b", "off")
    power.stale = True
    power.power_off("a")
    power.power_on("b")
    reaches(cluster, "b", "on")
    assert machine(cluster, "a").record.step == "draining"
    power.stale = False
    reaches(cluster, "a", "off")


def test_a_replica_that_loses_its_lease_between_the_checks_sends_no_shutdown(cluster, power, pdu):
    def lose_the_lease(method, node):
        if machine(cluster, node).record.step == "stopping":
            power.leading = False

    cluster.add(quick_profile(driver=pdu.driver), *nodes("a"))
    pdu.before = lose_the_lease
    power.power_off("a")
    eventually(lambda: not power.leading)
    consistently(lambda: pdu.orders("a") == [], 1)


def test_a_pod_that_arrives_after_the_drain_stops_the_shutdown(cluster, kubelets, power, pdu):
    def sneak_in(method, node):
        if machine(cluster, node).record.step == "stopping" and not cluster.list("Pod"):
            cluster.add(manifests.pod("late", nodeName=node))

    cluster.add(quick_profile(driver=pdu.driver), *nodes("a"))
    pdu.before, power.pods_frozen = sneak_in, True  # only the API server knows of it
    power.power_off("a")
    back = reaches(cluster, "a", "on", "ShutdownFailed")
    assert back.record.reason == "a pod was placed on it after the drain"
    assert pdu.orders("a") == []


def test_a_shutdown_that_is_unwanted_before_it_is_sent_is_no_failure(cluster, power, pdu):
    def let_go(method, node):
        if machine(cluster, node).record.step == "stopping":
            power.call(power.control.release, node)

    cluster.add(quick_profile(driver=pdu.driver), *nodes("a"))
    pdu.before = let_go
    power.power_off("a")
    back = reaches(cluster, "a", "on", "DrainCalledOff")
    assert (back.cordoned, back.record.retry_at, pdu.orders("a")) == (False, 0, [])
    assert not power.control.shutdown_failures


def test_a_forged_record_does_not_power_off_a_node_that_has_pods(cluster, power, pdu):
    profile = quick_profile(driver=pdu.driver, timeouts={"shutdown": "1s"})
    cluster.add(profile, *nodes("a", "b"), manifests.pod("busy", nodeName="a"))
    power.catch_up()
    boot = machine(cluster, "a").boot_id
    forged = {"step": "stopping", "since": time.time() + 10**6, "cordoned": True, "bootId": boot}
    for name, record in {"a": json.dumps(forged), "b": '{"step": "off", "since": NaN'}.items():
        metadata = {"annotations": {"wattshed.dev/power": record}}
        cluster.patch("Node", name, {"metadata": metadata, "spec": {"unschedulable": name == "a"}})
    assert not reaches(cluster, "a", "on", "ShutdownFailed").cordoned
    assert "cannot read" in power.node("b").stays_on
    assert pdu.orders("a") == pdu.orders("b") == []


def test_the_status_names_nodes_without_an_address_of_their_own(cluster, power):
    addresses = {"a": "https://bmc-1.invalid", "b": "https://BMC-1.invalid:443/", "c": "bmc-3"}
    driver = {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": addresses}
    cluster.add(quick_profile(driver=driver), *nodes(*"abcd"))
    eventually(lambda: cluster.get("NodePowerProfile", "server")["status"]["nodes"] == 4)
    profile = cluster.get("NodePowerProfile", "server")
    assert profile["status"]["switchable"] == 0
    assert condition(profile, "Switchable")["message"] == (
        "a has the same power address as b, b has the same power address as a, "
        "c has an address that is not of the form https://bmc-1.example in NodePowerProfile server "
        "and 1 more"
    )
