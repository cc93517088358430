"""How a plan follows what happens: the six events, and reservations."""

from dataclasses import replace

import pytest

from policies.cycle import Cycle
from policies.estimate.lateness import LateJobs
from policies.model.actions import Bind, Resize
from policies.model.series import Series
from policies.model.snapshot import Readings
from policies.presets import build_policy
from policies.published.rostirolla.online.events import Event, events
from tests.policies.published.rostirolla.plans import hours, later, plan_for
from tests.policies.sites import HOUR, hourly, job, phases, service, site


def queue(**more):
    """A job that fills the node for two hours, and one that waits for it."""
    snapshot = site([job("running", 16, 2, node="n0"), job("next", 16)], **more)
    plan = plan_for(snapshot, "first-fit")
    assert hours(plan)["next"] == 2
    return snapshot, plan


def replanned(snapshot, event):
    assert event in events(snapshot.plan, snapshot)
    return plan_for(snapshot, "first-fit")


def test_while_all_goes_as_planned_nothing_is_planned_again():
    snapshot, plan = queue()
    assert events(plan, later(snapshot, plan, 0.5)) == set()


def test_a_forecast_that_only_rolls_on_is_no_event_but_a_revised_one_is():
    snapshot, plan = queue(renewable=hourly(500, 600, 700, 800))
    for watts, expected in ((700, set()), (100, {Event.ENVELOPE})):
        rolled = Series.from_points([HOUR, 2 * HOUR, 3 * HOUR, 4 * HOUR], [600, watts, 800, 900])
        envelope = replace(snapshot.envelope, renewable=rolled)
        assert events(plan, later(snapshot, plan, 1, envelope=envelope)) == expected


def test_an_arrival_is_booked_without_moving_those_before_it():
    snapshot, plan = queue()
    snapshot.cluster.put_pod(job("dearer", 16, 5))
    starts = hours(replanned(later(snapshot, plan, 0.1), Event.ARRIVAL))
    assert (starts["next"], starts["dearer"]) == (2, 3)
    assert "dearer" not in plan.starts and plan.timetable.draw_watts[-1] == 0


def test_an_early_end_brings_the_next_job_forward():
    snapshot, plan = queue()
    snapshot.cluster.remove_pod("running")
    assert hours(replanned(later(snapshot, plan, 0.25), Event.EARLY_END)) == {"next": 0.25}


def test_a_late_end_puts_the_next_job_back():
    snapshot, plan = queue()
    assert hours(replanned(later(snapshot, plan, 2.4), Event.LATE_END))["next"] == 3


@pytest.mark.parametrize(
    ("before", "after", "event", "hour"), [(2, 8, Event.MORE_USE, 2), (8, 2, Event.LESS_USE, 0.1)]
)
def test_a_change_in_use_moves_the_job_that_needs_the_power(before, after, event, hour):
    waits = job("next", 4, not_before=0.1 * HOUR)
    snapshot = site([job("running", 8, 2, node="n0"), waits], limit=200)
    snapshot.cluster.record_use({"running": before})
    plan = plan_for(snapshot, "first-fit")
    snapshot.cluster.record_use({"running": after})
    assert hours(plan)["next"] != hour
    assert hours(replanned(later(snapshot, plan, 0.1), event))["next"] == hour


def test_a_supply_below_the_forecast_puts_a_job_back():
    snapshot = site([job("a", 8, not_before=600)], limit=0, renewable=hourly(*[200] * 12))
    plan = plan_for(snapshot, "first-fit")
    clouded = later(snapshot, plan, 0.1, readings=Readings(renewable_watts=20))
    assert plan.starts["a"].at == 600
    assert 2 < hours(replanned(clouded, Event.SUPPLY))["a"] < 3


def test_a_lower_limit_slows_the_running_job_in_the_plan_and_flags_both_due_dates():
    pods = [job("running", 16, 2, due=3, node="n0", min_cpu=1), job("next", 8, due=4)]
    snapshot = site(pods, limit=300)
    lower = replace(snapshot.envelope, grid_limit_watts=180)
    snapshot = later(snapshot, plan_for(snapshot, "first-fit"), 0, envelope=lower)
    plan = replanned(snapshot, Event.ENVELOPE)
    assert plan.starts["running"].ends_at == pytest.approx(4 * HOUR, abs=10)
    assert hours(plan)["next"] == 4
    late = LateJobs()(replace(snapshot, plan=plan))
    assert late.keys() == {"running", "next"}


def test_an_urgent_arrival_goes_ahead_of_a_job_that_has_time():
    snapshot, plan = queue()
    snapshot.cluster.put_pod(job("urgent", 16, due=3.2))
    starts = hours(replanned(later(snapshot, plan, 0.1), Event.ARRIVAL))
    assert (starts["urgent"], starts["next"]) == (2, 3)


def test_a_job_that_has_waited_keeps_its_turn_when_the_plan_is_lost():
    policy = build_policy("spt")
    snapshot = site([job("running", 8, node="n0"), job("large", 16, 3, due=None)])
    Cycle(policy).place(replace(snapshot, plan=policy.planner(snapshot)))
    snapshot.cluster.put_pod(job("small", 8, 2, due=None, created_at=1))
    assert hours(policy.planner(snapshot)) == {"running": 0, "large": 1, "small": 4}


def test_with_no_due_date_a_job_fills_a_gap_but_does_not_overtake():
    policy = build_policy("first-fit")
    snapshot = site([job("running", 8, node="n0"), job("large", 16, due=None)])
    snapshot = replace(snapshot, plan=policy.planner(snapshot))
    for name, length in (("brief", 0.5), ("lengthy", 2)):
        snapshot.cluster.put_pod(job(name, 4, length, due=None, created_at=1))
    assert not any(isinstance(each, Bind) for each in Cycle(policy).place(snapshot).actions)
    Cycle(policy).place(replace(snapshot, plan=policy.planner(snapshot)))
    pods = snapshot.cluster.pods
    assert pods["brief"].node == "n0"
    assert "a job that has waited longer" in pods["lengthy"].hold.reason


def test_requests_are_swapped_when_the_phases_change():
    early = service("early", 14, phases=phases((12, 14), (12, 2)), min_cpu=1)
    late = service("late", 14, phases=phases((12, 2), (12, 14)), min_cpu=1)
    policy, snapshot = build_policy("cross-correlation"), site([early, late])
    plan = policy.planner(snapshot)
    Cycle(policy).place(later(snapshot, plan, 0))
    assert [(pod.node, pod.cpu_request) for pod in snapshot.cluster.pods.values()] == [
        ("n0", 14),
        ("n0", 2),
    ]
    assert Cycle(policy).reconcile(later(snapshot, plan, 11.9)).actions == []
    swaps = Cycle(policy).reconcile(later(snapshot, plan, 12)).actions
    assert all(isinstance(each, Resize) for each in swaps)
    assert [(each.pod, each.cpu_request) for each in swaps] == [("early", 2), ("late", 14)]
