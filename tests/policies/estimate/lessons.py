"""Ways of giving a `Learned` a past."""

import numpy as np

from policies.estimate.learned import Learned
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.series import Series
from policies.model.snapshot import Readings, Snapshot
from tests.policies.sites import HOUR, job

DAY = 24 * HOUR
START = 20_000 * DAY
QUARTER = 900.0


def standing(learned, model, envelope="site"):
    return {report.model: report for report in learned.scores(envelope)}[model]


def run_jobs(learned, seconds, cores=None, at=START, hours=1.0, **fields):
    """One 4-core job after another, each with an estimate of `hours`. Returns the time after."""
    for run in seconds:
        pod = job(f"job-{at}", 4, hours, due=None, created_at=at, started_at=at, **fields)
        at += run
        learned.job_ended(pod, at, run, cores)
        if learned.training_due:
            learned.train()
    return at


def next_job(hours=1.0, key="next", **fields):
    return job(key, 4, hours, due=None, created_at=START + 100 * DAY, **fields)


def with_usage(pods, cores_at, days=3, learned=None):
    """`cores_at` gives the use at each of an array of times, up to START."""
    learned, times = learned or Learned(), np.arange(START - days * DAY, START, 300)
    learned.add_usage_history([(pod, times, cores_at(times)) for pod in pods], START)
    return learned


def observe_use(learned, pods, now, cores):
    cluster = Cluster()
    for pod in pods:
        cluster.put_pod(pod)
    cluster.record_use({} if cores is None else {pod.key: cores for pod in pods})
    learned.observe(Snapshot(now, cluster, Envelope("site")))


def sun(times, noon=12):
    return 1000 * np.maximum(np.cos((times % DAY / HOUR - noon) * np.pi / 12), 0.0)


def observe_supply(learned, measured_at, forecast_at, hours, name="site"):
    """From START on. Returns the last Snapshot."""
    cluster = Cluster()
    for now in START + np.arange(hours * 4 + 1) * QUARTER:
        times = now + np.arange(96) * QUARTER
        forecast = forecast_at and Series.from_points(times, forecast_at(times))
        readings = Readings(float(measured_at(times[:1])[0]))
        snapshot = Snapshot(float(now), cluster, Envelope(name, forecast), readings)
        learned.observe(snapshot)
        if learned.training_due:
            learned.train()
    return snapshot


def supply_ahead(learned, snapshot, quarters=13):
    edges = snapshot.now + np.arange(quarters + 1) * QUARTER
    return learned.renewable_ahead(snapshot.envelope, snapshot.readings.renewable_watts, edges)
