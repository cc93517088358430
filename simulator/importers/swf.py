"""The Standard Workload Format of the Parallel Workloads Archive: one job a line, 18 fields."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from controller.errors import UserError
from simulator.importers.assumptions import (
    EXAMPLE_NODES,
    Consent,
    Window,
    consent_notes,
    example_nodes,
    hours_for,
)
from simulator.importers.imported import Imported, nothing_usable
from simulator.scenario.limits import MAX_AMOUNT, MAX_JOBS, MAX_SECONDS, YEARS
from simulator.scenario.model import DEFAULT_START, Job, Scenario
from simulator.tables import read_text

FIELDS = 18
NUMBER, SUBMIT, RUNTIME, CORES, MEMORY_KB = 0, 1, 3, 4, 6
ASKED_CORES, ESTIMATE, ASKED_MEMORY_KB, STATUS, USER = 7, 8, 9, 10, 11
# A job that was checkpointed has a line for each part, besides the one for the whole.
PARTIAL_RUNS = (2, 3, 4)
DEFAULT_GIB_PER_CORE = 2.0

_HEADER = re.compile(r"^[ \t]*;[ \t]*(UnixStartTime|MaxProcs):[ \t]*(\d{1,10})\b", re.MULTILINE)


@dataclass(frozen=True)
class Log:
    jobs: list[Job]  # whole, however wide, with times from the log's start
    skipped: Counter[str]
    started_at: float | None
    cores: int | None


def import_swf(path: Path, window: Window, consent: Consent, pod_cpu: int) -> Imported:
    log = read_log(path)
    skipped = log.skipped.copy()
    # A log that was cut from a longer one need not begin at 0.
    zero = min((job.submit_s for job in log.jobs), default=0.0) + window.skip_s
    whole = [
        replace(job, submit_s=job.submit_s - zero)
        for job in log.jobs
        if window.takes(job.submit_s - zero, job.runtime_s, skipped)
    ]
    if not any(job.submit_s >= 0 for job in whole):
        raise nothing_usable(path, skipped)
    if (total := sum(math.ceil(job.cpu / pod_cpu) for job in whole)) > MAX_JOBS:
        limit = f"the limit is {MAX_JOBS:,}; take less with --span, or raise --pod-cpu"
        raise UserError(f"{path}: its jobs make {total:,} pods and {limit}")
    jobs = tuple(consent.job(pod) for job in whole for pod in as_pods(job, pod_cpu))
    cores = log.cores or max(job.cpu for job in whole)
    start = (log.started_at or DEFAULT_START) + zero
    scenario = Scenario(
        hours=hours_for(jobs, window),
        start=start if YEARS[0] <= start <= YEARS[1] else DEFAULT_START,
        nodes=example_nodes(cores, 0.0, list(jobs)),
        jobs=jobs,
    )
    notes = consent_notes(jobs, ())
    if wide := sum(job.cpu > pod_cpu for job in whole):
        notes.insert(0, f"Jobs wider than {pod_cpu} cores became pods that start apart: {wide}.")
    return Imported(scenario, skipped, notes, [EXAMPLE_NODES])


def read_log(path: Path) -> Log:
    text = read_text(path)
    jobs: dict[str, Job] = {}
    skipped: Counter[str] = Counter()
    for line in text.splitlines():
        if words := line.partition(";")[0].split():
            job = _job(words)
            if isinstance(job, str):
                skipped[job] += 1
            elif jobs.setdefault(job.name, job) is not job:
                skipped["with the number of an earlier job"] += 1
    header = {name: int(value) for name, value in _HEADER.findall(text)}
    return Log(list(jobs.values()), skipped, header.get("UnixStartTime"), header.get("MaxProcs"))


def as_pods(job: Job, pod_cpu: int) -> list[Job]:
    """Cut a job into pods of at most `pod_cpu` cores, each with its share of the rest."""
    pods = []
    for index in range(math.ceil(job.cpu / pod_cpu)):
        cpu = float(min(pod_cpu, job.cpu - index * pod_cpu))
        share = cpu / job.cpu
        min_cpu = None if job.min_cpu is None else job.min_cpu * share
        name, memory = f"{job.name}-{index}", job.memory_gib * share
        pods.append(replace(job, name=name, cpu=cpu, min_cpu=min_cpu, memory_gib=memory))
    return pods


def _job(words: list[str]) -> Job | str:
    """A job, or why the line gives none. The format writes -1 for what is unknown."""
    if len(words) != FIELDS:
        return f"without exactly {FIELDS} fields"
    try:
        values = [float(word) for word in words[: USER + 1]]
    except ValueError:
        return "with a field that is not a number"
    cores = values[CORES] if values[CORES] > 0 else values[ASKED_CORES]
    kilobytes = values[ASKED_MEMORY_KB] if values[ASKED_MEMORY_KB] > 0 else values[MEMORY_KB]
    memory_gib = cores * (kilobytes / 2**20 if kilobytes > 0 else DEFAULT_GIB_PER_CORE)
    times = (values[SUBMIT], values[RUNTIME], values[ESTIMATE])
    finite = all(map(math.isfinite, values))
    if not finite or max(times) > MAX_SECONDS / 2 or max(cores, memory_gib) > MAX_AMOUNT:
        return "with a value out of range"
    if values[STATUS] in PARTIAL_RUNS:
        return "for a part of a job that has its own line"
    if values[SUBMIT] < 0:
        return "with no submit time"
    if values[RUNTIME] <= 0:
        return "with a run time that is 0 or unknown"
    if cores <= 0:
        return "with no processor count"
    return Job(
        name=f"job-{values[NUMBER]:.0f}",
        owner=f"user-{values[USER]:.0f}" if values[USER] >= 0 else "",
        submit_s=values[SUBMIT],
        runtime_s=values[RUNTIME],
        estimate_s=values[ESTIMATE] if values[ESTIMATE] > 0 else None,
        cpu=cores,
        memory_gib=memory_gib,
    )
