from dataclasses import replace

import numpy as np
import pytest

from benchmarks.thesis.generator import batch_site
from policies.model.node import PowerProfile
from policies.published.rostirolla.genetic.decoding import Schedules
from policies.published.rostirolla.genetic.evolving import unfitness
from policies.published.rostirolla.genetic.fill import Genetic
from policies.published.rostirolla.online.planner import SlotPlanner
from policies.published.rostirolla.plan import is_late
from policies.published.rostirolla.presets import ALIGNED
from policies.published.rostirolla.sharing import paced_limit
from tests.policies.published.rostirolla.plans import later, moments, plan_for, site_watts
from tests.policies.sites import HOUR, job, node, service, site


def searched(snapshot, alpha=0.9, seconds=15.0):
    return SlotPlanner(ALIGNED, Genetic(alpha, seconds))(snapshot)


def late(plan):
    return sum(map(is_late, plan.bookings.values()))


def badly_packed(**more):
    """In this order best fit needs three nodes, but 7 + 5 + 4 and 6 + 6 + 4 fill two."""
    sizes = (7, 6, 6, 5, 4, 4)
    return [job(f"job-{n}", cpu, 1, 1.01 + n / 1000, **more) for n, cpu in enumerate(sizes)]


def test_it_finds_the_packing_that_spares_a_node():
    snapshot = site(badly_packed(), nodes=3)
    for plan, nodes in ((plan_for(snapshot, "best-fit-due"), 3), (searched(snapshot), 2)):
        assert len({start.node for start in plan.starts.values()}) == nodes
        assert site_watts(plan, snapshot, moments(plan)).max() == 100 * nodes + 320


@pytest.mark.parametrize("policy", ["genetic", "genetic-due"])
def test_it_finds_the_packing_that_keeps_every_due_date(policy):
    snapshot = site(badly_packed(), nodes=2)
    assert late(plan_for(snapshot, "best-fit-due")) == 1
    assert late(plan_for(snapshot, policy)) == 0


def test_it_lets_one_long_job_be_late_rather_than_four_short_ones():
    short = [job(f"short-{n}", 16, 0.25, due=2.1) for n in range(4)]
    snapshot = site([job("long", 16, 2, due=2.05), *short])
    assert late(plan_for(snapshot, "best-fit-due")) == 4
    assert late(plan_for(snapshot, "genetic")) == 1


def test_with_due_dates_alone_it_stops_once_none_is_missed():
    plan = searched(site(badly_packed(), nodes=3), alpha=1.0)
    assert len({start.node for start in plan.starts.values()}) == 3


@pytest.mark.slow
def test_it_repeats_itself_and_improves_on_what_it_finds_with_no_budget():
    snapshot = batch_site(1, "I", tasks=90)
    greedy, plan = searched(snapshot, seconds=0), searched(snapshot)
    assert searched(snapshot).starts == plan.starts
    assert (late(plan), plan.timetable.joules[0]) < (late(greedy), greedy.timetable.joules[0])


def test_fitness_weighs_due_dates_against_energy_and_never_rewards_leaving_a_job_out():
    starts = np.array([[0, 0], [0, 0], [0, 0], [0, np.inf]])
    missed = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], dtype=bool)
    schedules = Schedules(starts, missed, np.array([300.0, 100.0, 200.0, 10.0]))
    assert unfitness(schedules, 0.9)[:3] == pytest.approx([0.1, 0.45, 0.95])
    assert unfitness(schedules, 1.0)[:3] == pytest.approx([0, 0.5, 1])
    assert unfitness(schedules, 0.9).argmax() == 3


@pytest.mark.parametrize(("curve", "limit"), [((100, 120, 300), 6), ((100, 200, 300), None)])
def test_a_job_is_slowed_to_end_with_its_neighbour_only_where_that_saves_energy(curve, limit):
    pods = [job("long", 2, 2, node="n0"), job("short", 12, 1, min_cpu=1)]
    start = plan_for(site(pods, [node("n0", profile=PowerProfile(curve))]), "genetic").starts[
        "short"
    ]
    assert start.cpu_limit == limit
    assert start.ends_at == (2 if limit else 1) * HOUR


def test_a_slowed_job_gets_its_cpu_back_when_it_falls_behind():
    pods = [service("web", 2, node="n0"), job("a", 12, 1, due=3, min_cpu=1)]
    snapshot = site(pods, [node("n0", profile=PowerProfile((100, 120, 300)))])
    plan = plan_for(snapshot, "genetic")
    pod = replace(pods[1], declared_limit=12)
    assert paced_limit(pod, later(snapshot, plan, 0)) == plan.starts["a"].cpu_limit < 6
    assert paced_limit(pod, later(snapshot, plan, 1)) == 12
