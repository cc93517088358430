"""Run times and mean CPU of jobs. Each declares 4 cores and, unless a test says so, one hour."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.estimate.jobs.forest import Forest
from policies.estimate.learned import Learned
from tests.policies.estimate.lessons import DAY, START, next_job, observe_use, run_jobs, standing
from tests.policies.sites import HOUR, job


def test_a_few_runs_could_be_luck_so_the_estimate_stands():
    learned = Learned()
    run_jobs(learned, [600] * 4, cores=1)
    assert learned.run_seconds(next_job(), 0.5) == HOUR
    assert learned.mean_cpu(next_job(), 0.5) == 4
    assert not standing(learned, "run_time").in_use


def test_an_owner_who_overestimates_is_learned_while_a_due_date_still_allows_for_the_estimate():
    learned = Learned()
    run_jobs(learned, [600] * 10, cores=1, owner="lab")
    pod = next_job(owner="lab")
    assert learned.run_seconds(pod, 0.5) == pytest.approx(600)
    assert learned.run_seconds(pod, 0.99) >= HOUR
    assert learned.mean_cpu(pod, 0.5) == pytest.approx(1)
    assert learned.peak_cpu(pod, START, 0.5) == pytest.approx(1.25)
    assert learned.run_seconds(next_job(key="other", owner="stranger"), 0.5) == HOUR
    report = standing(learned, "run_time")
    assert report.in_use and report.declared_error == pytest.approx(np.log(6))


def test_nothing_is_kept_of_a_job_that_has_gone_without_succeeding():
    learned, stays = Learned(), next_job(key="stays")
    run_jobs(learned, [600] * 40)
    kept, gone = learned.run_time(stays), learned.run_time(next_job(key="gone"))
    observe_use(learned, [stays], START + 100 * DAY, None)
    assert learned.run_time(stays) is kept
    assert learned.run_time(next_job(key="gone")) is not gone


def test_exact_estimates_cannot_be_beaten():
    learned = Learned()
    run_jobs(learned, [HOUR] * 20)
    assert not standing(learned, "run_time").in_use


def test_a_job_is_scored_on_what_was_known_when_it_started():
    """Ten jobs that run side by side teach each other nothing."""
    learned = Learned()
    for _ in range(10):
        run_jobs(learned, [600], at=START)
    assert learned.scores() == []


def test_a_model_that_does_worse_than_the_estimates_is_dropped():
    learned = Learned()
    now = run_jobs(learned, [3000] * 8)
    assert standing(learned, "run_time").in_use
    for owner in map(str, range(10)):  # one freak run each, and then they are exact
        now = run_jobs(learned, [60, HOUR], at=now, owner=owner)
    assert not standing(learned, "run_time").in_use
    assert learned.run_seconds(next_job(), 0.5) == HOUR


def test_jobs_that_repeat_themselves_exactly_do_not_drag_the_quantiles_down():
    learned, now = Learned(), START
    for _ in range(150):
        now = run_jobs(learned, [1440], at=now, owner="short")
        now = run_jobs(learned, [3240], at=now, owner="long")
    for owner, seconds in (("short", 1440), ("long", 3240)):
        pod = job(owner, 4, owner=owner, created_at=now)
        assert learned.run_seconds(pod, 0.5) == pytest.approx(seconds)


def test_a_nightly_job_is_not_drowned_by_its_owners_other_jobs():
    learned = Learned()
    now = run_jobs(learned, [3000] * 3, workload="CronJob/nightly")
    run_jobs(learned, [60] * 60, at=now)
    nightly = next_job(workload="CronJob/nightly")
    assert learned.run_seconds(nightly, 0.5) == pytest.approx(3000)


def test_a_cron_job_without_an_estimate_is_known_after_three_runs():
    learned, terms = Learned(), {"hours": None, "workload": "CronJob/report"}
    now = run_jobs(learned, [500, 600], **terms)
    assert learned.run_seconds(next_job(**terms), 0.5) is None
    run_jobs(learned, [700], at=now, **terms)
    assert 500 <= learned.run_seconds(next_job(**terms), 0.5) <= 700
    assert learned.run_seconds(next_job(**terms), 0.99) >= 700


def test_the_forest_carries_what_priority_says_over_to_a_new_owner():
    learned, now = Learned(), START
    for index in range(220):
        run, priority = (300, 10) if index % 2 else (3000, 0)
        now = run_jobs(learned, [run], at=now, owner=f"user-{index}", priority=priority)
    urgent, usual = next_job(key="a", priority=10), next_job(key="b", priority=0)
    assert learned.run_seconds(urgent, 0.5) == pytest.approx(300, rel=0.1)
    assert learned.run_seconds(usual, 0.5) == pytest.approx(3000, rel=0.1)


def test_a_leaf_holds_the_outcomes_of_like_examples():
    features = np.random.default_rng(0).random((400, 2))
    forest = Forest.fit(features, (features[:, 0] > 0.5).astype(float))
    assert np.quantile(forest.outcomes_like([0.1, 0.5]), 0.75) == 0
    assert np.quantile(forest.outcomes_like([0.9, 0.5]), 0.25) == 1


def test_the_90_percent_quantile_covers_nine_in_ten_and_says_so():
    learned, now, covered = Learned(), START, []
    for index, run in enumerate(np.random.default_rng(1).lognormal(7, 0.6, 800)):
        covered.append(run <= learned.run_seconds(job(str(index), 4, created_at=now), 0.9))
        now = run_jobs(learned, [run], at=now)
    assert 0.87 <= np.mean(covered[100:]) <= 0.93
    assert standing(learned, "run_time").coverage == pytest.approx(
        np.mean(covered[-500:]), abs=0.03
    )


def test_the_chance_of_being_on_time_is_learned_from_jobs_that_beat_their_estimates():
    learned = Learned()
    tight = job("tight", 4, hours=1, due=0.5)
    assert learned.on_time_chance(tight, 0, 0.5) == 0
    for index in range(30):
        at = START + index * HOUR
        pod = replace(tight, node="n0", created_at=at, started_at=at, due_at=at + HOUR / 2)
        learned.job_ended(pod, at + 600, 600)
    assert learned.on_time_chance(tight, 0, 0.5) > 0.6
    assert learned.on_time_chance(tight, HOUR / 2 - 60, 0.5) < 0.1
    assert standing(learned, "due_date").in_use


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1e7), max_size=20), st.floats(1, 1e7), st.sampled_from([None, 1, 100]))
def test_quantiles_rise_and_lie_beyond_the_work_that_is_done(runs, done, hours):
    learned = Learned()
    run_jobs(learned, runs, hours=hours)
    pod = next_job(hours, work_seconds=done)
    answers = [learned.run_seconds(pod, level) for level in (0, 0.1, 0.5, 0.9, 0.99, 1)]
    if learned.run_time(pod) is None:
        assert set(answers) == {pod.estimate_seconds}
    else:
        assert answers == sorted(answers) and done <= answers[0] and np.isfinite(answers[-1])
