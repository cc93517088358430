"""Jobs of several pods, replayed under whole policies."""

from collections import Counter

import pytest

from controller.errors import UserError
from policies.presets import build_policy
from simulator.rehearsal.score import score
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, Scenario
from simulator.scenario.reader import read_scenario
from simulator.scenario.tables import read_jobs
from simulator.scenario.writer import write_scenario
from tests.policies import sites
from tests.simulator.scenarios import HOUR, nodes, supply

POLICIES = ["adaptive", "first-fit", "best-fit-due"]


def sunrise(at, watts=1000):
    return supply([0, at], renewable_watts=[0, watts], forecast_watts=[0, watts])


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_of_eight_waves_is_on_time_though_the_sun_comes_too_late(policy):
    job = Job("sweep", 0, 300, 1, due_s=4000, estimate_s=300, completions=32, parallelism=4)
    result = replay_preset(Scenario(1.5, nodes(), (job,), supply=sunrise(3600)), policy)
    (outcome,) = result.jobs
    assert 8 * 300 <= outcome.ended_s <= 4000
    assert outcome.work_s == 32 * 300
    assert result.timeline.jobs_running.max() == 4


@pytest.mark.parametrize("policy", POLICIES)
def test_a_gang_waits_whole_under_a_limit_that_would_carry_most_of_it(policy):
    job = Job(
        "mpi", 0, 600, 2, due_s=2 * HOUR, estimate_s=600, completions=4, parallelism=4, gang=True
    )
    scenario = Scenario(2, nodes(2), (job,), supply=sunrise(1800), grid_limit_watts=360)
    result = replay_preset(scenario, policy)
    (started,) = Counter(each.time_s for each in result.actions if each.action == "bind").items()
    assert started[0] >= 1800
    assert started[1] == 4
    assert (result.summary["jobs_late"], result.summary["over_limit_kwh"]) == (0, 0)


def test_a_rehearsal_plays_the_later_waves():
    """Five runs of an hour, two at a time, on a node of 100 W where each draws 40 W."""
    pods = [sites.job(f"p{i}", 4, workload="sweep", runs_after=1.5, node="n0") for i in range(2)]
    snapshot = sites.site(pods)
    found = score(snapshot, snapshot.envelope, build_policy("spread"), 4 * HOUR)
    assert sorted(job.ends_at for job in found.jobs.values()) == pytest.approx([2 * HOUR, 3 * HOUR])
    assert found.energy_kwh == pytest.approx(0.4 + 5 * 0.04)


def test_a_rehearsal_takes_many_short_runs_in_one_step():
    pod = sites.job("p", 4, estimate_seconds=1.0, runs_after=9999, node="n0")
    snapshot = sites.site([pod])
    found = score(snapshot, snapshot.envelope, build_policy("spread"), 4 * HOUR)
    assert found.jobs["p"].ends_at == pytest.approx(10_000)


def test_the_counts_of_pods_are_optional_and_survive_a_round_trip(tmp_path):
    rows = ["a,,,", "b,8,2,", "c,4,,yes", "d,,3,", "e,2,9,"]
    header = "name,completions,parallelism,gang,submit_s,cpu,memory_gib,runtime_s\n"
    (tmp_path / "in.csv").write_text(header + "".join(f"{row},0,1,1,60\n" for row in rows))
    jobs = read_jobs(tmp_path / "in.csv")
    counts = [(job.completions, job.parallelism, job.gang) for job in jobs]
    assert counts == [(1, 1, False), (8, 2, False), (4, 4, True), (3, 3, False), (2, 2, False)]
    write_scenario(Scenario(1, nodes(), jobs), tmp_path)
    assert read_scenario(tmp_path).jobs == jobs


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,0"], "line 2.*completions.*whole number"),
        (["a,1.5"], "whole number"),
        (["a,2", "a[1],1"], r"has a pod .a\[1\]."),
    ],
)
def test_bad_counts_are_named(tmp_path, rows, message):
    header = "name,completions,submit_s,cpu,memory_gib,runtime_s\n"
    (tmp_path / "in.csv").write_text(header + "".join(f"{row},0,1,1,60\n" for row in rows))
    with pytest.raises(UserError, match=message):
        read_jobs(tmp_path / "in.csv")
