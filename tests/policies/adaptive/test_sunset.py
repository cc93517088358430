"""`adaptive` on a site whose grid limit carries only a few nodes through the night."""

from dataclasses import replace
from itertools import pairwise

import pytest

from policies.estimate.slack import LEAST_RUN_SECONDS
from simulator.replay.run import replay_preset
from tests.policies.adaptive.test_replayed import known, site

pytestmark = pytest.mark.slow

SUNSET = 4
NIGHT = slice((SUNSET + 1) * 60, 8 * 60)
FLEXIBLE = {"interruptible": True, "min_cpu": 1}


def evening(jobs, limit=800):
    """800 W carries three nodes and 45 cores."""
    sun = [3000] * SUNSET + [0] * 40
    return replay_preset(site(9, jobs, sun, count=12, grid_limit_watts=limit), "adaptive")


@pytest.fixture(scope="module")
def overrunning_burst():
    """The owner's jobs have mostly ended within minutes, but these take all of their estimate."""
    past = [known(f"past-{n}", n / 4 - 70, 6, 8, 0, owner="ann") for n in range(240)]
    past = [job if n % 25 == 0 else replace(job, runtime_s=600) for n, job in enumerate(past)]
    return evening(past + [known(f"big-{n}", 1, 6, 8, 30, owner="ann") for n in range(20)])


def test_jobs_that_cannot_give_way_start_only_as_far_as_the_night_could_carry(overrunning_burst):
    assert overrunning_burst.summary["over_limit_kwh"] == 0
    assert overrunning_burst.timeline.cores_used[NIGHT].min() >= 32


def test_nodes_are_not_woken_for_jobs_that_may_not_start_on_them(overrunning_burst):
    woken = [each.node for each in overrunning_burst.actions if each.action == "power_on"]
    assert 2 <= len(woken) <= 4


def test_the_first_night_is_provided_for_though_no_job_has_yet_waited_for_power():
    result = evening([known(f"big-{n}", 1 + n / 100, 6, 8, 9) for n in range(20)])
    assert result.summary["over_limit_kwh"] == 0
    assert result.timeline.cores_used[NIGHT].min() >= 32


def test_jobs_with_no_slack_share_few_nodes_at_night_instead_of_crawling_on_many():
    result = evening([known(f"j{n}", 0, 8, 4, 8.2, **FLEXIBLE) for n in range(28)], limit=1400)
    # Ten nodes would leave power for 39 cores, and six leave it for 77.
    assert result.timeline.nodes_on[NIGHT].max() <= 6
    assert result.timeline.cores_used[NIGHT].mean() >= 70


def test_a_job_is_not_paused_for_another_just_after_it_has_started():
    terms = FLEXIBLE | {"min_cpu": 2}
    work = [known(f"j{n}", SUNSET + n / 20, 2, 8, SUNSET + 4 - n / 20, **terms) for n in range(16)]
    actions = evening(work).actions
    moves = [each for each in actions if each.action in ("bind", "evict")]
    runs = [
        stop.time_s - start.time_s
        for job in work
        for start, stop in pairwise(each for each in moves if each.pod == job.name)
        if stop.action == "evict"
    ]
    assert min(runs) >= LEAST_RUN_SECONDS
