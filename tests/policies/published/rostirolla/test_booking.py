"""Where and when one plan puts pods. A node idles at 100 W, and a core in use costs 10 W."""

import math
from dataclasses import replace

import numpy as np
import pytest

from policies.model.actions import Wait
from policies.model.envelope import Battery, Precedence
from policies.model.node import PowerProfile
from policies.model.snapshot import Readings
from policies.published.rostirolla.plan import NO_ROOM
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.lags import correlations
from tests.policies.published.rostirolla.plans import hours, plan_for
from tests.policies.sites import GIB, HOUR, hourly, job, node, phases, service, site

NOON = hourly(0, 0, 200, 600, 200, 0, 0, 0)


@pytest.mark.parametrize(
    ("policy", "hour"),
    [("first-fit", 0), ("cross-correlation-first", 0), ("max-energy", 3), ("cross-correlation", 3)],
)
def test_a_job_starts_at_once_or_when_the_most_energy_is_spare(policy, hour):
    assert hours(plan_for(site([job("a", 4, due=8)], renewable=NOON), policy)) == {"a": hour}


def test_a_job_does_not_wait_past_its_due_date_for_the_sun():
    assert plan_for(site([job("a", 4, due=2)], renewable=NOON)).starts["a"].ends_at <= 2 * HOUR


def test_shape_matches_the_busy_phase_with_the_sun():
    rising = job("a", 8, 2, due=9, phases=phases((1, 1), (1, 8)))
    snapshot = site([rising], renewable=hourly(900, 800, 700, 100, 300, 200, 100, 0, 0))
    assert hours(plan_for(snapshot, "cross-correlation")) == {"a": 0}
    assert hours(plan_for(snapshot, "cross-correlation-shape")) == {"a": 3}


@pytest.mark.parametrize(
    ("policy", "first"),
    [
        ("first-fit", "dear"),
        ("lpn", "wide"),
        ("lpt", "long"),
        ("spt", "short"),
        ("lptpn", "hungry"),
        *[(f"{fit}-fit-due", "urgent") for fit in ("first", "best")],
        *[(f"{fit}-fit-arrival", "old") for fit in ("first", "best")],
        *[(f"{fit}-fit-size", "long") for fit in ("first", "best")],
    ],
)
def test_each_order_gives_the_only_node_to_its_own_favourite(policy, first):
    jobs = [
        job("dear", 9, 3, 48, memory_bytes=60 * GIB),
        job("wide", 16, 1, 48),
        job("long", 9, 4, 48),
        job("short", 9, 0.5, 48),
        job("hungry", 13, 3, 48),
        job("urgent", 9, 1, 40),
        job("old", 9, 1, 48, created_at=-60),
    ]
    assert [key for key, hour in hours(plan_for(site(jobs), policy)).items() if not hour] == [first]


def test_priority_comes_before_any_order():
    plan = plan_for(site([job("dear", 16, 3), job("chief", 9, priority=1)]), "first-fit")
    assert hours(plan) == {"chief": 0, "dear": 1}


@pytest.mark.parametrize(("policy", "slowed"), [("batch-first", "web"), ("service-first", "a")])
def test_the_class_that_is_booked_second_is_the_one_that_is_slowed(policy, slowed):
    pods = [service("web", 6, min_cpu=1), job("a", 6, due=3, min_cpu=1)]
    starts = plan_for(site(pods, limit=200), policy).starts
    limits = {key: start.cpu_limit for key, start in starts.items() if start.cpu_limit}
    assert limits == {slowed: pytest.approx(4, abs=0.01)}


def test_a_pod_joins_the_node_whose_load_is_least_like_its_own():
    day, night = phases((12, 6), (12, 1)), phases((12, 1), (12, 6))
    pods = [service("day", 6, node="n0", phases=day), service("night", 6, node="n1", phases=night)]
    snapshot = site([*pods, service("new", 6, phases=day)], nodes=2)
    assert plan_for(snapshot, "cross-correlation").starts["new"].node == "n1"
    assert plan_for(snapshot, "first-fit").starts["new"].node == "n0"


