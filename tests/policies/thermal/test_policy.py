import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from policies.cycle import Cycle
from policies.model.actions import Bind, Hold, PowerOff, PowerOn
from policies.model.envelope import NodePower, Thermal
from policies.model.node import DevicePower, NodeState
from policies.presets import build_policy
from policies.published.marconi.optimum import Problem
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, Scenario
from tests.policies.sites import job, node, service, site
from tests.policies.thermal.rooms import room, taken
from tests.simulator.scenarios import LINEAR
from tests.simulator.scenarios import nodes as group

GPU = "nvidia.com/gpu"


def cost_of(problem, states, host=None, hosting=None):
    """Infinite for states that keep too few spares."""
    others = [row for row in range(len(states)) if row != host]
    possible = [row for row in others if problem.empty[row] and math.isfinite(problem.on[row])]
    if sum(states[row] for row in possible) < min(problem.spare, len(possible)):
        return math.inf
    total = sum(problem.on[row] if states[row] else problem.off[row] for row in others)
    return total if host is None else total + hosting[host]


@pytest.mark.parametrize("seed", range(4))
def test_the_optimum_is_the_one_that_brute_force_finds(seed):
    draw = np.random.default_rng(seed)
    for _ in range(50):
        size = draw.integers(1, 7)
        on, off, hosting = draw.integers(0, 12, (3, size)).astype(float)  # so that ties occur
        empty, pinned, broken, full = draw.random((4, size)) < [[0.7], [0.15], [0.15], [0.2]]
        off[~empty | pinned] = math.inf
        on[broken & np.isfinite(off)] = math.inf
        hosting[full | np.isinf(on)] = math.inf
        problem = Problem(off, on, empty, spare=draw.integers(0, 4))
        every = list(itertools.product((False, True), repeat=size))

        assert cost_of(problem, problem.nodes_on()) == min(cost_of(problem, s) for s in every)
        assert problem.totals(hosting).tolist() == [
            min(cost_of(problem, states, host, hosting) for states in every) for host in range(size)
        ]


def bound_to(policy, snapshot):
    return [each.node for each in taken(Cycle(build_policy(policy)).place(snapshot), Bind)]


@pytest.mark.parametrize("policy", ["thermal", "adaptive"])
@pytest.mark.parametrize("coolest", ["n0", "n1", "n2"])
def test_of_equal_nodes_the_coolest_takes_the_pod(policy, coolest):
    chips = {"n0": 45, "n1": 45, "n2": 45} | {coolest: 41}
    assert bound_to(policy, room([job("a", 4, due=None)], chips)) == [coolest]


def test_a_pod_joins_a_busy_node_rather_than_keep_a_cooler_one_on():
    pods = [service("old", 4, node="n1"), job("a", 4)]
    assert bound_to("thermal", room(pods, {"n0": 38, "n1": 55})) == ["n1"]


def test_without_sensors_it_packs():
    pods = [service("small", 2, node="n0"), service("large", 8, node="n2"), job("a", 4)]
    assert bound_to("thermal", site(pods, nodes=3)) == ["n2"]


@pytest.mark.parametrize(
    ("pod", "switch_cost", "wakes"),
    [(job("a", 4), 2, True), (job("a", 4), 10, False), (service("a", 4), 2, False)],
)
def test_a_cooler_node_is_woken_only_if_that_is_worth_the_switching(pod, switch_cost, wakes):
    # The one that is off would idle at 20 + 19 °C, which is 16 cooler. It takes three switches:
    # one on, one off, and one for the wait.
    nodes, costs = [node("n0"), node("n1", state=NodeState.OFF)], Thermal(switch_cost=switch_cost)
    snapshot = room([pod], {"n0": 55}, nodes=nodes, thermal=costs)
    policy = build_policy("thermal")
    assert len(taken(Cycle(policy).place(snapshot), Hold)) == wakes
    assert [each.node for each in taken(Cycle(policy).reconcile(snapshot), PowerOn)] == [
        "n1"
    ] * wakes


def test_the_coolest_empty_nodes_are_the_spares_and_a_busy_one_never_stops():
    chips, rules = {"n0": 70, "n1": 44, "n2": 40, "n3": 46}, NodePower(0, spare=1, max_draining=1)
    snapshot = room([service("web", 1, node="n0")], chips, node_power=rules)
    cycle = Cycle(build_policy("thermal"))
    assert not cycle.reconcile(snapshot).actions
    later = cycle.reconcile(replace(snapshot, now=snapshot.now + 600))
    assert sorted(each.node for each in taken(later, PowerOff)) == ["n1", "n3"]
    assert "spare" in later.kept_on["n2"]


def test_a_missing_spare_is_woken_where_the_air_is_coolest():
    nodes = [node("n0"), *(node(f"n{index}", state=NodeState.OFF) for index in (1, 2, 3))]
    pods, inlets = [service("web", 1, node="n0")], {"n1": 25, "n2": 19, "n3": 22}
    snapshot = room(pods, {"n0": 50}, inlets=inlets, nodes=nodes, node_power=NodePower(spare=1))
    assert [
        each.node for each in taken(Cycle(build_policy("thermal")).reconcile(snapshot), PowerOn)
    ] == ["n2"]


@pytest.mark.parametrize("policy", ["thermal", "autoscale", "adaptive", "first-fit-due"])
def test_a_gpu_node_is_on_only_while_a_pod_needs_it(policy):
    devices = replace(LINEAR, devices=(DevicePower(GPU, 40, 300),))
    groups = group(name="gpu", profile=devices, extended={GPU: 4}) + group(name="plain")
    jobs = (Job("sums", 1200, 600, cpu=1), Job("train", 2400, 600, cpu=1, extended={GPU: 1}))
    result = replay_preset(Scenario(1.5, groups, jobs, node_power={"min_on": 1}), policy)
    assert [each.action for each in result.actions if each.node == "gpu-0"] == [
        "power_off",
        "power_on",
        "bind",
        "power_off",
    ]
