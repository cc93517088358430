"""Writes a replay's figures and actions to files."""

import csv
import json
from pathlib import Path

from simulator.replay.result import Logged, Result


def write_result(result: Result, folder: Path) -> None:
    """Write summary.json and actions.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    summary = {key: value and round(value, 6) for key, value in result.summary.items()}
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    with (folder / "actions.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        capped = any(each.action == "cap" for each in result.actions)
        columns = len(Logged._fields) if capped else Logged._fields.index("cap_watts")
        writer.writerow(Logged._fields[:columns])
        writer.writerows(each[:columns] for each in result.actions)
