"""Berral's policies: the thresholds, emptying by requests, and emptying by predictions."""

from dataclasses import replace

import numpy as np
import pytest

from policies.model.actions import Bind, Evict, PowerOff, PowerOn
from policies.model.envelope import NodePower, Thresholds
from policies.model.node import NodeState, PowerProfile
from policies.model.pod import Control
from policies.model.reasons import Why
from policies.presets import build_policy
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Usage
from tests.policies.published.consolidation.bench import Bench
from tests.policies.sites import HOUR, PROFILE, job, node, service

AT_ONCE = NodePower(min_on=0, idle_after_seconds=0, max_draining=1)
LAMBDA = replace(AT_ONCE, thresholds=Thresholds(0.3, 0.6))


def bench_of(policy, pods, nodes, node_power=AT_ONCE, **predicted):
    return Bench(build_policy(policy), pods, nodes, predicted, node_power=node_power)


def fleet(working, idle, off, node_power=LAMBDA):
    states = [NodeState.ON] * (working + idle) + [NodeState.OFF] * off
    nodes = [node(f"n{index}", state=state) for index, state in enumerate(states)]
    pods = [service(f"p{index}", 16, node=f"n{index}") for index in range(working)]
    return bench_of("dynamic-backfill", pods, nodes, node_power)


@pytest.mark.parametrize(
    ("working", "idle", "switched"),
    [
        (3, 9, [PowerOff] * 2),  # 3 of 10 is 30%
        (3, 7, []),
        (3, 2, []),
        (6, 2, [PowerOn] * 2),  # 6 of 10 is 60%
    ],
)
def test_thresholds_keep_the_share_of_working_nodes_between_them(working, idle, switched):
    assert [type(action) for action in fleet(working, idle, off=5).reconcile(0)] == switched


def test_thresholds_leave_the_minimum_on():
    assert len(fleet(0, 5, 0, replace(LAMBDA, min_on=2)).reconcile(0)) == 3


def test_thresholds_that_no_count_satisfies_do_not_flap():
    assert fleet(1, 1, 1, replace(AT_ONCE, thresholds=Thresholds(0.6, 0.7))).reconcile(0) == []


def test_without_thresholds_empty_nodes_go_off_after_idle_after_but_for_the_spares():
    bench = fleet(3, 4, 0, replace(AT_ONCE, idle_after_seconds=600, spare=1))
    assert bench.reconcile(0) == bench.reconcile(599) == []
    assert [type(action) for action in bench.reconcile(600)] == [PowerOff] * 3


def light(*pods, policy="dynamic-backfill", node_power=AT_ONCE, **predicted):
    """n0 has an 8-core pod that cannot move."""
    anchor = service("anchor", 8, node="n0", pinned=Why.LOCAL_STORAGE())
    return bench_of(policy, [anchor, *pods], 2, node_power, **predicted)


@pytest.mark.parametrize("policy", ["dynamic-backfill", "ml-backfill"])
def test_a_light_node_is_drained_when_all_its_pods_fit_elsewhere(policy):
    bench = light(service("a", 2, node="n1"), service("b", 2, node="n1"), policy=policy)
    reason = "lightly used, and other working nodes have room for its 2 pods"
    assert bench.reconcile(0) == [PowerOff("n1", reason)]


def test_plain_backfill_moves_nothing():
    assert light(service("a", 2, node="n1"), policy="backfill").reconcile(0) == []


@pytest.mark.parametrize(
    ("stubborn", "why"),
    [
        (service("b", 6, node="n1"), "too little room"),
        (service("b", 1, node="n1", extended={"gpu": 1}), "b would find no place"),
        (service("b", 1, node="n1", budgets=("shop",)), "disruption budget shop"),
        (job("b", 1, node="n1"), "not interruptible"),
        (job("b", 1, hours=1, due=1, node="n1", interruptible=True), "no time to spare"),
    ],
)
def test_one_pod_that_cannot_move_keeps_them_all_in_place(stubborn, why):
    bench = light(service("a", 2, node="n1"), stubborn)
    assert bench.reconcile(0) == []
    assert why in bench.kept_on["n1"]


def test_a_node_whose_jobs_are_about_to_end_is_left_to_empty_itself():
    bench = light(job("a", 1, hours=0.2, node="n1", interruptible=True))
    assert bench.reconcile(0) == [] and bench.kept_on["n1"] == "its jobs are about to end"


