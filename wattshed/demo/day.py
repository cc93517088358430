"""The demo's day: twelve servers, a few services, solar panels and a queue of batch jobs."""

import random

import numpy as np

from policies.model.node import PowerProfile
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply

HOUR = 3600.0
PEAK_WATTS = 3400.0
SUNRISE, SUNSET, CLOUD = 5.5, 20.5, 13.5  # hours

# Boots and shutdowns take several times their real length, or they would be over in a blink.
NEW = PowerProfile((70, 150, 260), 6, 900, 130, 360, 80)
OLD = PowerProfile((110, 200, 320), 8, 1200, 170, 360, 110)
SERVICES = {"web": 4, "api": 4, "database": 6, "cache": 2, "search": 3, "queue": 1}  # cores

# Name, how many, submitted between these hours, due by this hour, cores, and hours of work.
BATCHES = (
    ("etl", 8, (0.3, 2.0), 13, 8, (1.5, 2.5)),
    ("render", 14, (1.0, 5.0), 19, 8, (2.0, 3.5)),
    ("train", 6, (2.0, 6.0), 22, 12, (4.0, 5.0)),
    ("backup", 1, (0.5, 0.6), 4.5, 4, (1.0, 1.1)),  # cannot wait for the sun
    ("ci", 12, (8.0, 14.0), 21, 4, (0.8, 1.5)),
    ("report", 6, (11.0, 14.0), 23.5, 8, (1.0, 2.0)),
)
UNEDITED = "render-1"  # says nothing of Wattshed, and is held by a WorkloadPolicy
GANG = Job(
    name="mpi",
    owner="mpi",
    submit_s=1.2 * HOUR,
    due_s=18 * HOUR,
    estimate_s=1.5 * HOUR,
    runtime_s=1.4 * HOUR,
    cpu=8,
    memory_gib=16,
    completions=4,
    parallelism=4,
    gang=True,
)


def solar_day() -> Scenario:
    return Scenario(
        name="demo",
        hours=24,
        nodes=(NodeGroup("new", 6, 16, 64, NEW), NodeGroup("old", 6, 16, 64, OLD)),
        services=tuple(Service(name, cores, 2 * cores) for name, cores in SERVICES.items()),
        jobs=(*_jobs(), GANG),
        supply=_sunshine(),
        pue=1.2,
        node_power={"idle_after_seconds": 900, "max_draining": 0.5},
    )


def _sunshine() -> Supply:
    hours = np.arange(0, 24, 0.25)
    daylight = np.clip((hours - SUNRISE) / (SUNSET - SUNRISE), 0, 1)
    clear = 1 - 0.4 * np.exp(-(((hours - CLOUD) / 0.7) ** 2))
    watts = np.round(PEAK_WATTS * np.sin(np.pi * daylight) ** 1.5 * clear)
    return Supply(hours * HOUR, renewable_watts=watts, forecast_watts=watts)


def _jobs() -> tuple[Job, ...]:
    draw = random.Random(1).uniform
    jobs = []
    for name, count, submitted, due, cores, length in BATCHES:
        for number in range(1, count + 1):
            estimate_s = draw(*length) * HOUR
            job = Job(
                name=f"{name}-{number}",
                owner=name,
                submit_s=draw(*submitted) * HOUR,
                due_s=due * HOUR,
                estimate_s=estimate_s,
                runtime_s=estimate_s * draw(0.85, 1.0),
                cpu=cores,
                memory_gib=2 * cores,
            )
            jobs.append(job)
    return tuple(jobs)
