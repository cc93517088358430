"""Power caps on the real API server, with BMCs on loopback and a test that gives the orders."""

import asyncio
import json
import math
import time

import pytest

from controller.nodepower.cap_record import CAP_ANNOTATION, CAPPED_LABEL, CapRecord
from controller.nodepower.caps import capper, control
from controller.nodepower.check import check_drivers
from controller.nodepower.restore import NodesLeft, restore_nodes
from controller.nodepower.steps import managed
from controller.workloads import progress
from policies.model.actions import SetCap
from policies.model.reasons import Why
from policies.model.snapshot import Readings
from tests.support import manifests
from tests.support.bmcs import PASSWORD, USERNAME
from tests.support.capping import LOWEST, CappingBmc, DcmiBmc
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.power import as_operator, bind, causes, machine, quick_profile, secret
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def quickly(cluster, monkeypatch):
    monkeypatch.setattr(capper, "WRITE_SECONDS", 0.05)
    monkeypatch.setattr(capper, "LONGEST_REST_SECONDS", 0.2)
    monkeypatch.setattr(capper, "CAPPED_READ_SECONDS", 0.2)
    monkeypatch.setattr(capper, "READ_BACK_PAUSES", (0.01,))
    monkeypatch.setattr(control, "SWEEP_SECONDS", 0.05)
    cluster.add(secret("bmc", username=USERNAME, password=PASSWORD))


def install(cluster, power, driver, node="a"):
    driver = {"skipIdentityCheck": True, **driver}
    spec = {"driver": driver, "powerCap": {"minWatts": 120}}
    spec["nodeSelector"] = {"matchLabels": {"kubernetes.io/hostname": node}}
    cluster.add(quick_profile(node, **spec), manifests.node(node))
    power.catch_up()


def ask(power, watts, node="a"):
    reason = Why.CAPPED(watts=watts, cause=Why.URGENT_WORK())
    power.call(power.control.carry_out, SetCap(node, watts, reason))


def capped(power, watts, node="a"):
    ask(power, watts, node)
    eventually(lambda: power.node(node).cap.in_force == power.node(node).cap.watts == watts)


def annotation(cluster, node="a"):
    return cluster.node(node)["metadata"].get("annotations", {}).get(CAP_ANNOTATION)


def cappable(cluster, name="a"):
    conditions = cluster.get("NodePowerProfile", name)["status"]["conditions"]
    return next(each for each in conditions if each["type"] == "Cappable")


@pytest.mark.parametrize("form", ["Power", "Controls", "Webhook"])
def test_the_earlier_setting_is_recorded_first_and_put_back_exactly(cluster, power, form):
    recorded = []
    with CappingBmc(form, changed=lambda watts: recorded.append(annotation(cluster))) as bmc:
        bmc.limit["LimitException"] = "HardPowerOff" if form == "Power" else "NoAction"
        before = dict(bmc.limit), dict(bmc.control)
        install(cluster, power, bmc.driver("a"))
        capped(power, 180)
        assert (bmc.watts, machine(cluster, "a").labels[CAPPED_LABEL]) == (180, "true")
        assert json.loads(recorded[0])["earlier"]["watts"] is None
        capped(power, 160)
        capped(power, math.inf)
        eventually(lambda: annotation(cluster) is None)
        assert CAPPED_LABEL not in machine(cluster, "a").labels
        assert ((bmc.limit, bmc.control), bmc.armed) == (before, [])
    eventually(lambda: causes(cluster, "a")[-1] == "CapLifted")


@pytest.mark.slow
def test_restore_puts_back_an_ipmi_cap_with_the_remembered_driver(
    cluster, power, processes, tmp_path
):
    bmc = DcmiBmc(processes, tmp_path)
    before = {**bmc.state, "writes": None}
    driver = {"type": "IPMI", "secretRef": {"name": "bmc"}, "addresses": {"a": bmc.address}}
    install(cluster, power, driver)
    capped(power, 180)
    eventually(lambda: cluster.get("ConfigMap", "wattshed-profiles", OPERATOR_NAMESPACE))
    power.stop()
    cluster.delete("NodePowerProfile", "a")
    bmc.set(fault="busy")
    with pytest.raises(NodesLeft, match="node a is still capped: IPMI at"):
        as_operator(cluster, restore_nodes)
    bmc.set(fault=None)
    assert as_operator(cluster, restore_nodes) == ["node a has its earlier power cap: none"]
    assert ({**bmc.state, "writes": None}, annotation(cluster)) == (before, None)


