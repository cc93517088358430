"""Scoring candidate envelopes. A node draws 100 W and each core in use 10 W."""

from dataclasses import replace

import pytest

from policies.model.envelope import Battery
from policies.model.snapshot import Readings
from policies.presets import build_policy
from simulator.rehearsal.score import horizon, score
from tests.policies.sites import HOUR, hourly, job, service, site


def scored(snapshot, policy="cross-correlation", **candidate):
    envelope = replace(snapshot.envelope, **candidate)
    return score(snapshot, envelope, build_policy(policy), horizon(snapshot, [envelope]))


@pytest.mark.parametrize("policy", ["adaptive", "cross-correlation"])
def test_a_job_is_scored_in_the_sun_and_nothing_is_changed(policy):
    snapshot = site([service("web", 2, node="n0"), job("render", 8, hours=1, due=4)])
    before = dict(snapshot.cluster.pods)
    result = scored(snapshot, policy, renewable=hourly(0, 400, 400, 0))

    assert HOUR <= result.jobs["render"].starts_at <= 2 * HOUR
    assert result.energy_kwh == pytest.approx(4 * 0.120 + 0.080)
    assert result.grid_kwh == pytest.approx(2 * 0.120)
    assert (result.jobs_late, result.service_qos, result.credits) == (0, 1, 0)
    assert result.value == pytest.approx(4 * (2 * 0.03 + 0.004) + (8 * 0.03 + 0.004))
    assert snapshot.cluster.pods == before


def test_a_policy_that_ignores_the_envelope_is_scored_over_the_limit():
    result = scored(site([job("render", 8, hours=1, due=2)]), "spread", grid_limit_watts=150)
    assert result.over_limit_kwh == pytest.approx(0.030)
    assert result.demand.at(0) == 180 and result.demand.at(1.5 * HOUR) == 100


@pytest.mark.parametrize("policy", ["adaptive", "cross-correlation"])
def test_a_tight_envelope_shows_as_lost_qos_and_credits(policy):
    snapshot = site([service("web", 10, node="n0", min_cpu=1)])
    result = scored(snapshot, policy, renewable=hourly(150, 150), grid_limit_watts=0)
    assert result.service_qos == pytest.approx(0.5, abs=0.02)
    assert result.credits == pytest.approx(0.5 * 2 * (10 * 0.03 + 0.004))
    assert result.over_limit_kwh == 0


def test_power_that_comes_too_late_shows_as_lateness():
    snapshot = site([service("web", 2, node="n0"), job("render", 8, hours=1, due=2)])
    result = scored(snapshot, renewable=hourly(130, 130, 400, 400), grid_limit_watts=0)
    assert result.max_lateness_seconds == pytest.approx(HOUR)
    never = scored(snapshot, renewable=hourly(130, 130), grid_limit_watts=0)
    assert (never.jobs_late, never.jobs_unfinished) == (1, 1)


def test_a_battery_is_drawn_before_the_grid():
    snapshot = replace(site([service("web", 10, node="n0")]), readings=Readings(battery_wh=150))
    result = scored(snapshot, renewable=hourly(0, 0), battery=Battery(1000, 500))
    assert result.grid_kwh == pytest.approx(2 * 0.200 - 0.150)
