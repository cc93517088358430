"""`wind-aware`. A node has 16 cores and draws 260 W at full load."""

from dataclasses import replace

import numpy as np
import pytest

from policies.model.actions import Bind, Wait
from policies.model.node import NodeState
from policies.model.pod import Latency
from policies.model.reasons import Why
from policies.presets import build_policy
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Supply
from tests.policies.published.consolidation.bench import Bench
from tests.policies.sites import HOUR, PROFILE, hourly, job, node, service

CALM = hourly(0, 0, 0, 0)


def outcome(pods, wind, nodes=3, predicted=None, **envelope):
    """Each pending pod's Bind or Hold."""
    bench = Bench(build_policy("wind-aware"), pods, nodes, predicted, renewable=wind, **envelope)
    actions = bench.place(0, plan=bench.cycle.policy.planner(bench.snapshot))
    return {action.pod: action for action in actions}


def started(*arguments, **options):
    return [key for key, action in outcome(*arguments, **options).items() if type(action) is Bind]


def test_the_two_higher_classes_run_without_wind_and_the_lowest_waits_until_it_must():
    pods = [job("low", 12), job("medium", 12, latency=Latency.MEDIUM), service("high", 12)]
    actions = outcome(pods, CALM)
    assert [key for key, action in actions.items() if type(action) is Bind] == ["high", "medium"]
    assert actions["low"].cause is Wait.GREEN_POWER
    assert actions["low"].until == pytest.approx(23 * HOUR - 120, abs=5)  # less its run and a boot


@pytest.mark.parametrize("site", [{"nodes": 1}, {"nodes": 3, "limit": 300}])
def test_jobs_that_cannot_all_run_at_the_last_moment_queue_up_before_it(site):
    """Each takes the one node that there is, or that the grid carries, for an hour."""
    holds = outcome([job(f"j{index}", 16) for index in range(4)], CALM, **site).values()
    times = sorted(hold.until for hold in holds)
    assert times[-1] < 23 * HOUR and np.diff(times).min() >= HOUR


def test_a_job_without_a_due_date_is_not_held_whatever_its_class():
    assert started([job("low", 12, due=None, latency=Latency.LOW)], CALM) == ["low"]


def test_without_a_forecast_or_a_meter_nothing_is_held():
    assert started([job("low", 12)], None) == ["low"]


@pytest.mark.parametrize(("cpu", "runs"), [(4, True), (6, False)])
def test_the_lowest_class_fills_a_node_that_is_on_anyway_to_80_percent(cpu, runs):
    assert bool(started([service("web", 8, node="n0"), job("low", cpu)], CALM)) is runs


def test_predicted_use_counts_towards_the_80_percent_and_requests_do_not():
    pods = [service("web", 8, node="n0"), job("low", 6)]
    assert started(pods, CALM, predicted={"web": 2}) == ["low"]


@pytest.mark.parametrize(("watts", "pue", "nodes"), [(259, 1, 0), (520, 1, 2), (520, 1.3, 1)])
def test_the_wind_carries_as_many_nodes_as_it_has_peak_watts_for(watts, pue, nodes):
    pods = [job(f"j{index}", 12) for index in range(3)]
    assert len(started(pods, hourly(*[watts] * 4), pue=pue)) == nodes


def test_the_wind_must_last_through_the_run_or_for_three_hours():
    assert started([job("j", 12, hours=0.5)], hourly(300, 0, 0, 0)) == ["j"]
    assert started([job("j", 12, hours=2)], hourly(300, 0, 0, 0)) == []
    assert started([job("j", 12, hours=8)], hourly(300, 300, 300, 0)) == ["j"]


def test_pod_priority_decides_who_gets_the_wind():
    pods = [job("early", 12), job("important", 12, priority=10)]
    assert started(pods, hourly(300, 300, 300, 300)) == ["important"]


def test_a_sleeping_node_is_woken_when_the_wind_carries_it():
    nodes = [node("n0", state=NodeState.OFF)]
    bench = Bench(build_policy("wind-aware"), [job("j", 12)], nodes, renewable=hourly(300, 300))
    bench.snapshot = replace(bench.snapshot, plan=bench.cycle.policy.planner(bench.snapshot))
    bench.place(0)
    assert [action.node for action in bench.reconcile(0)] == ["n0"]


@pytest.mark.parametrize(("cpu", "drained"), [(4, ["n1"]), (5, [])])
def test_a_light_node_is_emptied_if_the_others_stay_under_80_percent(cpu, drained):
    pods = [service("db", 8, node="n0", pinned=Why.LOCAL_STORAGE()), service("web", cpu, node="n1")]
    bench = Bench(build_policy("wind-aware"), pods, 2)
    assert bench.reconcile(0) == []
    assert [action.node for action in bench.reconcile(600)] == drained


def replayed(wind, forecast, jobs, hours):
    supply = Supply(np.arange(len(wind)) * HOUR, np.array(wind, float), np.array(forecast, float))
    nodes = (NodeGroup("n", 3, 16, 64, PROFILE),)
    return replay_preset(Scenario(hours, nodes, jobs, supply=supply), "wind-aware")


def test_jobs_run_when_the_wind_comes_or_else_in_time():
    wind = [0, 0, 300, 300, 0, 0, 0, 0]
    jobs = (
        Job("lucky", 0, HOUR, 12, due_s=7 * HOUR, estimate_s=HOUR),
        Job("late-comer", 4 * HOUR, HOUR, 12, due_s=7 * HOUR, estimate_s=HOUR),
    )
    lucky, late_comer = replayed(wind, wind, jobs, 8).jobs
    assert 2 * HOUR <= lucky.started_s <= 2.25 * HOUR
    assert 6.8 * HOUR <= late_comer.ended_s <= 7 * HOUR


def test_a_forecast_that_the_meter_keeps_refuting_starts_no_job():
    jobs = (Job("j", 8 * HOUR, HOUR, 12, due_s=12 * HOUR, estimate_s=HOUR),)
    (held,) = replayed([0] * 13, [300] * 13, jobs, 12).jobs
    assert held.started_s > 10.5 * HOUR