def test_an_admins_cap_stays_whether_it_came_before_or_after(cluster, power):
    with CappingBmc("Power") as bmc:
        bmc.limit["LimitInWatts"] = 190
        install(cluster, power, bmc.driver("a"))
        eventually(lambda: power.node("a").cap.own_watts == 190)
        ask(power, 195)
        eventually(lambda: power.node("a").cap.watts == math.inf)
        assert bmc.writes == []
        capped(power, 170)
        capped(power, math.inf)
        assert bmc.watts == 190

        capped(power, 170)
        bmc.limit["LimitInWatts"] = 155
        eventually(lambda: power.node("a").cap.own_watts == 155)
        eventually(lambda: annotation(cluster) is None)
        assert (bmc.watts, power.node("a").cap.watts) == (155, math.inf)


@pytest.mark.parametrize(("form", "own"), [("Power", None), ("Power", 190), ("both", None)])
def test_a_cap_is_taken_back_once_it_could_power_the_machine_off(cluster, power, form, own):
    with CappingBmc(form) as bmc:
        bmc.limit["LimitInWatts"] = own
        install(cluster, power, bmc.driver("a"))
        capped(power, 160)
        eventually(lambda: machine(cluster, "a").cap.watts)
        bmc.limit["LimitException"] = "HardPowerOff"
        eventually(lambda: not machine(cluster, "a").cap.taken)
        assert bmc.watts == own
        assert "power the machine off" in power.node("a").cap.refusal


def test_a_cap_that_a_bmc_rounds_far_down_does_not_pass_for_an_admins(cluster, power):
    def round_down(watts):
        bmc.limit["LimitInWatts"] = watts and watts // 25 * 25

    with CappingBmc("Power", changed=round_down) as bmc:
        install(cluster, power, bmc.driver("a"))
        ask(power, 170)
        eventually(lambda: "reports 150 W" in (power.node("a").cap.refusal or ""))
        assert (bmc.watts, power.node("a").cap.own_watts) == (None, math.inf)


def test_a_bmc_whose_range_ends_under_min_watts_is_not_capped(cluster, power, monkeypatch):
    monkeypatch.setattr("tests.support.capping.HIGHEST", 110)
    with CappingBmc("Power") as bmc:
        install(cluster, power, bmc.driver("a"))
        ask(power, 160)
        eventually(lambda: "no cap above 110 W" in (power.node("a").cap.refusal or ""))
        assert bmc.writes == []


def test_a_cap_outlives_neither_a_change_of_driver_nor_the_loss_of_its_record(cluster, power):
    with CappingBmc("Power") as old, CappingBmc("Webhook") as new:
        install(cluster, power, old.driver("a"))
        capped(power, 160)
        eventually(lambda: machine(cluster, "a").cap.watts)
        cluster.patch("Node", "a", {"metadata": {"annotations": {CAP_ANNOTATION: None}}})
        eventually(lambda: machine(cluster, "a").cap.watts == 160)

        driver = {**new.driver("a"), "secretRef": None, "addresses": None}
        cluster.patch("NodePowerProfile", "a", {"spec": {"driver": driver}})
        power.catch_up()
        capped(power, math.inf)
        eventually(lambda: annotation(cluster) is None)
        capped(power, 170)
        assert (old.watts, new.watts) == (None, 170)


def test_a_forged_record_caps_no_machine(cluster, power):
    forged = CapRecord(earlier={"watts": 150}, writing=150).annotation()
    with CappingBmc("Power") as bmc:
        power.stop()
        cluster.add(quick_profile(driver=bmc.driver("a")), manifests.node("a"))
        cluster.annotate_node("a", CAP_ANNOTATION, forged)
        as_operator(cluster, restore_nodes)
        assert (bmc.writes, annotation(cluster)) == ([], None)


def test_a_bmcs_range_holds_and_a_cap_that_it_lost_stops_counting(cluster, power):
    with CappingBmc("Controls") as bmc:
        install(cluster, power, bmc.driver("a"))
        ask(power, 125)
        eventually(lambda: power.node("a").cap.in_force == LOWEST)
        (health,) = as_operator(cluster, check_drivers)
        assert health.message.endswith("Wattshed's cap of 150 W, and may be capped down to 150 W")
        bmc.control["ControlMode"] = "Disabled"
        eventually(lambda: power.node("a").cap.counted_watts == math.inf)


@pytest.mark.parametrize(("fault", "said"), [("unlicensed", "licence"), ("ignore", "reports none")])
def test_a_bmc_that_does_not_cap_is_reported_and_not_counted_on(cluster, power, fault, said):
    with CappingBmc("Power") as bmc:
        bmc.fault = fault
        install(cluster, power, bmc.driver("a"))
        ask(power, 180)
        eventually(lambda: said in cappable(cluster)["message"])
        eventually(lambda: not machine(cluster, "a").cap.taken)
        cap = power.node("a").cap
        assert (cap.watts, cap.in_force) == (math.inf, math.inf)
        assert said in cap.refusal
        (health,) = as_operator(cluster, check_drivers)
        assert not health.ok and said in health.message

        bmc.fault = None
        cluster.patch("NodePowerProfile", "a", {"spec": {"powerCap": {"minWatts": 160}}})
        eventually(lambda: cappable(cluster)["status"] == "True")
        capped(power, 180)


