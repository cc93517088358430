import math
from dataclasses import replace

import pytest

from policies.cycle import Cycle
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Hold, PowerOff, PowerOn, Resize
from policies.model.envelope import Thermal
from policies.model.node import NodeState
from policies.presets import PRESETS, build_policy
from tests.policies.sites import job, node, service, site
from tests.policies.thermal.rooms import room, sensed, taken


def limits(transaction):
    return {each.pod: each.cpu_limit for each in taken(transaction, Resize)}


@pytest.mark.parametrize("policy", PRESETS)
@pytest.mark.parametrize("cool", ["n0", "n1", "n2"])
def test_no_policy_puts_a_pod_where_it_would_pass_the_ceiling(policy, cool):
    # Four more cores add 7.7 °C.
    chips = {"n0": 81, "n1": 74, "n2": 76} | {cool: 70}
    pods = [*(service(f"on-{name}", 4, node=name) for name in chips), service("new", 4)]
    transaction = Cycle(build_policy(policy)).place(room(pods, chips, ceiling=80))
    assert [each.node for each in taken(transaction, Bind)] == [cool]


def test_pods_of_one_cycle_count_against_the_ceiling_before_any_sensor_shows_them():
    pods = [service("old", 1, node="n0"), *(service(name, 4) for name in "abc")]
    transaction = Cycle(build_policy("backfill")).place(room(pods, {"n0": 62}, ceiling=80))
    assert [each.pod for each in taken(transaction, Bind)] == ["a", "b"]
    assert "temperature ceiling" in taken(transaction, Hold)[0].reason


def test_a_node_is_woken_for_a_pod_that_the_others_are_too_hot_for():
    nodes = [node("n0"), node("n1", state=NodeState.OFF)]
    snapshot = room([service("old", 4, node="n0"), job("a", 4)], {"n0": 79}, 80, nodes=nodes)
    policy = build_policy("backfill")
    assert not taken(Cycle(policy).place(snapshot), Bind)
    assert [each.node for each in taken(Cycle(policy).reconcile(snapshot), PowerOn)] == ["n1"]


def test_a_pod_too_hot_for_any_node_still_gets_an_empty_one():
    pods = [service("old", 1, node="n0"), job("a", 15)]
    transaction = Cycle(build_policy("backfill")).place(
        room(pods, {"n0": 42, "n1": 40}, ceiling=50)
    )
    assert [each.node for each in taken(transaction, Bind)] == ["n1"]


def test_a_node_without_a_reading_is_not_held_back():
    pods = [service("old", 8, node="n1"), job("a", 8)]
    transaction = Cycle(build_policy("backfill")).place(room(pods, {"n0": 60}, ceiling=50, nodes=2))
    assert [each.node for each in taken(transaction, Bind)] == ["n1"]


def test_the_guard_refuses_a_binding_a_lift_and_a_drain_that_would_pass_the_ceiling():
    slowed = job("slow", 8, node="n0", min_cpu=1, resized_request=2, resized_limit=2)
    pods = [slowed, service("web", 4, node="n1"), job("new", 4)]
    transaction = Transaction(room(pods, {"n0": 75, "n1": 45}, ceiling=80))
    assert not transaction.propose(Bind("new", "n0", ""))
    assert not transaction.propose(Resize("slow", 8, math.inf, ""))
    assert not transaction.propose(PowerOff("n1", ""))
    assert transaction.propose(Resize("slow", 3, 3, ""))


def hot_node(celsius):
    pods = [
        job("flexible", 6, node="n0", min_cpu=1),
        service("web", 4, node="n0", min_cpu=1),
        job("firm", 6, node="n0"),
    ]
    return room(pods, {"n0": celsius}, ceiling=80)


@pytest.mark.parametrize("policy", PRESETS)
def test_every_policy_throttles_a_job_just_enough_to_come_under_the_ceiling(policy):
    # Down to 78 °C is 6 degrees, or 3.1 cores; loads are tried in quarters of a core.
    transaction = Cycle(build_policy(policy)).reconcile(hot_node(84))
    assert {key: limit for key, limit in limits(transaction).items() if limit < math.inf} == {
        "flexible": 2.75
    }
    assert "n0 is at 84 °C, over the ceiling of 80 °C" in taken(transaction, Resize)[0].reason


def test_services_give_way_last_and_a_pod_that_has_not_consented_never():
    assert limits(Cycle(build_policy("spread")).reconcile(hot_node(110))) == {
        "flexible": 1,
        "web": 1,
    }


def test_a_throttle_is_given_time_to_show_before_the_next():
    policy, snapshot = build_policy("spread"), hot_node(84)
    Cycle(policy).reconcile(snapshot)
    assert not limits(Cycle(policy).reconcile(sensed(replace(snapshot, now=1060), {"n0": 84})))
    assert (
        limits(Cycle(policy).reconcile(sensed(replace(snapshot, now=1120), {"n0": 84})))["flexible"]
        == 1
    )


@pytest.mark.parametrize("policy", ["spread", "adaptive"])
@pytest.mark.parametrize(("celsius", "limit"), [(79, None), (74, 4), (60, math.inf)])
def test_cpu_comes_back_as_far_as_the_node_has_cooled(policy, celsius, limit):
    slowed = job("slow", 8, node="n0", min_cpu=1, resized_request=2, resized_limit=2)
    transaction = Cycle(build_policy(policy)).reconcile(room([slowed], {"n0": celsius}, ceiling=80))
    assert limits(transaction).get("slow") == limit


def test_when_the_sensors_fall_silent_pods_start_and_get_their_cpu_back():
    slowed = job("slow", 8, node="n0", min_cpu=1, resized_request=2, resized_limit=2)
    snapshot = sensed(site([slowed, job("new", 4)], thermal=Thermal(30)), {})
    policy = build_policy("backfill")
    assert len(taken(Cycle(policy).place(snapshot), Bind)) == 1
    assert limits(Cycle(policy).reconcile(snapshot)) == {"slow": math.inf}
