"""The planner's policies through the simulator, for what only shows over time."""

from dataclasses import replace

import numpy as np
import pytest

from policies.model.envelope import Precedence
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply, Usage
from tests.policies.sites import HOUR, PROFILE

pytestmark = pytest.mark.slow

DAY = 24 * HOUR


def scenario(hours, jobs=(), nodes=1, **more):
    return Scenario(hours, (NodeGroup("n", nodes, 16, 64, PROFILE),), tuple(jobs), **more)


def known(name, submit, seconds, cpu, **more):
    return Job(name, submit, seconds, cpu, estimate_s=seconds, **more)


def supply(*watts, forecast=None):
    hours = np.arange(len(watts)) * HOUR
    return Supply(hours, np.array(watts, float), np.array(forecast or watts, float))


@pytest.mark.parametrize("policy", ["adaptive", "cross-correlation", "spt", "genetic"])
@pytest.mark.parametrize("window", [None, 2 * HOUR])
def test_a_large_job_does_not_starve_behind_a_stream_of_small_ones(policy, window):
    def arriving(name, submit, cpu):
        return known(name, submit, 1500, cpu, due_s=window and submit + window)

    small = [arriving(f"small-{n}", n * 600, 4) for n in range(30)]
    result = replay_preset(scenario(5, [*small, arriving("large", 1000, 16)]), policy)
    (large,) = [each for each in result.jobs if each.job.name == "large"]
    assert large.ended_s <= 1000 + 2 * HOUR


@pytest.mark.parametrize(
    ("precedence", "over", "late"), [(Precedence.LIMIT, False, 1), (Precedence.DUE_DATE, True, 0)]
)
def test_the_limit_or_the_due_date_holds_as_the_envelope_says(precedence, over, late):
    work = [known("a", 0, HOUR, 16, due_s=1.5 * HOUR, min_cpu=2)]
    site = scenario(4, work, grid_limit_watts=180, precedence=precedence)
    summary = replay_preset(site, "cross-correlation").summary
    assert (summary["over_limit_kwh"] > 0, summary["jobs_late"]) == (over, late)
    assert summary["jobs_unfinished"] == 0


@pytest.mark.parametrize(
    ("terms", "evictions"), [({"min_cpu": 1}, 0), ({"interruptible": True}, 1)]
)
def test_a_job_gives_way_to_a_lull_that_nobody_forecast_and_keeps_its_progress(terms, evictions):
    work = [known("a", 0, 2 * HOUR, 12, due_s=8 * HOUR, **terms)]
    lull = supply(*[300, 130], *[300] * 6, forecast=[300] * 8)
    result = replay_preset(scenario(8, work, supply=lull, grid_limit_watts=0), "first-fit")
    assert result.summary["over_limit_kwh"] == 0
    assert result.summary["evictions"] == evictions
    assert 2.5 * HOUR < result.jobs[0].ended_s < 3.25 * HOUR


def test_services_that_declare_no_phases_share_a_node_by_their_daily_profiles():
    times = np.arange(-7 * DAY, DAY, 300)
    busy = [abs(times % DAY - hour * HOUR) < 3 * HOUR for hour in (6, 16)]
    usage = Usage(times, np.where(np.column_stack(busy), 11.0, 1.0))
    services = (Service("morning", 12, min_cpu=1), Service("evening", 12, min_cpu=1))
    site = scenario(16, nodes=2, services=services, usage=usage)
    shared = replay_preset(site, "cross-correlation").summary
    assert shared["mean_nodes_working"] == 1 and shared["service_qos"] == 1
    apart = replay_preset(
        replace(site, usage=Usage(times[-288:], usage.cores[-288:])), "cross-correlation"
    )
    assert apart.summary["mean_nodes_working"] == 2
