"""When `adaptive` starts a job on a quiet cluster. Each plan is made from one snapshot."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.adaptive import adaptive
from policies.estimate.slack import settled
from policies.model.envelope import Objective
from policies.model.node import NodeState
from tests.policies.sites import HOUR, hourly, job, node, service, site

SUN_AT_SIX = hourly(*[0] * 6, *[2000] * 6, *[0] * 12)


def start_of(pod, snapshot):
    return adaptive().planner(snapshot).starts[pod].at


def test_a_job_waits_for_sunrise_and_no_longer():
    assert start_of("a", site([job("a", 8)], renewable=SUN_AT_SIX)) == 6 * HOUR


def test_a_job_starts_at_once_if_the_sun_comes_after_its_due_date():
    assert start_of("a", site([job("a", 8, due=5)], renewable=SUN_AT_SIX)) == 0


def test_a_job_of_unknown_length_is_not_held():
    assert start_of("a", site([job("a", 8, hours=None)], renewable=SUN_AT_SIX)) == 0


def test_without_a_forecast_a_job_starts_at_once():
    assert start_of("a", site([job("a", 8)])) == 0


@pytest.mark.parametrize("watts", [0, 2000])
@pytest.mark.parametrize("now", [0, 100, 1000])
def test_a_job_too_big_for_the_spare_cores_is_not_put_off_when_waiting_gains_nothing(watts, now):
    nodes = [node("on"), node("off", state=NodeState.OFF)]
    pods = [service("web", 12, node="on"), job("a", 12)]
    assert start_of("a", site(pods, nodes, now=now, renewable=hourly(*[watts] * 30))) == now


@pytest.mark.parametrize(
    ("objective", "hour"), [(Objective.GRID_ENERGY, 0), (Objective.CARBON, 3), (Objective.COST, 7)]
)
def test_the_objective_picks_the_hour_and_a_negative_price_beats_a_free_one(objective, hour):
    carbon = hourly(400, 400, 400, 50, *[400] * 20)
    price = hourly(0.3, 0.3, 0.3, 0.3, 0.3, 0.0, 0.3, -0.1, *[0.3] * 16)
    snapshot = site([job("a", 8)], carbon=carbon, price=price, objective=objective)
    # Slots that are far off are wide, so the start settles as it comes nearer.
    while (start := start_of("a", snapshot)) > snapshot.now:
        snapshot = replace(snapshot, now=start)
    assert start == pytest.approx(hour * HOUR, abs=0.3 * HOUR)


def test_the_hours_before_the_first_price_are_not_taken_to_be_free():
    tomorrow = hourly(*[0.1] * 6, *[0.4] * 18)
    price = replace(tomorrow, edges=tomorrow.edges + 4 * HOUR)
    snapshot = site([job("a", 8)], price=price, objective=Objective.COST)
    assert 4 * HOUR <= start_of("a", snapshot) <= 9 * HOUR


@pytest.mark.parametrize("giant", [service("giant", 64), job("giant", 64, hours=20)])
def test_a_pod_that_fits_no_node_takes_no_power_from_the_plan(giant):
    plans = [
        adaptive().planner(site([job("a", 8), *more], nodes=4, renewable=SUN_AT_SIX))
        for more in ([], [giant])
    ]
    assert plans[0].starts["a"] == plans[1].starts["a"]
    assert plans[0].demand.values.tolist() == plans[1].demand.values.tolist()


jobs = st.tuples(st.integers(1, 16), st.floats(0.1, 8), st.floats(0, 30), st.floats(0, 4))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(jobs, min_size=1, max_size=30),
    st.lists(st.floats(0, 2000), min_size=2, max_size=24),
    st.sampled_from([0, 300, float("inf")]),
)
def test_no_start_is_before_the_release_or_too_late_for_the_estimate(specs, watts, limit):
    pods = [
        replace(job(f"j{n}", cpu, hours, release + hours + slack), not_before=release * HOUR)
        for n, (cpu, hours, slack, release) in enumerate(specs)
    ]
    plan = adaptive().planner(site(pods, nodes=3, limit=limit, renewable=hourly(*watts)))
    for pod in pods:
        start = plan.starts[pod.key].at
        assert pod.not_before <= start <= pod.due_at - pod.estimate_seconds + 1e-6


@pytest.mark.parametrize("step_seconds", [1, 60], ids=["live", "simulated"])
def test_a_job_runs_for_twenty_minutes_before_it_is_paused(step_seconds):
    pod = job("report", 1, node="n0")
    early, late = (replace(site([pod], now=60 * m), step_seconds=step_seconds) for m in (19, 20))
    assert (settled(pod, early), settled(pod, late)) == (False, True)
