"""Whether an independent referee accepts a run's actions and agrees with its figures."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

from simulator.replay.output import write_result
from simulator.replay.result import Result

TOLERANCE = 0.005
PRINTED_TO = 1e-5  # the referee rounds its figures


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
