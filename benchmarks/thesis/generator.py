"""The thesis's sites and workloads.

It gives the nodes, the numbers of tasks, the two days, and the peak and mean of chapter 4's
envelopes. Its traces are not published, so every other distribution here is made up.
"""

import math
import random
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope, NodePower
from policies.model.node import Node, PowerProfile
from policies.model.pod import Phase, Pod, PodClass
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from simulator.replay.view import ENVELOPE, job_pod, nodes_of, service_pod
from simulator.scenario.model import (
    DEFAULT_START,
    GIB,
    STEP_SECONDS,
    Job,
    NodeGroup,
    Scenario,
    Service,
    Supply,
    Usage,
)

HOUR, DAY = 3600.0, 86_400.0
WINDOW, SLOT = 2 * DAY, 300.0
CORES, MEMORY_GIB = 16, 128
PARAVANCE = PowerProfile((69.9, 200.5), 0.0, 189, 112.91, 10, 65.7)
# The thesis switches a node whenever that pays.
FREE_SWITCHING = {
    "min_on": 0,
    "idle_after_seconds": 0,
    "max_draining": 1,
    "max_cycles_per_day": 999,
}

# Chapter 4: the peak and the mean watts of each envelope.
BATCH_ENVELOPES = {"I": (7249, 2879), "II": (7249, 2893), "III": (6387, 2756)}
# Chapter 5: each envelope has a tenth less wind.
WIND_SHARES = (1.0, 0.9, 0.8, 0.7)
SOLAR_PEAK_WATTS, MEAN_WIND_WATTS = 700, 1150


def batch_site(seed: int, envelope: str, tasks: int = 1029) -> Snapshot:
    """30 nodes, and tasks that each take one of a node's two processors, all known in advance."""
    draw = random.Random(seed)
    nodes = [Node(f"node-{n}", CORES, MEMORY_GIB * GIB, profile=PARAVANCE) for n in range(30)]
    cluster = Cluster(nodes)
    for index in range(tasks):
        cluster.put_pod(_task(f"task-{index}", draw))
    times = np.arange(0, WINDOW + DAY, SLOT)
    shape = _sun(times) + 0.5 * _wind(times, random.Random(f"{seed} {envelope}"))
    watts = _fitted(shape, times < WINDOW, *BATCH_ENVELOPES[envelope])
    forecast = Series.from_points(DEFAULT_START + times, watts)
    rules = NodePower(min_on=0, idle_after_seconds=0)
    return Snapshot(DEFAULT_START, cluster, Envelope(None, forecast, 0.0, node_power=rules))


def _task(name: str, draw: random.Random) -> Pod:
    """Most are short and a few are very long, as in Google's trace. They average half an hour."""
    seconds = round(min(max(draw.lognormvariate(math.log(800), 1.35), 60), 8 * HOUR))
    slack = round(min(max(draw.lognormvariate(math.log(1800), 1.0), 300), 8 * HOUR))
    released = DEFAULT_START + round(draw.uniform(0, WINDOW - seconds - slack))
    return Pod(
        name,
        cpu=CORES / 2,
        memory_bytes=GIB,
        min_cpu=CORES / 4,  # its lowest frequency is half of its highest
        pod_class=PodClass.BATCH,
        created_at=released,
        not_before=released,
        due_at=released + seconds + slack,
        estimate_seconds=seconds,
    )


def _fitted(shape: Floats, within: Mask, peak: float, mean: float) -> Floats:
    shape = np.minimum(shape / shape[within].max(), 1.0)
    power = brentq(lambda power: (shape[within] ** power).mean() - mean / peak, 0.05, 20)
    watts: Floats = peak * shape**power
    return watts


