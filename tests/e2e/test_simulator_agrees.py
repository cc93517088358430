"""A simulated saving is a statement about the product only if both do the same."""

import numpy as np
import pytest

from controller.api.accounts import SAVED
from policies.model.node import PowerProfile
from simulator.live.replay import LiveReplay
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply

HOUR = 3600
SPEED = 360  # each second that the control plane takes keeps a node on for six minutes more


def job(name, submit, hours, due=None):
    return Job(
        name,
        submit_s=submit * HOUR,
        runtime_s=hours * HOUR,
        estimate_s=hours * HOUR,
        due_s=due and due * HOUR,
        cpu=6,
        memory_gib=1,
    )


SUN = np.array([0, 0, 0, 0, 2000, 2000, 2000, 0], dtype=float)
SCENARIO = Scenario(
    hours=8,
    nodes=(NodeGroup("node", 3, 8, 32, PowerProfile((60, 300), 5, 300, 150, 60, 100)),),
    # No job fits beside it. Whether to fill a node to the brim depends on measured CPU use,
    # which the simulator has and the local cluster has not.
    services=(Service("web", cpu=3, memory_gib=1),),
    jobs=(
        job("patient", submit=0.5, hours=2.5, due=7.9),
        job("urgent", submit=1, hours=1),
        job("midday", submit=5, hours=1),
        job("early", submit=2.5, hours=1),
    ),
    supply=Supply(np.arange(8.0) * HOUR, SUN, forecast_watts=SUN),
    node_power={"idle_after_seconds": 1200, "max_draining": 1.0},
)


def order_of_starts(jobs):
    return [each.job.name for each in sorted(jobs, key=lambda each: each.started_s)]


def test_the_simulator_and_the_operator_agree_on_starts_energy_and_saving(
    cluster, kubelets, operator
):
    simulated = replay_preset(SCENARIO, "adaptive")
    live = LiveReplay(SCENARIO, cluster, kubelets, SPEED)
    for _ in live.play("adaptive"):
        pass
    operator.stop()
    energy_kwh = live.outcome(SCENARIO.end_s).energy_kwh
    print(f"live {energy_kwh:.3f} kWh, simulated {simulated.summary['energy_kwh']:.3f} kWh")

    expected = ["urgent", "early", "patient", "midday"]
    assert order_of_starts(live.jobs()) == order_of_starts(simulated.jobs) == expected
    assert energy_kwh == pytest.approx(simulated.summary["energy_kwh"], rel=0.05)
    # Agreement is no accident of the scenario: with no node switched off, the figure is far away.
    baseline = replay_preset(SCENARIO, "spread").summary
    assert baseline["energy_kwh"] > 1.1 * energy_kwh

    # The accounts never saw the baseline's run. A slow control plane makes the live run itself
    # save less, so they are held against what its machines really drew.
    drawn, claimed = live.outcome(SCENARIO.end_s), live.saving(SAVED).sum(axis=0)[:2]
    saved = [baseline["energy_kwh"] - drawn.energy_kwh, baseline["grid_kwh"] - drawn.grid_kwh]
    print(f"claimed {claimed}, saved {saved}")
    assert claimed == pytest.approx(saved, abs=0.025 * baseline["energy_kwh"])