def test_under_thresholds_pods_move_and_the_node_stays_on():
    (evict,) = light(
        service("a", 2, node="n1"), node_power=replace(AT_ONCE, thresholds=Thresholds(0.3, 1))
    ).reconcile(0)
    assert evict == Evict("a", "moved to empty n1, which is lightly used")


def test_under_thresholds_another_schedulers_pods_leave_by_a_drain():
    wide = replace(AT_ONCE, thresholds=Thresholds(0.3, 1))
    (drain,) = light(service("a", 2, node="n1", control=Control.NONE), node_power=wide).reconcile(0)
    assert isinstance(drain, PowerOff)


def test_a_replacement_does_not_return_to_the_node_where_its_predecessor_is_stopping():
    pods = [service("anchor", 1, node="n0", pinned=Why.LOCAL_STORAGE()), service("a", 4, node="n1")]
    bench = bench_of("dynamic-backfill", pods, 2, replace(AT_ONCE, thresholds=Thresholds(0.3, 1)))
    assert [type(action) for action in bench.reconcile(0)] == [Evict]
    bench.cluster.put_pod(service("a-again", 4))
    (bind,) = bench.place(1)
    assert bind.node == "n0"


def test_predictions_veto_a_move_that_requests_allow():
    pods = [service("a", 2, node="n1")]
    assert light(*pods, anchor=13, a=2).reconcile(0)
    bench = light(*pods, policy="ml-backfill", anchor=13, a=2)
    assert bench.reconcile(0) == []
    assert bench.kept_on["n1"] == "its pods are predicted to crowd n0"


def test_a_move_that_saves_no_power_is_not_made():
    nodes = [node("n0", profile=PowerProfile((100, 1700))), node("n1")]
    pods = [service("anchor", 8, node="n0", pinned=Why.LOCAL_STORAGE()), service("a", 2, node="n1")]
    bench = bench_of("ml-backfill", pods, nodes)
    assert bench.reconcile(0) == [] and "about as much" in bench.kept_on["n1"]


@pytest.mark.parametrize(("predicted", "chosen"), [(4, "n1"), (14, "n0")])
def test_ml_backfill_takes_the_healthiest_node_then_the_least_power(predicted, chosen):
    nodes = [node("n0", profile=PowerProfile((100, 420))), node("n1"), node("n2")]
    pods = [service("a", 4, node="n0"), service("b", 4, node="n1"), service("new", 2)]
    (bind,) = bench_of("ml-backfill", pods, nodes, b=predicted).place(0)
    assert isinstance(bind, Bind) and bind.node == chosen


@pytest.mark.parametrize("policy", ["dynamic-backfill", "ml-backfill"])
@pytest.mark.parametrize("thresholds", [None, Thresholds()])
@pytest.mark.parametrize("seed", range(3))
def test_a_fragmented_cluster_is_packed_and_then_left_in_peace(policy, thresholds, seed):
    """Each node has a long job beside short ones, which end after half an hour."""
    sizes = np.random.default_rng(seed).integers(1, 5, 12).tolist()
    jobs = []
    for index, cpu in enumerate(sizes):
        jobs.append(Job(f"long-{index}", index * 60, 9 * HOUR, cpu, interruptible=True))
        jobs.append(Job(f"short-{index}", index * 60, HOUR / 2, 16 - cpu))
    rules = {"thresholds": thresholds, "idle_after_seconds": 1200}
    scenario = Scenario(5, (NodeGroup("n", 12, 16, 64, PROFILE),), tuple(jobs), node_power=rules)
    result = replay_preset(scenario, policy)
    working, on = result.timeline.nodes_working[-1], result.timeline.nodes_on[-1]
    assert result.timeline.nodes_working.max() >= 10
    assert working <= sum(sizes) // 16 + 2
    assert 0.3 <= working / on <= 0.6 if thresholds else on == working
    assert max(action.time_s for action in result.actions) < 3 * HOUR


def test_ml_backfill_packs_by_use_and_spreads_out_again_when_use_rises():
    services = tuple(Service(f"web-{index}", 4, 1, 0.1) for index in range(16))
    times = np.arange(-48 * HOUR, 6 * HOUR, 300)
    rise = np.interp(times, (2 * HOUR, 4 * HOUR), (0.5, 2.5))
    usage = Usage(times, np.repeat(rise[:, None], 16, axis=1))
    scenario = Scenario(6, (NodeGroup("n", 4, 16, 64, PROFILE),), (), services, usage)
    result = replay_preset(scenario, "ml-backfill")
    on = result.timeline.nodes_on
    assert (on[100], on[-1]) == (1, 3)  # for 8 cores, and for 40
    assert result.summary["service_qos"] > 0.99
