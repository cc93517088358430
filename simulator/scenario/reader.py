"""Reads scenario.yaml and the tables that it names."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from controller.api.base import first_problem
from controller.errors import UserError
from controller.files import Limits, read_text, refuse_yaml_bombs
from policies.model.envelope import Objective, Prices
from simulator.scenario import tables
from simulator.scenario.limits import MAX_SETTINGS_BYTES
from simulator.scenario.model import GRID_ONLY, Scenario
from simulator.scenario.settings import Settings

SETTINGS_FILE = "scenario.yaml"
RATE_COLUMNS = {Objective.CARBON: "carbon_g_per_kwh", Objective.COST: "price_per_kwh"}


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, of which PyYAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return mapping


def read_scenario(path: Path, objective: Objective | None = None) -> Scenario:
    """`path` is a scenario.yaml, or the folder that holds one. `objective` replaces its own."""
    path = path / SETTINGS_FILE if path.is_dir() else path
    settings, folder = read_settings(path), path.parent
    if settings.usage and not settings.services:
        raise UserError(f"{path}: names a usage table but no services table")
    services = tables.read_services(folder / settings.services) if settings.services else ()
    names = {service.name for service in services}
    limit, charge = settings.grid.limit_watts, settings.grid.demand_charge
    scenario = Scenario(
        name=settings.name or (folder.resolve().name if path.name == SETTINGS_FILE else path.stem),
        start=settings.start.timestamp(),
        hours=settings.hours,
        pue=settings.pue,
        nodes=tuple(group.value() for group in settings.nodes),
        grid_limit_watts=math.inf if limit is None else limit,
        curtailments=settings.curtailments(),
        demand_charge_per_kw=charge.per_kw if charge else None,
        battery=settings.battery.value() if settings.battery else None,
        battery_initial_wh=settings.battery.initial_wh if settings.battery else 0.0,
        node_power=settings.node_power_given(),
        prices=Prices(**dict(settings.prices)),
        precedence=settings.precedence,
        thermal=settings.thermal.value(),
        room=settings.room.value() if settings.room else None,
        services=services,
        jobs=tables.read_jobs(folder / settings.jobs, names) if settings.jobs else (),
        usage=tables.read_usage(folder / settings.usage, services) if settings.usage else None,
        supply=tables.read_supply(folder / settings.supply) if settings.supply else GRID_ONLY,
    )
    return with_objective(scenario, objective or settings.objective)


def with_objective(scenario: Scenario, objective: Objective) -> Scenario:
    column = RATE_COLUMNS.get(objective)
    if column and getattr(scenario.supply, column) is None:
        raise UserError(f"the objective {objective} needs the column {column} in the supply table")
    return replace(scenario, objective=objective)


def read_settings(path: Path) -> Settings:
    text = read_text(path, Limits(MAX_SETTINGS_BYTES))
    try:
        refuse_yaml_bombs(text)
        raw = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise UserError(f"{_where(path, error.problem_mark)}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: is not YAML: {str(error).splitlines()[0]}") from error
    if not isinstance(raw, dict):
        raise UserError(f"{path}: is not a scenario, which has start, hours and nodes")
    try:
        return Settings.model_validate(raw)
    except ValidationError as error:
        mark = _mark(yaml.compose(text, yaml.SafeLoader), error.errors()[0]["loc"])
        raise UserError(f"{_where(path, mark)}: {first_problem(error)}") from error


def _where(path: Path, mark: yaml.Mark | None) -> str:
    return f"{path}, line {mark.line + 1}, column {mark.column + 1}" if mark else str(path)


def _mark(node: yaml.Node | None, keys: Sequence[int | str]) -> yaml.Mark | None:
    """Where a field is written, or what should have held it."""
    for key in keys:
        children: dict[int | str, yaml.Node] = {}
        if isinstance(node, yaml.MappingNode):
            children = {str(name.value): value for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = dict(enumerate(node.value))
        if key not in children:
            break
        node = children[key]
    return node.start_mark if node else None
