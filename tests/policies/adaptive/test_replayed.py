"""`adaptive` over simulated hours: what it saves, and what it never gives up for that."""

import random
from dataclasses import replace

import pytest

from policies.adaptive import adaptive
from policies.adaptive.fleet import best_load
from policies.model.node import PowerProfile
from simulator.replay.run import replay, replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service
from tests.simulator.scenarios import HOUR, supply, usage

pytestmark = pytest.mark.slow

# 100 W idle and 10 W a core.
PROFILE = PowerProfile((100, 260), 5, 120, 150, 30, 80)


def site(hours, jobs, watts, forecast=None, count=8, **more):
    times = [hour * HOUR for hour in range(len(watts))]
    return Scenario(
        hours=hours,
        nodes=(NodeGroup("n", count, 16, 64, PROFILE),),
        jobs=tuple(jobs),
        supply=supply(times, renewable_watts=watts, forecast_watts=forecast or watts),
        **more,
    )


def known(name, submit, hours, cpu, due, **terms):
    seconds = hours * HOUR
    return Job(name, submit * HOUR, seconds, cpu, 1, due_s=due * HOUR, estimate_s=seconds, **terms)


def outcome(result, name):
    (found,) = [each for each in result.jobs if each.job.name == name]
    return found


def test_the_best_load_is_where_a_core_costs_the_fewest_watts():
    # For a quarter of the node: 120, 70, 53 and 75 W.
    assert best_load(PowerProfile((100, 120, 140, 160, 300), off_watts=0)) == 0.75
    assert best_load(PowerProfile((100, 200))) == 1.0


def through_a_lull(terms, services=()):
    """24 jobs begun at once, so that only giving way in mid-run can save anything."""
    work = [known(f"j{n}", 0, 4, 4, 12, **terms) for n in range(24)]
    scenario = site(12, work, [3000] * 3 + [0] * 3 + [3000] * 30, services=services)
    summary = replay(scenario, replace(adaptive(), start=_first_run)).summary
    assert summary["jobs_late"] == summary["jobs_restarted"] == 0
    return summary


def test_interruptible_jobs_sit_out_a_lull_and_their_nodes_go_off():
    own, without = through_a_lull({"interruptible": True}), through_a_lull({})
    assert own["grid_kwh"] < 0.5 * without["grid_kwh"]
    assert 24 <= own["evictions"] <= 2 * 24


def test_consenting_jobs_slow_down_in_a_lull_on_nodes_that_are_on_anyway():
    fixtures = tuple(Service(f"s{n}", 1, 50) for n in range(8))
    own, without = through_a_lull({"min_cpu": 1}, fixtures), through_a_lull({}, fixtures)
    # At a quarter of their speed, at most 15 minutes of 96 cores are left for the sun: 0.24 kWh.
    assert 0.12 < without["grid_kwh"] - own["grid_kwh"] <= 0.24
    assert own["evictions"] == 0


def test_jobs_are_not_slowed_if_that_would_keep_their_nodes_on_through_the_lull():
    own, without = through_a_lull({"min_cpu": 1}), through_a_lull({})
    # Six nodes idling for the lull's last two hours would cost 1.2 kWh. `minOn` keeps one on.
    assert own["grid_kwh"] - without["grid_kwh"] < 0.2


def _first_run(pod, snapshot):
    return adaptive().start(pod, snapshot) if pod.work_seconds else None


def test_a_pressing_job_takes_power_from_one_with_time_to_spare():
    work = [known("slack", 0, 3, 12, 12, min_cpu=1), known("pressed", 1, 1, 4, 2.3)]
    result = replay_preset(site(6, work, [0] * 30, count=1, grid_limit_watts=230), "adaptive")
    assert outcome(result, "pressed").ended_s <= 2.3 * HOUR
    assert outcome(result, "slack").ended_s <= 4 * HOUR
    assert result.summary["over_limit_kwh"] == 0


def test_services_that_use_little_share_few_nodes_and_get_all_they_want():
    services = tuple(Service(f"s{n}", 4, 1, min_cpu=0.25) for n in range(24))
    history = usage({time: [0.5] * 24 for time in range(-72 * HOUR, 3 * HOUR, 900)})
    result = replay_preset(site(3, [], [0] * 30, services=services, usage=history), "adaptive")
    assert result.timeline.nodes_on[-1] == 1  # they declared six nodes' worth, and use 12 cores
    assert result.summary["service_qos"] == 1


def busy_day(seed, **more):
    """As in real logs, jobs ask for more CPU and time than they use."""
    draw = random.Random(seed)
    work = []
    for index in range(90):
        submit, estimate = draw.uniform(0, 5), draw.uniform(0.3, 2)
        job = known(f"j{index}", submit, estimate, 2, submit + estimate + draw.uniform(0.3, 5))
        terms = {"min_cpu": draw.choice((None, 0.5)), "interruptible": draw.random() < 0.4}
        terms["phases"] = ((1.0, 0.6),)
        work.append(replace(job, runtime_s=job.estimate_s * draw.uniform(0.3, 1), **terms))
    sun = [0, 0, 0, 100, 600, 1200, 1200, 600, 100] + [0] * 28
    return site(12, work, sun, services=(Service("web", 2, 1),), **more)


@pytest.mark.parametrize("forecast", ["right", "high", "low", "late", "absent"])
def test_whatever_the_forecast_it_beats_autoscale_and_keeps_every_due_date(forecast):
    scenario = busy_day(seed=1)
    watts = scenario.supply.forecast_watts
    told = {"high": watts * 1.3, "low": watts * 0.7, "late": watts[[0, 0, *range(35)]]}
    told = {"right": watts, "absent": None, **told}[forecast]
    scenario = replace(scenario, supply=replace(scenario.supply, forecast_watts=told))
    own, usual = (replay_preset(scenario, name).summary for name in ("adaptive", "autoscale"))
    assert own["grid_kwh"] < usual["grid_kwh"] * (0.8 if forecast == "right" else 1)
    assert (own["jobs_late"], own["jobs_unfinished"], own["jobs_restarted"]) == (0, 0, 0)
    assert own["service_qos"] >= 0.998  # one move of the service costs 0.0014


@pytest.mark.parametrize("seed", [1, 2])
def test_a_grid_limit_holds_and_every_job_ends(seed):
    scenario = busy_day(seed, grid_limit_watts=400)
    own, usual = (replay_preset(scenario, name).summary for name in ("adaptive", "autoscale"))
    assert usual["over_limit_kwh"] > 0.05 * usual["energy_kwh"]
    assert own["over_limit_kwh"] < 0.1 * usual["over_limit_kwh"]
    assert (own["jobs_unfinished"], own["jobs_restarted"]) == (0, 0)
