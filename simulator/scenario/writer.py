"""Writes a Scenario as the files that the reader reads."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import yaml
from pydantic.alias_generators import to_camel

from controller.api.base import format_duration
from controller.kube.times import timestamp
from policies.model.envelope import Objective
from simulator.scenario.cells import format_number, format_phases, format_resources
from simulator.scenario.model import GRID_ONLY, Announced, Job, NodeGroup, Scenario, Service
from simulator.scenario.reader import SETTINGS_FILE

Rows = Iterator[Sequence[object]]

_SERVICE_COLUMNS = ("name", "cpu", "min_cpu", "memory_gib")
_JOB_COLUMNS = (
    *("name", "owner", "submit_s", "due_s", "cpu", "min_cpu", "memory_gib"),
    *("estimate_s", "phases", "interruptible", "runtime_s"),
)
# Written only if some row has a value: the field, then its column.
_RARE_COLUMNS = {"priority": "priority", "latency": "latency", "extended": "resources"}


def write_scenario(scenario: Scenario, folder: Path) -> None:
    write_tables(scenario, folder)
    (folder / SETTINGS_FILE).write_text(settings_text(scenario), encoding="utf-8")


def table_names(scenario: Scenario) -> list[str]:
    """The tables that a scenario has. Each is written as `<name>.csv`."""
    present = {
        "supply": scenario.supply is not GRID_ONLY,
        "services": scenario.services,
        "usage": scenario.usage,
        "jobs": scenario.jobs,
    }
    return [name for name, content in present.items() if content]


def write_tables(scenario: Scenario, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in table_names(scenario):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            rows = (map(_cell, row) for row in _ROWS[name](scenario))
            csv.writer(file, lineterminator="\n").writerows(rows)


def settings_text(scenario: Scenario) -> str:
    """The cluster and the site. Rules for policies, such as `nodePower`, are the user's to add."""
    settings: dict[str, Any] = {
        "start": timestamp(scenario.start),
        "hours": scenario.hours,
        "pue": scenario.pue,
        "nodes": [_group(group) for group in scenario.nodes],
    }
    if grid := _grid(scenario):
        settings["grid"] = grid
    if scenario.objective is not Objective.GRID_ENERGY:
        settings["objective"] = scenario.objective.value
    if scenario.battery:
        settings["battery"] = _camel(scenario.battery) | {"initialWh": scenario.battery_initial_wh}
    if scenario.room:
        settings["room"] = _camel(scenario.room)
    settings |= {name: f"{name}.csv" for name in table_names(scenario)}
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, width=100)


def _grid(scenario: Scenario) -> dict[str, Any]:
    grid: dict[str, Any] = {}
    if math.isfinite(scenario.grid_limit_watts):
        grid["limitWatts"] = scenario.grid_limit_watts
    if scenario.demand_charge_per_kw is not None:
        grid["demandCharge"] = {"perKW": scenario.demand_charge_per_kw}
    if scenario.curtailments:
        grid["curtailments"] = [_curtailment(each) for each in scenario.curtailments]
    return grid


def _curtailment(told: Announced) -> dict[str, Any]:
    window = told.window
    described = {
        "name": window.name,
        "from": timestamp(window.start),
        "until": timestamp(window.end),
        "limitWatts": window.limit_watts,
        "evictBelowPriority": window.evict_below_priority,
        "notice": format_duration(window.start - told.at) if math.isfinite(told.at) else None,
    }
    return {key: value for key, value in described.items() if value is not None}


def _group(group: NodeGroup) -> dict[str, Any]:
    profile = group.profile
    described: dict[str, Any] = {
        "name": group.name,
        "count": group.count,
        "cpu": group.cpu,
        "memoryGiB": group.memory_gib,
        "watts": list(profile.watts),
        "offWatts": profile.off_watts,
        "boot": {"seconds": profile.boot_seconds, "watts": profile.boot_watts},
        "shutdown": {"seconds": profile.shutdown_seconds, "watts": profile.shutdown_watts},
    }
    if group.max_pods != 110:
        described["maxPods"] = group.max_pods
    if group.extended:
        described["resources"] = dict(group.extended)
    if profile.min_cap_watts is not None:
        described["powerCap"] = {"minWatts": profile.min_cap_watts}
    if profile.devices:
        described["devices"] = [_camel(device) for device in profile.devices]
    return described


def _camel(value: Any) -> dict[str, Any]:
    return {to_camel(name): each for name, each in asdict(value).items()}


def _pod_rows(pods: Iterable[Job | Service], columns: Sequence[str]) -> Rows:
    rare = [name for name in _RARE_COLUMNS if any(getattr(pod, name) for pod in pods)]
    yield [*columns, *(_RARE_COLUMNS[name] for name in rare)]
    for pod in pods:
        yield [getattr(pod, name) for name in (*columns, *rare)]


def _job_rows(scenario: Scenario) -> Rows:
    columns = list(_JOB_COLUMNS)
    if any(job.device_share != 1 for job in scenario.jobs):
        columns += ["device_share"]
    if any(job.completions > 1 for job in scenario.jobs):
        columns += ["completions", "parallelism", "gang"]
    return _pod_rows(scenario.jobs, columns)


def _usage_rows(scenario: Scenario) -> Rows:
    yield ["time_s", *(service.name for service in scenario.services)]
    usage = scenario.wanted
    for time, cores in zip(usage.times_s.tolist(), usage.cores, strict=True):
        yield [time, *cores.tolist()]


def _supply_rows(scenario: Scenario) -> Rows:
    columns = {each.name: getattr(scenario.supply, each.name) for each in fields(scenario.supply)}
    given = {name: values.tolist() for name, values in columns.items() if values is not None}
    yield ["time_s", *list(given)[1:]]
    yield from zip(*given.values(), strict=True)


_ROWS: dict[str, Callable[[Scenario], Rows]] = {
    "supply": _supply_rows,
    "services": lambda scenario: _pod_rows(scenario.services, _SERVICE_COLUMNS),
    "usage": _usage_rows,
    "jobs": _job_rows,
}


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return format_number(value)
        case tuple():
            return format_phases(value)
        case dict():
            return format_resources(value)
    return value
