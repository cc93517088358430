"""Draws what no job log records: due dates, phases, and consent to resizing and interruption."""

import random
from dataclasses import replace
from itertools import pairwise

from simulator.scenario.model import Job, Service

HOUR = 3600
FLEXIBLE_JOBS = 0.75  # may wait 4 to 24 hours and be slowed to a quarter; half also checkpoint
RESIZABLE_SERVICES = 0.8  # may be lowered to a tenth
LEAST_SLACK_SECONDS = 900
PHASE_TICKS = 20  # phases begin at twentieths of the run time


def with_drawn_terms(job: Job, draw: random.Random) -> Job:
    """Every job can be on time: its slack comes on top of both its estimate and its run time."""
    length = max(job.estimate_s or 0.0, job.runtime_s)
    flexible = draw.random() < FLEXIBLE_JOBS
    if flexible:
        slack = draw.uniform(4 * HOUR, 24 * HOUR)
    else:
        slack = max(draw.random() * length, LEAST_SLACK_SECONDS)
    return replace(
        job,
        due_s=float(round(job.submit_s + length + slack)),
        min_cpu=job.cpu / 4 if flexible else job.cpu,
        interruptible=flexible and draw.random() < 0.5,
        phases=_phases(draw),
    )


def with_drawn_consent(service: Service, draw: random.Random) -> Service:
    resizable = draw.random() < RESIZABLE_SERVICES
    return replace(service, min_cpu=round(service.cpu / 10, 3) if resizable else service.cpu)


def _phases(draw: random.Random) -> tuple[tuple[float, float], ...]:
    cuts = sorted(draw.sample(range(1, PHASE_TICKS), draw.randrange(4)))
    lengths = [(end - start) / PHASE_TICKS for start, end in pairwise([0, *cuts, PHASE_TICKS])]
    shares = [round(min(max(draw.gauss(0.75, 0.2), 0.2), 1.0), 2) for _ in lengths]
    return tuple(zip(lengths, shares, strict=True))