def mixed_site(seed: int, wind_share: float) -> Scenario:
    """10 nodes off the grid, with 20 services and 114 phased jobs of about the same total value."""
    draw = random.Random(seed)
    sizes = [float(draw.choice((1, 2, 2, 4, 4, 6))) for _ in range(20)]
    services = [Service(f"service-{n}", cpu, 2 * cpu, cpu / 10) for n, cpu in enumerate(sizes)]
    history = np.arange(-7 * DAY, WINDOW, SLOT)
    usage = np.column_stack([cpu * _daily_use(history, draw) for cpu in sizes])
    jobs = tuple(_job(f"job-{n}", draw) for n in range(114))
    times = np.arange(0, WINDOW + DAY, 3 * SLOT)
    wind = _wind(times, draw)
    wind *= wind_share * MEAN_WIND_WATTS / wind[times < WINDOW].mean()
    watts = (SOLAR_PEAK_WATTS * _sun(times) + wind).round()
    return Scenario(
        name="thesis",
        hours=WINDOW / HOUR,
        nodes=(NodeGroup("node", 10, CORES, MEMORY_GIB, PARAVANCE),),
        services=tuple(services),
        usage=Usage(history, usage.round(3)),
        jobs=jobs,
        supply=Supply(times, watts, forecast_watts=watts),
        grid_limit_watts=0.0,
        node_power=FREE_SWITCHING,
    )


def known_in_advance(scenario: Scenario) -> Snapshot:
    """Its start, with every job submitted, and each service's last day declared hour by hour."""
    start, supply, usage = scenario.start, scenario.supply, scenario.wanted
    cluster = Cluster(nodes_of(scenario))
    for job in scenario.jobs:
        cluster.put_pod(
            replace(job_pod(job, start), created_at=start, not_before=start + job.submit_s)
        )
    yesterday = usage.cores[(usage.times_s >= -DAY) & (usage.times_s < 0)]
    by_hour = yesterday.reshape(24, -1, len(scenario.services)).mean(axis=1)
    for service, cores in zip(scenario.services, by_hour.T.tolist(), strict=True):
        phases = tuple(Phase(HOUR, each) for each in cores)
        cluster.put_pod(replace(service_pod(service, start), phases=phases))
    forecast = Series.from_points(start + supply.times_s, supply.renewable_watts)
    envelope = Envelope(ENVELOPE, forecast, 0.0, node_power=NodePower(min_on=0))
    return Snapshot(start, cluster, envelope, step_seconds=STEP_SECONDS)


def _job(name: str, draw: random.Random) -> Job:
    seconds = round(draw.uniform(2, 10) * HOUR / SLOT) * SLOT
    window = seconds * draw.uniform(1.2, 3)
    submit, cpu = round(draw.uniform(0, WINDOW - window)), float(draw.choice((2, 4, 4, 6)))
    count = draw.randint(2, 6)
    phases = tuple((1 / count, min(max(draw.gauss(0.6, 0.25), 0.1), 1.0)) for _ in range(count))
    job = Job(name, submit, seconds, cpu, 2 * cpu, phases=phases)
    return replace(job, due_s=submit + window, min_cpu=cpu / 10, estimate_s=seconds)


def _daily_use(times: Floats, draw: random.Random) -> Floats:
    level, busiest = draw.uniform(0.3, 0.6), draw.uniform(0, DAY)
    noise = np.array([draw.gauss(1, 0.05) for _ in times])
    shares: Floats = level * (1 + 0.6 * np.cos(2 * np.pi * (times - busiest) / DAY)) * noise
    return shares.clip(0.01, 1)


def _sun(times: Floats) -> Floats:
    shares: Floats = np.sin(np.pi * (times % DAY / HOUR - 6) / 12).clip(0) ** 1.5
    return shares


def _wind(times: Floats, draw: random.Random) -> Floats:
    """About 1, and changing from hour to hour."""
    hours, levels = (times // HOUR).astype(int), [draw.gauss(0, 1)]
    while len(levels) <= hours[-1]:
        levels.append(0.8 * levels[-1] + 0.6 * draw.gauss(0, 1))
    shares: Floats = np.exp(0.4 * np.array(levels))[hours]
    return shares
