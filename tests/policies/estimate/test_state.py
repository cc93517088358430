"""A cold start, the saved form, and the bounds on what is kept."""

import gc
import json
import pickle
import random
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

from policies.estimate import state
from policies.estimate.jobs import history, model
from policies.estimate.learned import MAX_SITES, Learned
from policies.model.estimator import Estimator
from policies.model.snapshot import Readings
from tests.policies.estimate.lessons import (
    DAY,
    START,
    next_job,
    observe_supply,
    observe_use,
    run_jobs,
    sun,
    supply_ahead,
    with_usage,
)
from tests.policies.sites import HOUR, PROFILE, hourly, job, phases, service, site

WEB = service("web", 4, node="n0")
PODS = [
    WEB,
    service("phased", 4, phases=phases((8, 1), (16, 3))),
    next_job(),
    next_job(None, "open"),
]


def answers(estimator, now=START):
    edges, found = now + np.arange(5) * HOUR, []
    for pod in PODS:
        for quantile in (0.5, 0.9):
            found += [estimator.run_seconds(pod, quantile) or 0, estimator.mean_cpu(pod, quantile)]
            found += [
                estimator.peak_cpu(pod, now, quantile),
                *estimator.cpu_ahead(pod, edges, quantile),
            ]
    return found


def test_a_cold_start_answers_as_declared():
    envelope, edges = site([], renewable=hourly(1, 2, 3)).envelope, np.arange(4) * HOUR
    for cold in (Learned(), Learned.restored(Learned().export())):
        assert answers(cold) == answers(Estimator())
        assert cold.renewable_ahead(envelope, 50, edges).tolist() == [1, 2, 3]
        assert cold.scores() == [] and not cold.training_due


@pytest.fixture(scope="module")
def taught():
    """Something in every model, and the last Snapshot of the supply."""
    learned, draw = Learned(), np.random.default_rng(0)
    run_jobs(learned, draw.lognormal(7, 0.3, 60), cores=1.5)
    run_jobs(learned, [900] * 4, hours=None, workload="CronJob/report")
    for _ in range(25):
        learned.nodes.watts.curve(PROFILE.watts).add(0.5, 220)
    last = observe_supply(learned, lambda times: sun(times) / 2, sun, hours=12)
    times = np.arange(START, last.now, 300)
    learned.add_usage_history([(WEB, times, draw.uniform(0.4, 0.6, len(times)))], last.now)
    return learned, last


def test_what_was_learned_survives_being_saved(taught):
    learned, last = taught
    restored = Learned.restored(learned.export())
    assert answers(restored, last.now) == pytest.approx(answers(learned, last.now), rel=0.04)
    assert answers(restored, last.now) != pytest.approx(answers(Estimator()), rel=0.5)
    assert supply_ahead(restored, last) == pytest.approx(supply_ahead(learned, last), rel=0.05)
    standings = [
        [(report.model, report.samples, report.in_use) for report in each.scores("site")]
        for each in (restored, learned)
    ]
    assert standings[0] == standings[1]
    assert restored.nodes.watts.curves[PROFILE.watts].fitted.watts[5] == pytest.approx(220, abs=1)


def opened(learned):
    return json.loads(zlib.decompress(learned.export()))


def packed(document):
    return zlib.compress(json.dumps(document).encode())


def test_the_saved_form_is_json_with_a_version_and_another_version_is_refused(taught):
    document = opened(taught[0])
    assert document["version"] == 1
    with pytest.raises(state.UnreadableState, match="it has version 2, and this reads 1"):
        Learned.restored(packed(document | {"version": 2}))


@pytest.mark.parametrize(
    "damaged",
    [
        b"",
        b"not compressed",
        Learned().export()[:-2],
        zlib.compress(pickle.dumps({"version": 1})),
        zlib.compress(b"[" * 100_000),
        zlib.compress(b" " * (state.MAX_UNPACKED_BYTES + 1)),
        packed([]),
        packed({}),
    ],
    ids=range(8),
)
def test_damaged_bytes_are_refused(damaged):
    with pytest.raises(state.UnreadableState, match="the learned state cannot be read: "):
        Learned.restored(damaged)


def test_a_job_that_declared_next_to_no_time_is_not_learned_from():
    learned = Learned()
    run_jobs(learned, [600] * 5)
    before = opened(learned)["jobs"]["run_time"]
    learned.job_ended(replace(next_job(), estimate_seconds=1e-41), START + DAY, 60)
    assert opened(learned)["jobs"]["run_time"] == before
    assert Learned.restored(learned.export()).losses == []


