"""What every importer gives, and how it joins the scenario in a folder."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from controller.errors import UserError
from policies.model.wording import count
from simulator.scenario.model import Scenario
from simulator.scenario.reader import SETTINGS_FILE, read_settings
from simulator.scenario.writer import settings_text, table_names, write_tables


@dataclass(frozen=True)
class Imported:
    scenario: Scenario
    skipped: Counter[str]  # rows, by the words that complete "12 rows ..."
    notes: list[str] = field(default_factory=list)  # what was assumed about the work
    node_notes: list[str] = field(default_factory=list)  # and about the nodes


def nothing_usable(source: object, skipped: Counter[str]) -> UserError:
    causes = ", ".join(f"{rows:,} {cause}" for cause, rows in skipped.most_common())
    return UserError(f"{source}: has no usable rows" + (f" ({causes})" if causes else ""))


def save(imported: Imported, folder: Path, overwrite: bool) -> list[str]:
    """Write the tables, and name them in scenario.yaml. Returns the lines that say what was done.

    A scenario.yaml that is already there keeps its nodes, its settings and its comments.
    """
    scenario, settings_file = imported.scenario, folder / SETTINGS_FILE
    names = table_names(scenario)
    taken = [f"{name}.csv" for name in names if (folder / f"{name}.csv").exists()]
    if taken and not overwrite:
        raise UserError(f"{folder} already has {' and '.join(taken)}; --overwrite replaces tables")
    lines = [f"Wrote {_contents(scenario)} to {folder}.", *_skipped(imported.skipped)]
    if settings_file.exists():
        text, remarks = _extended(settings_file, names)
    else:
        comments = "".join(f"# {note}\n" for note in imported.node_notes)
        text, remarks = comments + settings_text(scenario), imported.node_notes
    write_tables(scenario, folder)
    settings_file.write_text(text, encoding="utf-8")
    return [*lines, *imported.notes, *remarks]


def _contents(scenario: Scenario) -> str:
    to_run = len(scenario.jobs_to_run())
    parts = [count(to_run, "job") if scenario.jobs else ""]
    if history := sum(job.submit_s < 0 for job in scenario.jobs):
        parts.append(f"{history} more as history")
    if scenario.services:
        parts.append(count(len(scenario.services), "service"))
    if scenario.usage:
        parts.append(f"{count(len(scenario.usage.times_s), 'row')} of usage")
    if "supply" in table_names(scenario):
        parts.append(f"{count(len(scenario.supply.times_s), 'row')} of supply")
    return ", ".join(filter(None, parts)) or "no tables"


def _skipped(skipped: Counter[str]) -> list[str]:
    causes = [f"  {rows:>7} {cause}" for cause, rows in skipped.most_common() if rows]
    return [f"Skipped {count(skipped.total(), 'row')}{':' if causes else '.'}", *causes]


def _extended(settings_file: Path, names: list[str]) -> tuple[str, list[str]]:
    settings = read_settings(settings_file)
    text = settings_file.read_text(encoding="utf-8")
    absent = {name: f"{name}.csv" for name in names if name not in settings.model_fields_set}
    longer = text.rstrip("\n") + "\n" + (yaml.safe_dump(absent, sort_keys=False) if absent else "")
    remarks = [f"Kept the start, the {settings.hours:g} hours and the nodes of {settings_file}."]
    try:
        named = yaml.safe_load(longer)
    except yaml.YAMLError:  # it is written in a style to which lines cannot be added
        longer, named = text, yaml.safe_load(text)
    for name in names:
        if named.get(name) != f"{name}.csv":
            remarks.append(f"To use the new table, set `{name}: {name}.csv` there.")
    return longer, remarks
