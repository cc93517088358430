"""The scenario that `wattshed compare` runs when it is given none. All of it is made up.

A small company's cluster under a solar roof, for three days of which the second is cloudy.
"""

import math
import random

import numpy as np

from policies.model.arrays import Floats
from policies.model.node import PowerProfile
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Supply, Usage
from simulator.scenario.terms import with_drawn_consent, with_drawn_terms

HOUR, DAY = 3600, 86_400
START = 1_811_721_600.0  # Monday 31 May 2027
SUNSHINE = (0.95, 0.5, 0.85, 0.8)  # each day's share of a clear sky; the last is only forecast
DAYS, HISTORY_DAYS = 3, 7
PEAK_WATTS = 2800
NODES = (
    NodeGroup("old", 4, 32, 128, PowerProfile((110, 175, 225, 295, 390), 8, 180, 170, 20, 110)),
    NodeGroup("new", 4, 32, 256, PowerProfile((85, 115, 150, 205, 290), 8, 150, 140, 20, 90)),
)
# Each owner's jobs a day, their cores, their usual run time, and the estimate that they declare.
OWNERS = {
    "builds": (40, 4, 0.2 * HOUR, 1 * HOUR),
    "reports": (16, 4, 1.0 * HOUR, 3 * HOUR),
    "rendering": (34, 8, 2.0 * HOUR, 4 * HOUR),
    "training": (12, 16, 3.0 * HOUR, 6 * HOUR),
}


def bundled_scenario(seed: int = 1) -> Scenario:
    draw = random.Random(seed)
    services = tuple(_service(index, draw) for index in range(24))
    return Scenario(
        name="made-up solar office",
        start=START,
        hours=DAYS * 24,
        pue=1.3,
        nodes=NODES,
        services=services,
        usage=_usage(services, draw),
        jobs=_jobs(draw),
        supply=_supply(draw),
    )


def _service(index: int, draw: random.Random) -> Service:
    cpu = float(draw.choice((1, 2, 2, 4, 4, 8)))
    return with_drawn_consent(Service(f"service-{index}", cpu, memory_gib=2 * cpu), draw)


def _usage(services: tuple[Service, ...], draw: random.Random) -> Usage:
    """Each service is busiest at some hour of the working day, and far below its request."""
    times = np.arange(-HISTORY_DAYS * DAY, DAYS * DAY, 300.0)
    columns = []
    for service in services:
        level, busiest = draw.uniform(0.08, 0.35), draw.uniform(10, 17) * HOUR
        daily = 1 + 0.6 * np.cos(2 * np.pi * (times - busiest) / DAY)
        share = level * daily * (1 + 0.15 * _drift(len(times), draw))
        columns.append(service.cpu * share.clip(0.01, 1))
    return Usage(times, np.column_stack(columns).round(3))


def _jobs(draw: random.Random) -> tuple[Job, ...]:
    jobs = []
    for day in range(-HISTORY_DAYS, DAYS):
        for owner, (daily, cpu, usual_s, estimate_s) in OWNERS.items():
            for index in range(daily):
                job = Job(
                    name=f"{owner}-{day + HISTORY_DAYS}-{index}",
                    owner=owner,
                    submit_s=float(round(day * DAY + draw.gauss(16 * HOUR, 5 * HOUR) % DAY)),
                    runtime_s=float(round(min(usual_s * draw.lognormvariate(0, 0.4), estimate_s))),
                    estimate_s=float(estimate_s),
                    cpu=float(cpu),
                    memory_gib=2.0 * cpu,
                )
                jobs.append(with_drawn_terms(job, draw))
    # A job that is due after the end could be left undone, which would pass for a saving.
    return tuple(job for job in jobs if (job.due_s or 0) <= DAYS * DAY)


def _supply(draw: random.Random) -> Supply:
    times = np.arange(0, len(SUNSHINE) * DAY, 900.0)
    hour, day = times % DAY / HOUR, (times // DAY).astype(int)
    clear = PEAK_WATTS * np.sin(np.pi * (hour - 5) / 14).clip(0) ** 1.5
    expected = np.array(SUNSHINE)[day]
    clouds = 0.35 * (1.1 - expected) * _drift(len(times), draw)
    carbon = 300 + 70 * np.cos(2 * np.pi * (hour - 22) / 24)
    # Set a day ahead for each hour: dear in the evening, and below zero on a sunny noon.
    whole_hour = hour // 1
    evening, noon = (np.exp(-(((whole_hour - at) / 3) ** 2)) for at in (19, 12))
    price = 0.11 + 0.14 * evening - 0.15 * expected * noon
    return Supply(
        times_s=times,
        renewable_watts=(clear * (expected + clouds).clip(0.05, 1)).round(),
        forecast_watts=(clear * expected).round(),
        carbon_g_per_kwh=(carbon + 12 * _drift(len(times), draw)).round(),
        forecast_carbon_g_per_kwh=carbon.round(),
        price_per_kwh=price.round(3),
        forecast_price_per_kwh=price.round(3),
    )


def _drift(length: int, draw: random.Random) -> Floats:
    """Noise with a standard deviation of 1 that changes slowly."""
    memory, values = 0.85, [draw.gauss(0, 1)]
    while len(values) < length:
        values.append(memory * values[-1] + math.sqrt(1 - memory**2) * draw.gauss(0, 1))
    return np.array(values)
