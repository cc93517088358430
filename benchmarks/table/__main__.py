"""Run what some tables of docs/benchmarks.md need, and rewrite them.

    python -m benchmarks.table SCENARIO... [--tables NAME...] [--referee REFEREE.py]

A run whose figures are in the --keep folder is not repeated, so empty it after a change. The
referee is run as `REFEREE.py scenario.yaml actions.csv` and prints JSON. Exits 1 if a run fails,
or if the referee refuses an action or a figure differs by more than 0.5%.
"""

import argparse
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.table.runs import Figures, Run
from benchmarks.table.tables import TABLES, Tables

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"


def needed(scenarios: list[Path], names: list[str]) -> list[Run]:
    asked: dict[Run, Figures | None] = {}
    for name in names:
        TABLES[name](Tables(scenarios, asked.setdefault))
    return list(asked)


def rewrite(page: str, tables: dict[str, str]) -> str:
    for name, table in tables.items():
        marked = re.compile(rf"(<!-- table: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        page = marked.sub(lambda found, table=table: f"{found[1]}{table}\n{found[2]}", page)
    return page


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", type=Path, nargs="+")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES)[:3])
    parser.add_argument("--referee", type=Path)
    parser.add_argument("--keep", type=Path, default=Path("out/table"))
    parser.add_argument("--only", default="", help="make only the runs whose names match this")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()

    given.keep.mkdir(parents=True, exist_ok=True)
    runs = needed(given.scenarios, given.tables)
    missing = [run for run in runs if not run.kept(given.keep) and re.search(given.only, run.name)]
    problems = []
    with ProcessPoolExecutor(given.processes) as pool:
        started = {run: pool.submit(run.make, given.keep, given.referee) for run in missing}
        for count, (run, future) in enumerate(started.items(), 1):
            if error := future.exception():
                problems.append(f"{run.name} failed: {error!r}")
            print(f"{count}/{len(missing)} {run.name} {error or ''}", flush=True)
    for run in runs:
        problems += [f"{run.name}: {it}" for it in (run.kept(given.keep) or {}).get("referee", ())]
    kept = Tables(given.scenarios, lambda run: run.kept(given.keep))
    tables = {name: TABLES[name](kept) for name in given.tables}
    PAGE.write_text(rewrite(PAGE.read_text(), tables))
    print("\n".join(problems), file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
