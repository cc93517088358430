"""Alibaba's GPU cluster trace of 2023: a list of Kubernetes pods and a list of nodes."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from controller.errors import UserError
from controller.tables import Table, read_table
from policies.model.pod import Latency
from simulator.importers.assumptions import (
    EXAMPLE_WATTS,
    GPU,
    GPU_WATTS,
    Consent,
    Window,
    consent_notes,
    example_profile,
    hours_for,
)
from simulator.importers.imported import Imported, nothing_usable
from simulator.importers.joblog import in_window, jobs_of, without
from simulator.scenario.limits import MAX_AMOUNT, MAX_JOBS, MAX_NODES, MAX_SECONDS
from simulator.scenario.model import Job, NodeGroup, Scenario

# Rated board power. The trace keeps some models secret.
BUSY_WATTS = {"T4": 70.0, "A10": 150.0, "P100": 250.0, "V100M16": 300.0, "V100M32": 300.0}
LATENCIES = {"ls": Latency.HIGH, "be": Latency.LOW}
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")
NODE_COLUMNS = ("cpu_milli", "memory_mib", "gpu")
TIME_COLUMNS = ("creation_time", "scheduled_time", "deletion_time")


def import_alibaba(pods: Path, nodes: Path, window: Window, consent: Consent) -> Imported:
    skipped: Counter[str] = Counter()
    groups = _node_groups(nodes, skipped)
    table = read_table(pods, required=(*POD_COLUMNS, *TIME_COLUMNS))
    if len(table) > MAX_JOBS:
        raise UserError(f"{pods}: has {len(table):,} pods; the limit is {MAX_JOBS:,}")
    jobs = tuple(consent.job(job) for job in _jobs(table, window, skipped))
    if not any(job.submit_s >= 0 for job in jobs):
        raise nothing_usable(pods, skipped)
    notes = [
        "A pod that shared a GPU takes a whole one, and any model of GPU will do.",
        "The trace has no estimates and no CPU use: each pod uses all that it requests.",
        *consent_notes(jobs, ()),
    ]
    scenario = Scenario(hours=hours_for(jobs, window), nodes=groups, jobs=jobs)
    return Imported(scenario, skipped, notes, [EXAMPLE_WATTS])


def _jobs(table: Table, window: Window, skipped: Counter[str]) -> Iterator[Job]:
    cpu, memory, gpus = (table.amounts(name, MAX_AMOUNT, math.nan) for name in POD_COLUMNS[1:])
    times = (table.amounts(name, MAX_SECONDS / 2, math.nan) for name in TIME_COLUMNS)
    created, scheduled, deleted = times
    classes = table.texts("qos", "")
    rows = pd.DataFrame({"name": table.texts("name"), "owner": classes}).assign(
        submit_s=created - np.nanmin(created, initial=MAX_SECONDS) - window.skip_s,
        runtime_s=deleted - scheduled,
        cpu=cpu / 1000,
        memory_gib=memory / 1024,
        gpus=gpus,
    )
    lacking = (rows["name"] == "") | np.isnan(cpu + memory + created + deleted)
    causes = {
        "for pods that were never scheduled": np.isnan(scheduled),
        "with no name, size, creation time or deletion time": lacking,
        "for pods that never ran": deleted <= scheduled,
    }
    rows = in_window(without(rows, causes, skipped), window, skipped)
    rows = without(rows, {"with the name of an earlier pod": rows["name"].duplicated()}, skipped)
    return (replace(job, latency=LATENCIES.get(job.owner.lower())) for job in jobs_of(rows))


def _node_groups(path: Path, skipped: Counter[str]) -> tuple[NodeGroup, ...]:
    table = read_table(path, required=NODE_COLUMNS)
    cpu, memory, gpus = (table.amounts(name, MAX_AMOUNT, 0) for name in NODE_COLUMNS)
    shapes: Counter[tuple[float, float, float, str]] = Counter()
    for row, model in enumerate(table.texts("model", "")):
        if cpu[row] >= 1 and memory[row] > 0:
            shape = (float(cpu[row]) / 1000, float(memory[row]) / 1024, float(gpus[row]))
            shapes[*shape, model.upper()[:40] if gpus[row] else ""] += 1
        else:
            skipped["for nodes with no CPU or memory"] += 1
    if not shapes:
        raise nothing_usable(path, skipped)
    if shapes.total() > MAX_NODES:
        raise UserError(f"{path}: has {shapes.total():,} nodes; the limit is {MAX_NODES:,}")
    return tuple(_group(number, *shape) for shape, number in shapes.most_common())


def _group(number: int, cpu: float, memory_gib: float, gpus: float, model: str) -> NodeGroup:
    name = f"{cpu:.12g}c-{memory_gib:.12g}g"
    if not gpus:
        return NodeGroup(name, number, cpu, memory_gib, example_profile(cpu))
    profile = example_profile(cpu, BUSY_WATTS.get(model, GPU_WATTS))
    return NodeGroup(f"{name}-{gpus:.12g}x{model}", number, cpu, memory_gib, profile, {GPU: gpus})
