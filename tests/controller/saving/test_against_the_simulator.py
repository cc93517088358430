"""The meter sees one run. The simulator makes both, so it knows what was really saved."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from controller.api.accounts import LEVERS, QUANTITIES
from controller.saving.meter import Meter
from controller.saving.sample import Sampler
from controller.scheduler.sites.shadow import Shadow
from policies.cycle import Cycle
from policies.model.node import PowerProfile
from policies.presets import build_policy
from simulator.replay.run import replay, replay_preset
from simulator.scenario.model import STEP_SECONDS, Job, NodeGroup, Scenario, Service, Supply

pytestmark = pytest.mark.slow

HOUR = 3600
SUN = np.array([0, 0, 0, 0, 0, 900, 1500, 1500, 1500, 900, 0, 0], dtype=float)
PRICE, CARBON = np.linspace(0.3, 0.1, len(SUN)), np.linspace(200, 500, len(SUN))


def night_jobs(draw):
    for index in range(12):
        run_s = round(draw.uniform(0.5, 1.5) * HOUR)
        submit_s = index * HOUR / 4
        yield Job(
            f"j{index}",
            submit_s=submit_s,
            runtime_s=run_s,
            estimate_s=run_s,
            due_s=11 * HOUR,
            cpu=4,
            memory_gib=1,
        )


SCENARIO = Scenario(
    hours=len(SUN),
    pue=1.2,
    nodes=(NodeGroup("node", 5, 8, 32, PowerProfile((60, 190, 300), 5, 120, 150, 60, 100)),),
    services=(Service("web", cpu=2, memory_gib=1),),
    jobs=tuple(night_jobs(random.Random(1))),
    supply=Supply(
        np.arange(len(SUN), dtype=float) * HOUR,
        SUN,
        forecast_watts=SUN,
        price_per_kwh=PRICE,
        carbon_g_per_kwh=CARBON,
    ),
)


@cache
def really_saved():
    spread, adaptive = (replay_preset(SCENARIO, name).summary for name in ("spread", "adaptive"))
    return [spread[figure] - adaptive[figure] for figure in QUANTITIES]


def metered(name, sample):
    """What a meter has booked after each step of a replay."""
    meter, policy, steps = Meter(), build_policy(name), []

    def watch(_, snapshot):
        steps.append(meter.read(sample(snapshot), snapshot, STEP_SECONDS).parts)
        return ()

    replay(SCENARIO, replace(policy, nodes=(watch, *policy.nodes)))
    return np.cumsum(steps, axis=0)


def test_under_enforce_it_finds_the_difference_between_the_two_runs():
    parts = metered("adaptive", Sampler())[-1]
    assert parts.sum(axis=0) == pytest.approx(really_saved(), rel=0.1)
    assert parts[LEVERS.index("shifting"), 1] > 0.3 * really_saved()[1]


def test_the_baseline_saves_nothing_against_itself():
    assert metered("spread", Sampler())[-1] == pytest.approx(0, abs=0.01)


def test_observe_mode_foretells_it_from_the_baselines_run_and_never_runs_ahead():
    shadow = Shadow(Cycle(build_policy("adaptive")))

    def look(snapshot):
        assert not shadow.look(replace(snapshot, cluster=snapshot.cluster.copy())).error
        return shadow.sample

    booked = metered("spread", look)
    assert booked[-1].sum(axis=0) == pytest.approx(really_saved(), rel=0.1)
    # A restart at dawn forgets the held jobs. Four nodes were off, but not all for good.
    dawn, all_off_kwh = 5 * HOUR // STEP_SECONDS - 1, 5 * 4 * 55 * 1.2 / 1000
    work_kwh = sum(job.runtime_s for job in SCENARIO.jobs) / HOUR * 4 / 8 * 55 * 1.2 / 1000
    assert 0 < booked[dawn, :, 0].sum() < all_off_kwh - work_kwh