def test_a_cap_counts_only_as_far_as_the_meter_bears_it_out(cluster, power, monkeypatch):
    monkeypatch.setattr(capper, "OVER_SECONDS", 0.2)
    with CappingBmc("Webhook") as bmc:
        install(cluster, power, bmc.driver("a"))
        capped(power, 160)
        power.readings = Readings(node_watts={"a": 195})
        eventually(lambda: power.node("a").cap.counted_watts == 195)
        assert power.node("a").cap.refusal.endswith("it draws 195 W under a cap of 160 W")
        assert bmc.watts == 160  # it may be doing all that it can


def test_a_slow_bmc_is_capped_around_and_counted_once_it_answers(cluster, power, monkeypatch):
    monkeypatch.setattr(managed, "CAP_OVERDUE_SECONDS", 0.1)
    with CappingBmc("Webhook") as bmc:
        install(cluster, power, bmc.driver("a"))
        bmc.seconds = 0.5
        ask(power, 160)
        eventually(lambda: "slow" in (power.node("a").cap.refusal or ""), interval=0.02)
        eventually(lambda: power.node("a").cap.in_force == 160)
        assert power.node("a").cap.refusal is None


def test_another_machines_bmc_is_never_capped(cluster, power):
    with CappingBmc("Power", uuid="3f2504e0-4f89-41d3-9a0c-0305e82c3301") as bmc:
        install(cluster, power, {**bmc.driver("a"), "skipIdentityCheck": False})
        ask(power, 160)
        eventually(lambda: "check the address" in cappable(cluster)["message"])
        assert bmc.writes == []


def test_a_new_leader_gives_caps_back_when_consent_profile_envelope_or_node_goes(
    cluster, start_power
):
    power, names = start_power(), ["consent", "profile", "envelope", "node", "mended", "kept"]
    for name in names:
        install(cluster, power, {"type": "Simulated"}, name)
    with CappingBmc("Webhook") as bmc:
        cluster.patch("NodePowerProfile", "node", {"spec": {"driver": bmc.driver("node")}})
        power.catch_up()
        for name in names:
            capped(power, 160, name)
        eventually(lambda: all(machine(cluster, name).cap.watts for name in names))
        power.stop()
        cluster.annotate_node("mended", "wattshed.dev/maintenance", "true")
        power = start_power()
        assert power.node("kept").cap.in_force == 160
        power.observed = {"envelope", "mended"}
        cluster.patch("NodePowerProfile", "consent", {"spec": {"powerCap": None}})
        cluster.delete("NodePowerProfile", "profile")
        cluster.delete("Node", "node")
        eventually(lambda: bmc.watts is None)

    def still_capped():
        nodes = [each["metadata"] for each in cluster.list("Node")]
        return {each["name"] for each in nodes if "power-cap" in str(each.get("annotations"))}

    eventually(lambda: still_capped() == {"mended", "kept"})


def test_a_capped_jobs_work_is_counted_slowly_also_by_the_next_leader(
    cluster, start_power, monkeypatch
):
    monkeypatch.setattr(progress, "NOTE_SECONDS", 0.0)
    power = start_power()
    install(cluster, power, {"type": "Simulated"})
    declared = {"due": "2h", "duration": "1h"}
    cluster.add(manifests.job("sum", "4", wattshed=declared, labels={"app": "sum"}))
    (name,) = bind(cluster, "sum", "a")
    key = f"default/{name}"
    power.catch_up()
    capped(power, 125)  # a quarter of the way from 100 W to 200 W
    slowed = progress.SlowedJobs(power.control._context.api, power._reader, power._pods)

    def follow():
        asyncio.run_coroutine_threadsafe(slowed.follow(), power._task.get_loop()).result()

    def lost(rig):
        pod, now = rig.model.pods[key], time.time()
        return now - pod.started_at - pod.work_done(now)

    follow()
    eventually(lambda: lost(power) > 1)
    follow()
    cluster.patch("Pod", name, {"metadata": {"labels": {"touched": "yes"}}})
    eventually(lambda: "touched" in power.model.pods[key].labels)
    assert (power.model.pods[key].speed, lost(power) > 1) == (0.25, True)
    power.stop()
    assert lost(start_power()) > 1


def test_a_cap_that_a_dead_leader_was_writing_is_found_to_be_wattsheds():
    record = CapRecord(earlier={"watts": 300}, own_watts=300, writing=180)
    assert [record.wrote(watts) for watts in (180, 200, 300, 150, None)] == [
        *(True, True),
        *(False, False, False),
    ]