def test_correlation_is_pearsons_for_every_node_and_lag_and_zero_for_a_flat_series():
    series = np.random.default_rng(1).random((3, 12))
    series[2] = 0.7
    used = np.array([1.0, 4.0, 2.0])
    demand = Demand(np.array([0, 1, 3, 4]) * HOUR, used, used, {})
    found = correlations(series, np.arange(13) * HOUR, demand, np.arange(9) * HOUR)
    for row, lag in np.ndindex(2, 9):
        expected = np.corrcoef(series[row, lag : lag + 4], [1, 4, 4, 2])[0, 1]
        assert found[row, lag] == pytest.approx(expected)
    assert not found[2].any()


def test_best_fit_takes_the_node_type_that_adds_the_least():
    nodes = [node("old"), node("new", profile=PowerProfile((60, 140)))]
    snapshot = site([job("a", 4)], nodes)
    assert plan_for(snapshot, "best-fit-due").starts["a"].node == "new"
    assert plan_for(snapshot, "first-fit-due").starts["a"].node == "old"


@pytest.mark.parametrize(("floor", "second"), [(1, 0), (None, 2)])
def test_complementary_phases_share_cores_only_with_consent(floor, second):
    early = job("a", 14, 2, phases=phases((1, 14), (1, 2)), min_cpu=floor)
    late = job("b", 14, 2, phases=phases((1, 2), (1, 14)), min_cpu=floor)
    assert hours(plan_for(site([early, late]))) == {"a": 0, "b": second}


def test_memory_is_never_shared():
    jobs = [job(name, 1, memory_bytes=40 * GIB, min_cpu=0.1) for name in "ab"]
    assert hours(plan_for(site(jobs))) == {"a": 0, "b": 1}


def test_the_demand_curve_has_phases_boot_shutdown_and_pue():
    profile = PowerProfile((100, 260), 5, 120, 150, 60, 80)
    pod = job("a", 8, 2, not_before=HOUR, phases=phases((1, 8), (1, 2)))
    plan = plan_for(site([pod], [node("n0", profile=profile)], 999, pue=1.5, renewable=NOON), "spt")
    times = [0, HOUR - 121, HOUR - 119, HOUR + 1, 2 * HOUR + 1, 3 * HOUR + 59, 3 * HOUR + 61]
    assert [plan.demand.at(time) / 1.5 for time in times] == pytest.approx(
        [5, 5, 150, 180, 120, 80, 5]
    )


def test_off_the_grid_a_job_waits_until_there_has_been_power_to_boot():
    start = plan_for(site([job("a", 4)], limit=0, renewable=NOON), "first-fit").starts["a"]
    assert (start.at, start.cause) == (2 * HOUR + 120, Wait.GREEN_POWER)


@pytest.mark.parametrize(
    ("max_watts", "charge", "runs"),
    [(200, 500, True), (200, 400, False), (100, 900, False), (200, None, False)],
)
def test_a_battery_carries_a_job_only_with_the_power_and_the_charge_above_its_reserve(
    max_watts, charge, runs
):
    snapshot = site([job("a", 4)], limit=0, battery=Battery(1000, max_watts, reserve_wh=300))
    start = plan_for(replace(snapshot, readings=Readings(battery_wh=charge))).starts["a"]
    assert start.at == (0 if runs else math.inf)


def test_a_job_is_slowed_as_little_as_fits_and_takes_longer():
    start = plan_for(site([job("a", 8, due=3, min_cpu=1)], limit=150)).starts["a"]
    assert start.cpu_limit == pytest.approx(5, abs=0.01)
    assert start.ends_at == pytest.approx(1.6 * HOUR, abs=10)


def test_a_job_that_does_not_fit_at_its_floor_stays_pending_with_a_reason():
    assert plan_for(site([job("a", 8, min_cpu=6)], limit=150)).starts["a"] is NO_ROOM


def test_a_service_starts_whatever_the_supply():
    assert hours(plan_for(site([service("web", 8)], limit=0, renewable=NOON))) == {"web": 0}


def test_precedence_says_whether_the_limit_or_the_due_date_gives_way():
    snapshot = site([job("a", 4, due=2)], limit=50, renewable=NOON)
    assert plan_for(snapshot).starts["a"].at >= 2 * HOUR
    envelope = replace(snapshot.envelope, precedence=Precedence.DUE_DATE)
    assert plan_for(replace(snapshot, envelope=envelope)).starts["a"].ends_at <= 2 * HOUR


def test_a_site_with_no_nodes_or_no_pods_still_gets_a_plan():
    assert plan_for(site([])).starts == {}
    assert hours(plan_for(site([job("a", 1), service("web", 1)], nodes=0))) == {"a": 0, "web": 0}
