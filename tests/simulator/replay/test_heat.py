import re
from dataclasses import replace

import numpy as np
import pytest

from controller.errors import UserError
from policies.model.envelope import Thermal
from policies.model.node import DevicePower, PowerProfile
from simulator.bound.foresight import lower_bound
from simulator.compare.comparison import Comparison
from simulator.replay.physics.heat import RoomHeat
from simulator.replay.run import replay_preset
from simulator.report.page import render
from simulator.scenario.model import Job, Room, Scenario
from simulator.scenario.reader import read_scenario, read_settings
from simulator.scenario.writer import write_scenario
from tests.simulator.scenarios import HOUR, morning, nodes
from tests.support.cluster import ROOT

GPU = "nvidia.com/gpu"
EXACT = Room(nodes_per_rack=5, noise_celsius=0)
GPU_NODE = nodes(
    profile=PowerProfile((100, 100), devices=(DevicePower(GPU, 40, 300),)), extended={GPU: 1}
)


def settled(watts, room=EXACT, seconds=HOUR):
    """Nodes without GPUs that draw 200 W at the most."""
    none = np.zeros(len(watts))
    heat = RoomHeat(room, np.array([none + 200, none]))
    heat.advance(seconds, np.array([watts, none]), none == 0)
    return heat


def test_inlet_air_is_warmer_higher_up_and_near_busy_nodes():
    idle = settled([0] * 20).inlet
    assert idle[:6] == pytest.approx([18, 19, 20, 21, 22, 18])
    warmed = (settled([200] * 5 + [0] * 15).inlet - idle).reshape(4, 5)
    # Halfway up: 70% of 6 °C in the busy rack, 15% in the next, and none further on.
    assert warmed[:, 2] == pytest.approx([4.2, 0.9, 0, 0], abs=0.01)


def test_fans_bend_the_curve_and_draw_power():
    low, middle, high = (settled([watts]) for watts in (80, 140, 200))
    assert high.hottest - middle.hottest < 0.9 * (middle.hottest - low.hottest)
    assert low.fan_watts[0] == 0 < high.fan_watts[0]


def test_sensors_lag_and_are_noisy_and_an_off_node_has_none():
    heat = settled([200], replace(EXACT, lag_seconds=300), seconds=120)
    assert heat.read(["a"], np.array([True]))["a"].cpu < heat.hottest[0] - 10
    noisy = settled([100, 100], replace(EXACT, noise_celsius=2))
    reads = [noisy.read(["a", "b"], np.array([True, False])) for _ in range(300)]
    assert np.std([each["a"].cpu for each in reads]) == pytest.approx(2, rel=0.15)
    assert (list(reads[0]), reads[0]["a"].gpu) == (["a"], None)


@pytest.mark.parametrize(("supply", "cop"), [(10, 1.146), (15, 2.0)])
def test_colder_air_costs_more_cooling(supply, cop):
    scenario = Scenario(1, nodes(), pue=1.1, room=Room(supply_celsius=supply))
    summary = replay_preset(scenario, "spread").summary
    assert summary["cooling_kwh"] == pytest.approx(0.1 / cop, rel=0.01)
    assert summary["energy_kwh"] == pytest.approx(0.11 + summary["cooling_kwh"])


def test_without_a_room_there_is_no_heat():
    result = replay_preset(morning(0.5), "thermal")
    assert result.heat is None
    assert "peak_celsius" not in result.summary


def test_a_job_draws_its_share_of_its_gpus_watts_and_the_bound_knows():
    job = Job("a", 0, HOUR, cpu=1, extended={GPU: 1}, device_share=0.5)
    scenario = Scenario(1, GPU_NODE, (job,))
    assert replay_preset(scenario, "spread").summary["energy_kwh"] == pytest.approx(0.25)
    assert 0.1 < lower_bound(scenario) <= 0.25


@pytest.mark.parametrize("policy", ["spread", "thermal", "adaptive"])
@pytest.mark.parametrize("gpus", [0, 1])
@pytest.mark.slow
def test_a_ceiling_holds_a_hot_job_just_under_it_with_few_resizes(policy, gpus):
    job = Job("a", 0, 9 * HOUR, cpu=4, min_cpu=0.2, extended={GPU: gpus})
    light = PowerProfile((40, 200), devices=(DevicePower(GPU, 40, 300),))
    free = Scenario(2, nodes(profile=light, extended={GPU: gpus}), (job,), room=Room())
    assert replay_preset(free, policy).heat.hottest[-1] > 70
    result = replay_preset(replace(free, thermal=Thermal(62)), policy)
    assert 54 < result.heat.hottest[30:].mean() < result.heat.hottest[30:].max() < 63.5
    assert result.summary["resizes"] < 10


def test_thermal_runs_cooler_than_backfill_on_the_same_energy():
    jobs = tuple(Job(f"job-{index}", 300 * index, 3000, cpu=4) for index in range(24))
    scenario = Scenario(3, nodes(40), jobs, room=Room(nodes_per_rack=10, top_celsius=8))
    ours, theirs = (replay_preset(scenario, name).summary for name in ("thermal", "backfill"))
    assert ours["mean_celsius"] < theirs["mean_celsius"] - 1
    assert ours["peak_celsius"] < theirs["peak_celsius"] - 1
    assert ours["model_error_celsius"] < ours["rule_error_celsius"] / 2
    assert ours["energy_kwh"] < 1.02 * theirs["energy_kwh"]


def test_the_report_maps_each_rack_from_the_bottom_up():
    scenario = Scenario(0.5, nodes(5), (Job("a", 0, HOUR, cpu=4),), room=Room(nodes_per_rack=2))
    result = replay_preset(scenario, "spread")
    page = render(Comparison(scenario, {"spread": result}, "spread", "spread"))
    first, _, third = (line for line in page.splitlines() if "<i title=" in line)
    assert f"n-0: mean {result.summary['mean_celsius']:.0f} °C" in first
    assert (first.count("background"), third.count("<i"), "n-4: no work" in third) == (1, 1, True)


def test_the_manuals_scenario_and_room_are_read_as_they_stand(tmp_path):
    def blocks(page):
        return re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)

    (tmp_path / "both.yaml").write_text(blocks("simulator.md")[0] + blocks("thermal.md")[-1])
    settings = read_settings(tmp_path / "both.yaml")
    assert (settings.nodes[0].resources, settings.room.value()) == ({GPU: 4}, Room())


def test_a_room_is_written_and_read_and_a_ceiling_needs_one(tmp_path):
    job = Job("a", 0, 60, cpu=1, extended={GPU: 1}, device_share=0.5)
    write_scenario(Scenario(1, GPU_NODE, (job,), room=EXACT), tmp_path)
    settings = tmp_path / "scenario.yaml"
    settings.write_text(settings.read_text() + "thermal: {maxCelsius: 70}\n")
    read = read_scenario(tmp_path)
    assert (read.room, read.jobs, read.thermal) == (EXACT, (job,), Thermal(70))

    write_scenario(Scenario(1, GPU_NODE), tmp_path)
    settings.write_text(settings.read_text() + "thermal: {maxCelsius: 70}\n")
    with pytest.raises(UserError, match=r"line \d+, .*maxCelsius needs temperatures"):
        read_scenario(tmp_path)
