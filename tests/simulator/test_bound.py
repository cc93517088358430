from dataclasses import replace

import pytest

from policies.model.envelope import Battery, Objective
from policies.model.node import PowerProfile
from simulator.bound.foresight import lower_bound
from simulator.compare.comparison import OBJECTIVE_KEYS
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, Scenario, Service
from tests.simulator.scenarios import HOUR, morning, nodes, supply, usage

FREE_WHEN_OFF = nodes(profile=PowerProfile((100, 200)))
FULL_HOUR = Job("a", 0, HOUR, cpu=4, due_s=2 * HOUR)


def test_a_job_goes_into_the_sun_as_far_as_its_due_date_allows():
    scenario = Scenario(2, FREE_WHEN_OFF, supply=supply([0, HOUR], renewable_watts=[0, 200]))
    for due_hours, kwh in ((2, 0), (1.5, 0.1), (1, 0.2)):
        job = replace(FULL_HOUR, due_s=due_hours * HOUR)
        assert lower_bound(replace(scenario, jobs=(job,))) == pytest.approx(kwh, abs=1e-6)


def test_a_service_needs_a_fraction_of_a_node_for_what_it_uses():
    service = Service("web", 4, min_cpu=0.4)
    scenario = Scenario(2, FREE_WHEN_OFF, services=(service,), usage=usage({0: [1]}), pue=1.5)
    assert lower_bound(scenario) == pytest.approx(2 * 0.2 / 4 * 1.5)


def test_the_battery_carries_a_surplus_into_the_night():
    scenario = Scenario(
        hours=2,
        nodes=FREE_WHEN_OFF,
        jobs=(replace(FULL_HOUR, submit_s=HOUR),),
        supply=supply([0, HOUR], renewable_watts=[150, 0]),
        battery=Battery(1000, 1000, efficiency=0.8),
    )
    assert lower_bound(scenario) == pytest.approx(0.2 - 0.12)


@pytest.mark.parametrize(("objective", "least"), [("Carbon", 0.2 * 0.1), ("Cost", 0.2 * -0.5)])
def test_the_bound_follows_the_objective_and_survives_negative_prices(objective, least):
    offered = supply([0, HOUR], carbon_g_per_kwh=[100, 400], price_per_kwh=[0.3, -0.5])
    scenario = Scenario(2, FREE_WHEN_OFF, (FULL_HOUR,), supply=offered)
    assert lower_bound(replace(scenario, objective=Objective(objective))) == pytest.approx(least)


def test_there_is_no_bound_when_the_work_cannot_be_on_time():
    jobs = tuple(replace(FULL_HOUR, name=name) for name in "abc")
    assert lower_bound(Scenario(2, FREE_WHEN_OFF, jobs)) is None


@pytest.mark.parametrize("objective", Objective)
@pytest.mark.parametrize("seed", range(3))
def test_no_schedule_that_does_all_the_work_beats_the_bound(seed, objective):
    scenario = replace(morning(seed=seed), objective=objective, hours=4)
    summary = replay_preset(scenario, "autoscale").summary
    assert (summary["jobs_on_time"], summary["service_qos"]) == (1, 1)
    assert lower_bound(scenario) < summary[OBJECTIVE_KEYS[objective]]
