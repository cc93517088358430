"""What the logs of batch systems share: whole jobs, which are cut into pods for example nodes."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from controller.errors import UserError
from simulator.importers.assumptions import (
    EXAMPLE_NODES,
    GPU,
    Consent,
    Window,
    consent_notes,
    example_nodes,
    hours_for,
)
from simulator.importers.imported import Imported, nothing_usable
from simulator.scenario.limits import MAX_AMOUNT, MAX_JOBS, MAX_SECONDS, YEARS
from simulator.scenario.model import DEFAULT_START, Job, Scenario

DEFAULT_GIB_PER_CORE = 2.0


@dataclass(frozen=True, eq=False)
class Log:
    """Its rows have a column for each field of a Job that the log knows, and one of `gpus`."""

    source: str
    rows: pd.DataFrame
    skipped: Counter[str]
    started_at: float | None  # the Unix time from which `submit_s` counts
    cores: float | None  # of the machine
    gpus: float = 0.0

    @cached_property
    def jobs(self) -> list[Job]:
        return list(jobs_of(self.rows))


def without(rows: pd.DataFrame, causes: Mapping[str, Any], skipped: Counter[str]) -> pd.DataFrame:
    """Drop the rows that a mask marks, and count each under the first cause that does."""
    kept = pd.Series(True, rows.index)
    for cause, marked in causes.items():
        skipped += Counter({cause: int((kept & marked).sum())})
        kept &= ~marked
    return rows[kept]


def usable(rows: pd.DataFrame, skipped: Counter[str]) -> pd.DataFrame:
    """Those that make a job, with what is unknown filled in."""
    memory = rows["memory_gib"].where(rows["memory_gib"] > 0, DEFAULT_GIB_PER_CORE * rows["cpu"])
    rows = rows.assign(memory_gib=memory)
    too_long = rows[["submit_s", "runtime_s", "estimate_s"]].gt(MAX_SECONDS / 2).any(axis=1)
    too_large = rows[["cpu", "memory_gib", "gpus"]].gt(MAX_AMOUNT).any(axis=1)
    causes = {
        "with a value out of range": too_long | too_large,
        "with no submit time": ~(rows["submit_s"] >= 0),
        "with a run time that is 0 or unknown": ~(rows["runtime_s"] > 0),
        "with no processor count": ~(rows["cpu"] > 0),
    }
    rows = without(rows, causes, skipped)
    return without(rows, {"with the number of an earlier job": rows["name"].duplicated()}, skipped)


def jobs_of(rows: pd.DataFrame) -> Iterator[Job]:
    for values in rows.itertuples(index=False):
        row = dict(zip(rows.columns.tolist(), values, strict=True))
        gpus, estimate_s = row.pop("gpus"), row.pop("estimate_s", 0)
        extended = {GPU: gpus} if gpus > 0 else {}
        yield Job(**row, estimate_s=estimate_s if estimate_s > 0 else None, extended=extended)


def import_log(log: Log, window: Window, consent: Consent, pod_cpu: int) -> Imported:
    skipped = log.skipped.copy()
    # A log that was cut from a longer one need not begin at 0.
    zero = float(log.rows["submit_s"].min()) + window.skip_s
    rows = in_window(log.rows.assign(submit_s=log.rows["submit_s"] - zero), window, skipped)
    if not (rows["submit_s"] >= 0).any():
        raise nothing_usable(log.source, skipped)
    if (total := sum(math.ceil(cpu / pod_cpu) for cpu in rows["cpu"])) > MAX_JOBS:
        limit = f"the limit is {MAX_JOBS:,}; take less with --span, or raise --pod-cpu"
        raise UserError(f"{log.source}: its jobs make {total:,} pods and {limit}")
    jobs = tuple(consent.job(pod) for job in jobs_of(rows) for pod in as_pods(job, pod_cpu))
    start = (log.started_at or DEFAULT_START) + zero
    scenario = Scenario(
        hours=hours_for(jobs, window),
        start=start if YEARS[0] <= start <= YEARS[1] else DEFAULT_START,
        nodes=example_nodes(log.cores or float(rows["cpu"].max()), 0.0, list(jobs), log.gpus),
        jobs=jobs,
    )
    notes = consent_notes(jobs, ())
    if wide := (rows["cpu"] > pod_cpu).sum():
        notes.insert(0, f"Jobs wider than {pod_cpu} cores became pods that start apart: {wide}.")
    return Imported(scenario, skipped, notes, [EXAMPLE_NODES])


def in_window(rows: pd.DataFrame, window: Window, skipped: Counter[str]) -> pd.DataFrame:
    times = zip(rows["submit_s"].tolist(), rows["runtime_s"].tolist(), strict=True)
    return rows.loc[[window.takes(submit_s, runtime_s, skipped) for submit_s, runtime_s in times]]


def as_pods(job: Job, pod_cpu: int) -> list[Job]:
    """Cut a job into pods of at most `pod_cpu` cores, each with its share of the rest."""
    number, pods = math.ceil(job.cpu / pod_cpu), []
    for index in range(number):
        cpu = float(min(pod_cpu, job.cpu - index * pod_cpu))
        share = cpu / job.cpu
        gpus = (job.extended.get(GPU, 0) + number - 1 - index) // number  # whole, and dealt in turn
        pod = replace(
            job,
            name=f"{job.name}-{index}",
            cpu=cpu,
            min_cpu=None if job.min_cpu is None else job.min_cpu * share,
            memory_gib=job.memory_gib * share,
            extended={GPU: gpus} if gpus else {},
        )
        pods.append(pod)
    return pods
