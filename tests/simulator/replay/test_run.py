from dataclasses import replace

import numpy as np
import pytest

from policies.model.envelope import NodePower
from policies.presets import PRESETS
from simulator.replay.run import replay_preset
from simulator.replay.view import Outlook, job_pod
from simulator.scenario.model import Job, Scenario, Service, Usage
from tests.simulator.scenarios import HOUR, morning, nodes, supply

CUT_S = HOUR


def with_another_future(scenario, result):
    """The same up to CUT_S, and different in all that a policy may not know by then."""
    ended = {each.job.name for each in result.jobs if (each.ended_s or np.inf) <= CUT_S}
    started = {each.job.name for each in result.jobs if each.started_s is not None}
    jobs = [Job("surprise", CUT_S + 1, 900, cpu=4, due_s=CUT_S + 1200)]
    for job in scenario.jobs:
        if job.submit_s < 0 or job.name in ended:
            jobs.append(job)
        elif job.submit_s <= CUT_S:
            jobs.append(replace(job, runtime_s=job.runtime_s * 3))
    assert started - ended, "some job must be running, for its run time to matter"

    def after(times, values, other):
        return np.where((times > CUT_S).reshape(-1, *[1] * (values.ndim - 1)), other, values)

    offered, wanted = scenario.supply, scenario.usage
    return replace(
        scenario,
        hours=scenario.hours - 0.5,
        jobs=tuple(jobs),
        usage=Usage(wanted.times_s, after(wanted.times_s, wanted.cores, 1.0)),
        supply=replace(
            offered,
            renewable_watts=after(offered.times_s, offered.renewable_watts, 0.0),
            carbon_g_per_kwh=after(offered.times_s, offered.carbon_g_per_kwh, 900.0),
            price_per_kwh=after(offered.times_s, offered.price_per_kwh, 9.0),
            forecast_watts=after(offered.times_s - 24 * HOUR, offered.forecast_watts, 9000.0),
        ),
    )


@pytest.mark.parametrize("policy", PRESETS)
@pytest.mark.slow
def test_no_policy_sees_the_future(policy):
    # A phase lasts a share of the run time, so its end would honestly give a longer one away.
    scenario = morning()
    scenario = replace(scenario, jobs=tuple(replace(job, phases=()) for job in scenario.jobs))
    result = replay_preset(scenario, policy)
    other = replay_preset(with_another_future(scenario, result), policy)

    def until_the_cut(actions):
        return [each for each in actions if each.time_s <= CUT_S]

    assert sum(each.action == "bind" for each in until_the_cut(result.actions)) > 2
    assert until_the_cut(other.actions) == until_the_cut(result.actions)
    assert other.actions != result.actions


def test_a_policy_sees_phases_scaled_to_the_estimate():
    job = Job("a", 0, runtime_s=77, cpu=4, estimate_s=1000, phases=((0.25, 1.0), (0.75, 0.5)))
    assert [(each.seconds, each.cpu) for each in job_pod(job, 0).phases] == [(250, 4), (750, 2)]
    assert job_pod(replace(job, estimate_s=None), 0).phases == ()


def test_forecasts_reach_a_day_ahead_and_without_one_the_present_value_holds():
    hours = np.arange(48)
    offered = supply(
        hours * HOUR,
        forecast_watts=hours,
        carbon_g_per_kwh=100 + hours,
        price_per_kwh=hours,
        forecast_price_per_kwh=-hours,
    )
    envelope = Outlook(Scenario(3, nodes(), supply=offered), NodePower()).at(120)
    assert envelope.renewable.values.tolist() == list(range(2, 26))
    assert envelope.price.values.tolist() == [-hour for hour in range(2, 26)]
    assert envelope.carbon.values.tolist() == [102]


@pytest.mark.parametrize(
    ("policy", "placed"), [("spread", ["n-0", "n-1", "n-2"]), ("autoscale", ["n-0"] * 3)]
)
def test_spread_takes_the_emptiest_node_and_autoscale_the_fullest(policy, placed):
    scenario = Scenario(0.1, nodes(3), services=tuple(Service(name, 1, 1) for name in "abc"))
    assert [each.node for each in replay_preset(scenario, policy).actions] == placed


def test_autoscale_powers_off_after_ten_minutes_and_boots_for_a_pending_job():
    result = replay_preset(Scenario(1, nodes(), (Job("a", 1800, 60, cpu=1),)), "autoscale")
    taken = [(each.time_s, each.action) for each in result.actions[:3]]
    assert taken == [(600, "power_off"), (1800, "power_on"), (1980, "bind")]


@pytest.mark.parametrize("policy", ["autoscale", "backfill"])
def test_a_scenario_sets_the_node_power_options(policy):
    result = replay_preset(Scenario(1, nodes(4), node_power={"min_on": 3}), policy)
    assert result.timeline.nodes_on[-1] == 3