@pytest.mark.parametrize(
    ("path", "junk", "lost"),
    [
        (("jobs", "run_time", "columns", -1, 7), 94.4, "a job"),
        (("jobs", "run_time", "columns", 4, 7), np.nan, "a job"),
        (("nodes", "watts", 0, 1, "examples", 3, 1), np.inf, "a sample of a node"),
        (("usage", "workloads", "other"), [[], "zz", ""], "the CPU use of other"),
        (("renewable", "other"), {}, "the renewable power of other"),
        (("jobs", "gpu"), None, "the jobs' gpu"),
    ],
)
def test_a_bad_record_loses_only_itself(taught, path, junk, lost):
    learned, last = taught
    document = holder = opened(learned)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = junk
    restored = Learned.restored(packed(document))
    assert [loss.partition(":")[0] for loss in restored.losses] == [lost]
    assert answers(restored, last.now) == pytest.approx(answers(learned, last.now), rel=0.04)
    assert supply_ahead(restored, last) == pytest.approx(supply_ahead(learned, last), rel=0.05)


JUNK = [None, "", "zz", [], [[]], {}, -1, 0, 1e300, -1e300, np.nan, np.inf, True]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_a_damaged_field_is_refused_or_does_no_harm(taught, seed):
    (learned, last), draw = taught, random.Random(seed)
    document = holder = opened(learned)
    while True:
        key = draw.choice([*holder] if type(holder) is dict else range(len(holder)))
        if not (holder[key] and type(holder[key]) in (dict, list) and draw.random() < 0.9):
            break
        holder = holder[key]
    holder[key] = draw.choice(JUNK)
    try:
        restored = Learned.restored(packed(document))
    except state.UnreadableState:
        return
    restored.observe(last)
    observe_use(restored, [WEB], last.now + HOUR, 0.5)
    run_jobs(restored, [900])
    found = np.array([*answers(restored, last.now), *supply_ahead(restored, last)])
    assert np.isfinite(found).all() and (found >= 0).all()
    Learned.restored(restored.export())


def test_the_oldest_observations_give_way_when_the_saved_form_is_full(monkeypatch):
    pods, draw = [service(f"p{index}", 4) for index in range(50)], np.random.default_rng(0)
    learned = with_usage(pods, lambda times: draw.lognormal(-2, 0.5, len(times)), days=7)
    monkeypatch.setattr(state, "MAX_BYTES", len(learned.export()) // 3)
    assert len(learned.export()) <= state.MAX_BYTES
    restored = Learned.restored(learned.export())
    for pod in pods:
        assert restored.mean_cpu(pod, 0.5) == pytest.approx(learned.mean_cpu(pod, 0.5), rel=0.04)


def size_of(root):
    seen, total, queue = set(), 0, [root]
    while queue:
        if id(each := queue.pop()) not in seen and not isinstance(each, type):
            seen.add(id(each))
            total += sys.getsizeof(each)
            queue += gc.get_referents(each)
    return total


def test_memory_stops_growing_however_many_owners_and_jobs_pass(monkeypatch):
    monkeypatch.setattr(model, "MAX_EXAMPLES", 50)
    monkeypatch.setattr(model, "MAX_CACHED", 50)
    monkeypatch.setattr(history, "MAX_GROUPS", 50)
    learned, sizes = Learned(), []
    for batch in range(3):
        for index in range(batch * 200, batch * 200 + 200):
            name = f"{index:04}"
            pod = job(name, 4, None, owner=name, workload=name, created_at=START + index)
            learned.run_seconds(replace(pod, key=f"never-ends-{name}"), 0.5)
            learned.job_ended(pod, START + index + 60, 60, 1)
        sizes.append(size_of(learned) - size_of(Learned()))
    assert sizes[2] < 1.05 * sizes[0]


def test_the_models_of_deleted_envelopes_make_way_for_new_ones():
    learned, snapshot = Learned(), replace(site([]), readings=Readings(100.0))

    def observe(name, now):
        learned.observe(replace(snapshot, now=now, envelope=replace(snapshot.envelope, name=name)))

    for index in range(MAX_SITES + 5):
        observe(str(index), START)
    assert len(opened(learned)["renewable"]) == MAX_SITES
    observe("new", START + 2 * DAY)
    assert [*opened(learned)["renewable"]] == ["new"]
