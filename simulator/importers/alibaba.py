"""Alibaba's GPU cluster trace of 2023: a list of Kubernetes pods and a list of nodes."""

import math
from collections import Counter
from pathlib import Path

import numpy as np

from controller.errors import UserError
from policies.model.arrays import Floats
from policies.model.node import DevicePower
from policies.model.pod import Latency
from simulator.importers.assumptions import (
    EXAMPLE_WATTS,
    Consent,
    Window,
    consent_notes,
    example_profile,
    hours_for,
)
from simulator.importers.imported import Imported, nothing_usable
from simulator.scenario.limits import MAX_AMOUNT, MAX_JOBS, MAX_NODES, MAX_SECONDS
from simulator.scenario.model import Job, NodeGroup, Scenario
from simulator.tables import Table, read_table

GPU = "nvidia.com/gpu"
# Rated board power. The trace keeps some models secret.
BUSY_WATTS = {"T4": 70.0, "A10": 150.0, "P100": 250.0, "V100M16": 300.0, "V100M32": 300.0}
OTHER_BUSY_WATTS = 300.0
IDLE_SHARE = 0.15
LATENCIES = {"ls": Latency.HIGH, "be": Latency.LOW}
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu")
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


def _jobs(table: Table, window: Window, skipped: Counter[str]) -> list[Job]:
    cpu, memory, gpus = (_bounded(table, name, MAX_AMOUNT) for name in POD_COLUMNS[1:])
    created, scheduled, deleted = (_bounded(table, name, MAX_SECONDS / 2) for name in TIME_COLUMNS)
    classes = table.texts("qos") if "qos" in table else [""] * len(table)
    zero = float(np.nanmin(created, initial=MAX_SECONDS)) + window.skip_s
    jobs: dict[str, Job] = {}
    for row, name in enumerate(table.texts("name")):
        submit, runtime = float(created[row] - zero), float(deleted[row] - scheduled[row])
        if math.isnan(scheduled[row]):
            skipped["for pods that were never scheduled"] += 1
        elif not name or math.isnan(cpu[row] + memory[row] + submit + runtime):
            skipped["with no name, size, creation time or deletion time"] += 1
        elif runtime <= 0:
            skipped["for pods that never ran"] += 1
        elif name in jobs:
            skipped["with the name of an earlier pod"] += 1
        elif window.takes(submit, runtime, skipped):
            jobs[name] = Job(
                name=name,
                owner=classes[row],
                submit_s=submit,
                runtime_s=runtime,
                cpu=float(cpu[row]) / 1000,
                memory_gib=float(memory[row]) / 1024,
                latency=LATENCIES.get(classes[row].lower()),
                extended={GPU: float(gpus[row])} if gpus[row] > 0 else {},
            )
    return list(jobs.values())


def _node_groups(path: Path, skipped: Counter[str]) -> tuple[NodeGroup, ...]:
    table = read_table(path, required=("cpu_milli", "memory_mib", "gpu"))
    cpu, memory = (
        _bounded(table, "cpu_milli", MAX_AMOUNT),
        _bounded(table, "memory_mib", MAX_AMOUNT),
    )
    gpus = np.nan_to_num(_bounded(table, "gpu", MAX_AMOUNT))
    models = table.texts("model") if "model" in table else [""] * len(table)
    shapes: Counter[tuple[float, float, float, str]] = Counter()
    for row, model in enumerate(models):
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
    busy = BUSY_WATTS.get(model, OTHER_BUSY_WATTS)
    profile = example_profile(cpu, (DevicePower(GPU, round(busy * IDLE_SHARE), busy),))
    return NodeGroup(f"{name}-{gpus:.12g}x{model}", number, cpu, memory_gib, profile, {GPU: gpus})


def _bounded(table: Table, column: str, most: float) -> Floats:
    values = table.numbers(column, math.nan)
    table.require(column, ~((values < 0) | (values > most)), "is out of range")
    return values
