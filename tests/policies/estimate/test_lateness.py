import math
from dataclasses import replace

import pytest

from policies.estimate.lateness import LateJobs
from policies.estimate.standing import standing
from policies.model.plan import Plan, Start
from tests.policies.sites import HOUR, hourly, job, service, site


def flagged(pod, now=0.0, start=None):
    plan = start and Plan(0, math.inf, {pod.key: start}, demand=hourly(0, 0, 0, 0))
    return LateJobs()(replace(site([pod], now=now), plan=plan)).get(pod.key)


def test_a_job_that_can_still_make_it_is_not_flagged():
    assert flagged(job("a", 1, due=2), now=0.9 * HOUR) is None
    assert flagged(job("a", 1, due=2, node="n0"), now=1.5 * HOUR) is None
    assert flagged(job("a", 1, due=24), start=Start(math.inf, "")) is None


def test_a_job_is_flagged_once_full_speed_is_not_enough():
    expected = "due 02:00 UTC, but it needs another 60 min even at full speed"
    assert flagged(job("a", 1, due=2), now=1.1 * HOUR) == expected
    assert flagged(job("a", 1, due=2, not_before=1.5 * HOUR)) == expected


def test_the_plan_gives_the_earliest_warning():
    assert "no room for it until 01:30" in flagged(job("a", 1, due=2), start=Start(1.5 * HOUR, ""))
    assert "no room" in flagged(job("a", 1, due=2), start=Start(math.inf, ""))


def test_a_throttle_that_outlasts_the_slack_is_flagged():
    slowed = job("a", 4, due=2, node="n0", resized_limit=1, resized_request=1)
    assert flagged(slowed, now=HOUR) is None
    assert "power for only 1 CPU" in flagged(slowed, now=1.3 * HOUR)


def test_standing_counts_throttled_and_pending_services_and_slowed_jobs():
    pods = [
        service("full", 2, node="n0", memory_bytes=0),
        service("half", 2, node="n0", memory_bytes=0, resized_limit=1),
        service("pending", 2, memory_bytes=0),
        job("slow", 4, due=2, node="n0", resized_limit=1),
    ]
    now = standing(site(pods))
    assert now.service_qos == pytest.approx(0.5)
    assert now.service_value_per_second * HOUR == pytest.approx(0.06 + 0.03)
    assert now.service_credit_per_second * HOUR == pytest.approx(0.03 + 0.06)
    assert now.job_health == pytest.approx(0.5)
