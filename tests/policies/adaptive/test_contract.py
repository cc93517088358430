"""`adaptive` under curtailments and a demand charge, replayed on nodes of 100 W and 25 W a core."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.adaptive import adaptive
from policies.cycle import Cycle
from policies.model.actions import Bind, Hold
from policies.model.envelope import Curtailment, Objective
from policies.model.pod import Control, Gang
from policies.power.compliance import Compliance, compliance_of
from policies.power.peak import QuarterHours
from simulator.replay.run import replay_preset
from simulator.scenario.model import DEFAULT_START, Announced, Job, Scenario
from tests.policies import sites
from tests.simulator.scenarios import HOUR, nodes, supply


def job(name, submit=0.0, hours=1.0, due=None, **more):
    times = {"submit_s": submit * HOUR, "runtime_s": hours * HOUR, "estimate_s": hours * HOUR}
    return Job(name=name, owner="o", due_s=due and due * HOUR, cpu=4, memory_gib=1, **times | more)


def curtailed(jobs, start, end, watts, notice=math.inf, below=None):
    start, end = DEFAULT_START + start * HOUR, DEFAULT_START + end * HOUR
    told = Announced(Curtailment(start, end, watts, "dr", below), start - notice * HOUR)
    return replay_preset(Scenario(6, nodes(3), tuple(jobs), curtailments=(told,)), "adaptive")


def starts(result):
    return {each.job.name: each.started_s / HOUR for each in result.jobs}


def test_work_that_could_not_stop_in_time_waits_and_work_that_can_does_not():
    jobs = [
        job("into-it", submit=1.05),  # would end three minutes into the window
        job("short", submit=1.05, hours=0.5),
        job("pausable", submit=1.05, hours=2, interruptible=True),
    ]
    result = curtailed(jobs, 2, 3, watts=130)
    began = starts(result)
    assert began["short"] < 1.2 and began["pausable"] < 1.2
    assert 3 <= began["into-it"] < 3.6
    assert result.summary["curtailed_peak_watts"] <= 130
    assert (result.summary["curtailments_met"], result.summary["jobs_unfinished"]) == (1, 0)


def test_a_job_that_is_long_held_for_a_curtailment_holds_up_none_that_can_keep_out_of_it():
    jobs = [job("first", hours=5), job("held", submit=0.1, hours=5)]
    jobs.append(job("pausable", submit=2.5, hours=5, interruptible=True))
    began = starts(curtailed(jobs, 4, 4.5, watts=250))
    assert began["held"] >= 4.5
    assert began["pausable"] < 2.7


@pytest.mark.parametrize("has_a_plan", [True, False])
def test_no_job_starts_by_a_plan_that_has_not_seen_a_curtailment(has_a_plan):
    cycle, snapshot = Cycle(adaptive()), sites.site([sites.job("undated", 8, due=None)])
    snapshot = replace(cycle.planned(snapshot) if has_a_plan else snapshot, planning=True)

    def placed(*windows):
        envelope = replace(snapshot.envelope, curtailments=windows)
        edited = replace(snapshot, envelope=envelope, cluster=snapshot.cluster.copy())
        return [type(each) for each in cycle.place(edited).actions]

    assert placed() == [Bind]
    assert placed(Curtailment(600, 1200, 120)) == [Hold]


def test_a_gang_waits_although_one_of_its_pods_would_fit_the_limit():
    gang = job("gang", submit=1.5, gang=True, completions=2, parallelism=2)
    result = curtailed([gang], 2, 3, watts=300)
    assert starts(result)["gang"] >= 3
    assert (result.summary["curtailments_met"], result.summary["jobs_unfinished"]) == (1, 0)


@pytest.mark.parametrize("limit", [150, 300], ids=["not one member", "one member"])
def test_a_gang_that_no_stretch_of_power_carries_goes_when_it_has_the_site_to_itself(limit):
    members = [sites.job(name, 12, hours=10, due=None, gang=Gang("g", 2)) for name in "ab"]
    snapshot = sites.site(members, nodes=2, limit=limit, renewable=sites.hourly(2000, *[0] * 40))
    cycle = Cycle(adaptive())
    assert [type(each) for each in cycle.place(cycle.planned(snapshot)).actions] == [Bind, Bind]


@pytest.mark.parametrize("control", [Control.BIND, Control.GATE])
def test_a_job_is_held_for_a_curtailment_whichever_scheduler_binds_it(control):
    def placed(start):
        pod = sites.job("a", 8, due=None, control=control)
        snapshot = sites.site([pod], curtailments=(Curtailment(start, start + 600, 120),))
        cycle = Cycle(adaptive())
        return [type(each) for each in cycle.place(cycle.planned(snapshot)).actions]

    assert (placed(HOUR / 2), placed(2 * HOUR)) == ([Hold], [Bind])


def test_a_job_that_is_due_within_a_curtailment_runs_before_it():
    result = curtailed([job(f"j{n}", due=3.5) for n in range(3)], 2, 4, watts=130)
    assert (result.summary["jobs_late"], result.summary["over_limit_kwh"]) == (0, 0)


def test_a_curtailment_that_comes_unannounced_is_missed_unless_it_may_evict():
    jobs = [job("long", hours=2)]
    missed = curtailed(jobs, 1, 1.5, watts=130, notice=0).summary
    assert missed["curtailments_met"] == 0
    assert missed["curtailed_over_kwh"] == pytest.approx((200 + 20 - 130) * 0.5 / 1000)
    met = curtailed(jobs, 1, 1.5, watts=130, notice=0, below=1).summary
    assert (met["curtailments_met"], met["jobs_restarted"], met["jobs_unfinished"]) == (1, 1, 0)


@pytest.mark.parametrize(("due", "peak_kw"), [(11, 0.23), (3.3, 0.6)])
def test_the_peak_rises_only_as_far_as_due_dates_need(due, peak_kw):
    prices = supply([0, 2 * HOUR, 3.2 * HOUR], price_per_kwh=[0.3, 0.1, 0.3])
    prices = replace(prices, forecast_price_per_kwh=prices.price_per_kwh)
    jobs = tuple(job(f"j{n}", submit=2, due=due) for n in range(3))
    free = Scenario(12, nodes(3), jobs, supply=prices, objective=Objective.COST)
    assert replay_preset(free, "adaptive").summary["peak_grid_kw"] == pytest.approx(0.6)
    charged = replay_preset(replace(free, demand_charge_per_kw=14), "adaptive")
    busy = charged.timeline.grid_watts[60:]  # every node is on at first
    assert busy.reshape(-1, 15).mean(axis=1).max() / 1000 == pytest.approx(peak_kw, abs=0.02)
    assert charged.summary["jobs_late"] == 0


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 2000), st.integers(0, 5000)), min_size=1, max_size=30))
def test_quarter_hours_agree_with_means_taken_second_by_second(draws):
    meter, now, ended = QuarterHours(), 9000, []
    for seconds, watts in draws:
        ended += meter.add(now, now := now + seconds, watts)
    by_second = np.repeat([watts for _, watts in draws], [seconds for seconds, _ in draws])
    means = by_second[: len(by_second) // 900 * 900].reshape(-1, 900).mean(axis=1)
    assert [at for at, _ in ended] == [9000 + 900 * n for n in range(len(means))]
    assert [watts for _, watts in ended] == pytest.approx(means.tolist())


def test_a_moment_seen_of_a_quarter_hour_is_no_peak():
    assert QuarterHours().add(891, 900, 5000) == [(0, 100)]


@pytest.mark.parametrize(
    ("seconds", "over", "met"), [(3600, 46, True), (3600, 47, False), (8, 8, False)]
)
def test_a_curtailment_forgives_ten_seconds_and_a_hundredth_of_its_length(seconds, over, met):
    edges = np.array([-50.0, over, seconds + 50])
    found = compliance_of(Curtailment(0, seconds, 100), edges, np.array([300.0, 100.0]))
    assert found == Compliance(seconds, over, 200 * over, 300)
    assert found.met is met
