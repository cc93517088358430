"""Power caps in a replay: a node draws 100 W idle, and 25 W for each of its four cores."""

import math
from dataclasses import replace

import pytest

from policies.model.actions import Bind, SetCap
from policies.model.envelope import Thermal
from policies.model.node import DevicePower, PowerProfile
from policies.model.reasons import Why
from simulator.replay.output import write_result
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, Room, Scenario, Service
from simulator.scenario.reader import read_scenario
from simulator.scenario.writer import write_scenario
from tests.simulator.scenarios import HOUR, LINEAR, nodes, played, supply

CAPPABLE = replace(LINEAR, min_cap_watts=120)
WHY = Why.URGENT_WORK()


def test_a_cap_holds_the_draw_and_slows_every_pod_alike(tmp_path):
    scenario = Scenario(
        hours=1,
        nodes=nodes(profile=CAPPABLE),
        jobs=(Job("a", 0, 900, cpu=2),),
        services=(Service("web", 2, 1),),
    )
    start = [Bind("a", "n-0", WHY), Bind("web", "n-0", WHY), SetCap("n-0", 150, WHY)]
    result = played(scenario, {0: start, 20: [SetCap("n-0", math.inf, WHY)]})
    assert result.timeline.draw_watts[[0, 19, 20, 30]] == pytest.approx([150, 150, 200, 150])
    assert result.timeline.service_qos[[0, 20]] == pytest.approx([0.5, 1])
    assert result.jobs[0].ended_s == 1500  # 20 minutes at half speed, and 5 at full
    assert result.summary["cap_writes"] == 2
    write_result(result, tmp_path)
    rows = (tmp_path / "actions.csv").read_text().splitlines()
    assert rows[0].endswith("cpu_limit,cap_watts")
    assert rows[-2:] == ["0,cap,,n-0,,,150.0", "1200,cap,,n-0,,,"]


@pytest.mark.slow
def test_caps_hold_a_limit_over_jobs_that_have_not_opted_in(tmp_path):
    jobs = tuple(Job(name, 0, HOUR, cpu=4) for name in "ab")
    sunset = supply([0, 600, 3000], renewable_watts=[200, 0, 200])
    written = Scenario(
        hours=2, nodes=nodes(2, profile=CAPPABLE), jobs=jobs, supply=sunset, grid_limit_watts=310
    )
    write_scenario(written, tmp_path)
    scenario = read_scenario(tmp_path / "scenario.yaml")
    scenario = replace(scenario, jobs=tuple(replace(job, opted_in=False) for job in scenario.jobs))
    capped = replay_preset(scenario, "adaptive").summary
    plain = replay_preset(replace(scenario, nodes=nodes(2)), "adaptive").summary
    assert plain["over_limit_kwh"] == pytest.approx(0.090 * 40 / 60)
    assert (capped["over_limit_kwh"], capped["jobs_unfinished"], capped["cap_writes"]) == (0, 0, 4)


@pytest.mark.parametrize(("gpus", "busy"), [(0, 1.0), (2, 1.0), (2, 0.8)])
def test_caps_hold_a_rigid_job_just_under_the_ceiling_with_few_writes(gpus, busy):
    devices = {"nvidia.com/gpu": gpus}
    job = Job("a", 0, 9 * HOUR, cpu=4, extended=devices, device_share=busy)
    light = PowerProfile((40, 200), devices=(DevicePower(*devices, 40, 300),), min_cap_watts=50)
    free = Scenario(2, nodes(profile=light, extended=devices), (job,), room=Room())
    assert replay_preset(free, "spread").heat.hottest[-1] > 66
    result = replay_preset(replace(free, thermal=Thermal(62)), "spread")
    assert 54 < result.heat.hottest[30:].mean() < result.heat.hottest[30:].max() < 63.5
    assert result.summary["cap_writes"] < 10
