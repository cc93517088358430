import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Resize
from policies.model.envelope import Battery
from policies.model.node import DevicePower, PowerProfile
from simulator.replay.physics.workload import fair_shares
from simulator.replay.run import replay_preset
from simulator.replay.world import World
from simulator.scenario.model import Job, Scenario, Service
from tests.simulator.scenarios import nodes, played, supply, usage

GPU = "nvidia.com/gpu"


def bind(pod, node="n-0"):
    return Bind(pod, node, "")


def test_watts_are_interpolated_on_the_curve_and_multiplied_by_pue():
    curved = nodes(profile=PowerProfile((100, 120, 200)))
    scenario = Scenario(1, curved, jobs=(Job("a", 0, 1800, cpu=3),), pue=1.5)
    summary = played(scenario, {0: [bind("a")]}).summary
    assert summary["energy_kwh"] == pytest.approx((160 + 100) / 2 * 1.5 / 1000)
    assert summary["peak_grid_watts"] == pytest.approx(240)


def test_switching_takes_whole_steps_at_its_own_watts():
    script = {1: [PowerOff("n-0", "")], 4: [PowerOn("n-0", "")]}
    result = played(Scenario(9 / 60, nodes()), script)
    assert result.timeline.draw_watts.tolist() == [100, 80, 10, 10, 150, 150, 150, 100, 100]
    assert (result.summary["power_offs"], result.summary["power_ons"]) == (1, 1)


def test_a_gpu_draws_its_busy_watts_while_claimed_and_nothing_when_its_node_is_off():
    profile = PowerProfile((100, 100), 10, devices=(DevicePower(GPU, 40, 300),))
    job = Job("train", 0, 60, cpu=1, extended={GPU: 1})
    scenario = Scenario(4 / 60, nodes(profile=profile, extended={GPU: 2}), jobs=(job,))
    result = played(scenario, {1: [bind("train")], 3: [PowerOff("n-0", "")]})
    assert result.timeline.draw_watts.tolist() == [180, 440, 180, 10]


def test_a_limit_slows_only_the_phases_that_want_more():
    job = Job("a", 0, 600, cpu=4, min_cpu=1, phases=((0.5, 1.0), (0.5, 0.25)))
    result = played(Scenario(1, nodes(), (job,)), {0: [Resize("a", 2, 2, ""), bind("a")]})
    assert result.jobs[0].ended_s == 300 * 2 + 300
    assert result.timeline.cores_used[[9, 10, 15]].tolist() == [2, 1, 0]


def test_a_job_ends_with_the_step_and_is_on_time_up_to_its_due_date():
    jobs = (Job("a", 0, 61, cpu=1, due_s=120), Job("b", 0, 61, cpu=1, due_s=119))
    summary = played(Scenario(0.1, nodes(), jobs), {0: [bind("a"), bind("b")]}).summary
    assert (summary["jobs_on_time"], summary["max_lateness_s"]) == (0.5, 1)


def test_a_job_that_never_ran_is_unfinished_and_late_only_once_it_is_due():
    jobs = (Job("a", 0, 60, cpu=1, due_s=300), Job("b", 0, 60, cpu=1, due_s=9000))
    summary = played(Scenario(0.1, nodes(), jobs), {}).summary
    assert (summary["jobs_unfinished"], summary["jobs_late"], summary["mean_wait_s"]) == (2, 1, 360)


@pytest.mark.parametrize(("checkpoints", "ends_s"), [(True, 360 + 420), (False, 360 + 600)])
def test_eviction_costs_two_minutes_of_work_or_all_of_it(checkpoints, ends_s):
    world = World(Scenario(1, nodes(), (Job("a", 0, 600, cpu=1, interruptible=checkpoints),)))
    for minute in range(60):
        world.begin_step()
        if minute in (0, 6):
            world.cluster.put_pod(world.cluster.pods["a"].bound("n-0", world.now))
        world.carry_out({0: [bind("a")], 5: [Evict("a", "")], 6: [bind("a")]}.get(minute, []))
        world.end_step()
    assert world.result().jobs[0].ended_s == ends_s
    assert world.result().summary["most_evictions_of_a_job"] == 1


def test_a_moved_service_serves_nothing_until_a_step_after_it_is_bound():
    scenario = Scenario(0.1, nodes(2), services=(Service("web", 1),))
    result = played(scenario, {0: [bind("web")], 2: [Evict("web", "")], 3: [bind("web", "n-1")]})
    assert result.timeline.service_qos.tolist() == [1, 1, 0, 0, 1, 1]


def test_an_overloaded_node_shares_its_cores_by_requests():
    services = (Service("a", 4, min_cpu=1), Service("b", 4, min_cpu=1))
    wanted = usage({0: [4, 4], 60: [4, 2]})
    script = {0: [Resize("a", 1, 4, ""), Resize("b", 3, 4, ""), bind("a"), bind("b")]}
    result = played(Scenario(2 / 60, nodes(), services=services, usage=wanted), script)
    assert result.service_qos.tolist() == [(1 / 4 + 2 / 4) / 2, (3 / 4 + 1) / 2]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.1, 8), st.floats(0.1, 8)), min_size=1), st.floats(0.1, 0.99))
def test_shares_use_every_core_and_give_no_pod_more_than_it_asked(pods, share):
    asked, requests = np.array(pods).T
    received = fair_shares(asked, requests, share * asked.sum())
    assert received.sum() == pytest.approx(share * asked.sum())
    assert (received <= asked).all()
    short = (received / requests)[received < asked - 1e-9]
    assert short == pytest.approx((received / requests).max())


def test_a_surplus_fills_the_battery_with_losses_and_a_deficit_drains_it_at_its_rate():
    scenario = Scenario(
        hours=3,
        nodes=nodes(),
        supply=supply([0, 3600], renewable_watts=[300, 0]),
        battery=Battery(capacity_wh=1000, max_watts=80, efficiency=0.5),
        battery_initial_wh=20,
        grid_limit_watts=70,
    )
    summary = replay_preset(scenario, "spread").summary
    # 20 + 40 Wh last 45 minutes at 80 W. For the other 75 the grid gives all 100 W.
    assert summary["grid_kwh"] == pytest.approx(0.2 - 0.06)
    assert summary["over_limit_kwh"] == pytest.approx(0.030 * 1.25)
    assert summary["green_share"] == pytest.approx(0.16 / 0.3)


def test_carbon_and_cost_count_only_grid_energy_and_a_negative_price_pays():
    offered = supply(
        [0, 3600],
        renewable_watts=[60, 0],
        carbon_g_per_kwh=[500, 100],
        price_per_kwh=[0.5, -0.3],
    )
    summary = replay_preset(Scenario(2, nodes(), supply=offered), "spread").summary
    assert summary["carbon_kg"] == pytest.approx(0.04 * 0.5 + 0.1 * 0.1)
    assert summary["cost"] == pytest.approx(0.04 * 0.5 - 0.1 * 0.3)
