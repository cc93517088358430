"""Reads a scenario's four tables. Every refusal names the file, the line and the column."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from controller.errors import UserError
from controller.files import quoted
from controller.tables import Table, read_table
from policies.model.arrays import Floats
from simulator.scenario.cells import parse_flag, parse_latency, parse_phases, parse_resources
from simulator.scenario.limits import MAX_AMOUNT, MAX_JOBS, MAX_SECONDS, MAX_SERVICES
from simulator.scenario.model import Job, Service, Supply, Usage


def read_services(path: Path) -> tuple[Service, ...]:
    table = read_table(path, required=("name", "cpu", "memory_gib"))
    _limit_rows(table, MAX_SERVICES, "services")
    columns = _pod_columns(table, taken=())
    return tuple(Service(**row) for row in _by_row(columns))


def read_jobs(path: Path, service_names: Collection[str] = ()) -> tuple[Job, ...]:
    table = read_table(path, required=("name", "submit_s", "cpu", "memory_gib", "runtime_s"))
    _limit_rows(table, MAX_JOBS, "jobs")
    runtime, estimate = _seconds(table, "runtime_s"), _seconds(table, "estimate_s", math.nan)
    table.require("runtime_s", runtime >= 0, "must not be negative")
    table.require("estimate_s", ~(estimate < 0), "must not be negative")
    device_share = table.amounts("device_share", MAX_AMOUNT, 1.0)
    table.require("device_share", device_share <= 2, "is a share of busyWatts, and at most 2")
    columns = _pod_columns(table, taken=service_names) | {
        "owner": table.parsed("owner", str),
        "submit_s": _seconds(table, "submit_s").tolist(),
        "due_s": _or_none(_seconds(table, "due_s", math.nan)),
        "runtime_s": runtime.tolist(),
        "estimate_s": [seconds or None for seconds in _or_none(estimate)],
        "device_share": device_share.tolist(),
        "phases": table.parsed("phases", parse_phases),
        "interruptible": table.parsed("interruptible", parse_flag),
        "gang": table.parsed("gang", parse_flag),
    }
    jobs = tuple(Job(**row) for row in _by_row(columns | _pod_counts(table)))
    taken = {*service_names, *columns["name"]}
    for row, job in enumerate(jobs):
        if job.completions > 1 and (clash := taken.intersection(each.name for each in job.runs())):
            fault = f"has a pod {quoted(min(clash))}, which is the name of another job or service"
            raise table.error(row, "name", fault)
    return jobs


def _pod_counts(table: Table) -> dict[str, list[Any]]:
    """Either of the two columns is as large as the other unless it is given."""
    given = {name: table.numbers(name, math.nan) for name in ("completions", "parallelism")}
    for name, counts in given.items():
        whole = (counts == counts.round()) & (counts >= 1) & (counts <= MAX_JOBS)
        table.require(name, whole | np.isnan(counts), f"must be a whole number, 1 to {MAX_JOBS:,}")
    completions, parallelism = given.values()
    completions = np.nan_to_num(np.where(np.isnan(completions), parallelism, completions), nan=1)
    if (pods := int(completions.sum())) > MAX_JOBS:
        raise UserError(f"{table.source}: has {pods:,} completions; the limit is {MAX_JOBS:,}")
    return {
        "completions": completions.astype(int).tolist(),
        "parallelism": np.fmin(parallelism, completions).astype(int).tolist(),
    }


def read_usage(path: Path, services: Sequence[Service]) -> Usage:
    table = read_table(path, required=("time_s",))
    times = _times(table)
    cores = np.zeros((len(table), len(services)))
    for position, service in enumerate(services):
        cores[:, position] = table.amounts(service.name, MAX_AMOUNT)
    order = times.argsort()
    return Usage(times[order], cores[order])


def read_supply(path: Path) -> Supply:
    table = read_table(path, required=("time_s", "renewable_watts"))
    times = _times(table)
    order = times.argsort()
    columns = {"renewable_watts": table.amounts("renewable_watts", MAX_AMOUNT)}
    for name in ("forecast_watts", "carbon_g_per_kwh", "forecast_carbon_g_per_kwh"):
        if any(table.texts(name, "")):
            columns[name] = table.amounts(name, MAX_AMOUNT)
    for name in ("price_per_kwh", "forecast_price_per_kwh"):
        if any(table.texts(name, "")):
            columns[name] = table.numbers(name)
            table.require(name, abs(columns[name]) <= MAX_AMOUNT, "is too large")
    return Supply(times[order], **{name: values[order] for name, values in columns.items()})


def _pod_columns(table: Table, taken: Collection[str]) -> dict[str, list[Any]]:
    cpu, min_cpu = table.amounts("cpu", MAX_AMOUNT), table.amounts("min_cpu", MAX_AMOUNT, math.nan)
    table.require("min_cpu", ~(min_cpu > cpu), "must not exceed cpu")
    priority = table.numbers("priority", 0)
    whole = (priority == priority.round()) & (abs(priority) < 2**31)
    table.require("priority", whole, "must be a whole number of 32 bits")
    return {
        "name": _names(table, taken),
        "cpu": cpu.tolist(),
        "min_cpu": _or_none(min_cpu),
        "memory_gib": table.amounts("memory_gib", MAX_AMOUNT).tolist(),
        "priority": priority.astype(int).tolist(),
        "latency": table.parsed("latency", parse_latency),
        "extended": table.parsed("resources", parse_resources),
    }


def _by_row(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _limit_rows(table: Table, limit: int, noun: str) -> None:
    if len(table) > limit:
        raise UserError(f"{table.source}: has {len(table):,} {noun}; the limit is {limit:,}")


def _names(table: Table, taken: Collection[str]) -> list[str]:
    names, seen = table.texts("name"), set(taken)
    for row, name in enumerate(names):
        if not name:
            raise table.error(row, "name", "is empty")
        if name in seen:
            raise table.error(row, "name", f"{quoted(name)} is the name of another job or service")
        seen.add(name)
    return names


def _seconds(table: Table, column: str, missing: float | None = None) -> Floats:
    values = table.numbers(column, missing)
    expectation = "is more than ten years; times are seconds from the scenario's start"
    table.require(column, ~(abs(values) > MAX_SECONDS), expectation)
    return values


def _times(table: Table) -> Floats:
    """The rows may come in any order, but one must hold at the start."""
    if not len(table):
        raise UserError(f"{table.source}: has no rows")
    times = _seconds(table, "time_s")
    first_of_its_time = np.zeros(len(table), dtype=bool)
    first_of_its_time[np.unique(times, return_index=True)[1]] = True
    table.require("time_s", first_of_its_time, "is the time of an earlier row too")
    if times.min() > 0:
        raise table.error(int(times.argmin()), "time_s", "the earliest row must be at 0 or before")
    return times


def _or_none(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
