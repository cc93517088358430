"""Check that an independent referee accepts each policy's actions and agrees with its figures.

    python -m benchmarks.referee_check REFEREE.py SCENARIO... [--policy P]...

The referee is run as `REFEREE.py scenario.yaml actions.csv` and prints JSON. Exits 1 if it
refuses an action or a figure differs by more than 0.5%.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from policies.presets import PRESETS
from simulator.replay.output import write_result
from simulator.replay.result import Result
from simulator.replay.run import replay_preset
from simulator.scenario.reader import SETTINGS_FILE, read_scenario

TOLERANCE = 0.005
PRINTED_TO = 1e-5  # the referee rounds its figures
SHOWN = ("grid_kwh", "over_limit_kwh", "jobs_on_time", "jobs_unfinished", "service_qos")


def disagreements(referee: Path, scenario: Path, result: Result) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_result(result, Path(folder))
        command = [sys.executable, str(referee), str(scenario), f"{folder}/actions.csv"]
        verdict = subprocess.run(command, capture_output=True, text=True, check=False)
    if verdict.returncode:
        return [f"refused: {(verdict.stderr or verdict.stdout).strip().splitlines()[-1]}"]
    problems = []
    for key, theirs in json.loads(verdict.stdout).items():
        ours = result.summary.get(key)
        if ours is None or not math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=PRINTED_TO):
            problems.append(f"{key} is {ours} here and {theirs} there")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("referee", type=Path)
    parser.add_argument("scenarios", type=Path, nargs="+")
    parser.add_argument("--policy", action="append", choices=PRESETS, help="default: every one")
    arguments = parser.parse_args()

    failed = False
    print(f"| scenario | policy | {' | '.join(SHOWN)} | CPU s | referee |")
    print("|---" * (len(SHOWN) + 4) + "|")
    for path in arguments.scenarios:
        path = path / SETTINGS_FILE if path.is_dir() else path
        scenario = read_scenario(path)
        for policy in arguments.policy or PRESETS:
            began = time.process_time()
            result = replay_preset(scenario, policy)
            seconds = time.process_time() - began
            problems = disagreements(arguments.referee, path, result)
            failed |= bool(problems)
            figures = [f"{result.summary[key]:.5g}" for key in SHOWN]
            verdict = "; ".join(problems) or "agrees"
            cells = [scenario.name, policy, *figures, f"{seconds:.1f}", verdict]
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
