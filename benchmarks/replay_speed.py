"""How long a replay takes beside a referee's, and how that grows with the cluster.

    python -m benchmarks.replay_speed REFEREE.py SCENARIO [--policy autoscale] [--runs 3]

Each figure is the least of several runs of a whole process, start-up and reading included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simulator.scenario.model import Scenario, Usage
from simulator.scenario.reader import SETTINGS_FILE, read_scenario
from simulator.scenario.writer import write_scenario

SCALE = 10
# Each copy of a job comes this much later than the last, so that copies do not end in one step.
COPIES_APART_SECONDS = 97


class Cost(NamedTuple):
    cpu_seconds: float  # of all its processes
    wall_seconds: float
    megabytes: float  # of its largest process


def cost_of(arguments: list[object], runs: int) -> Cost:
    costs = []
    for _ in range(runs):
        began = time.monotonic()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        seconds = used.ru_utime + used.ru_stime
        costs.append(Cost(seconds, time.monotonic() - began, used.ru_maxrss / 1024))
    return Cost(*map(min, zip(*costs, strict=True)))


def scaled(scenario: Scenario) -> Scenario:
    jobs = []
    for copy in range(SCALE):
        for job in scenario.jobs:
            later = copy * COPIES_APART_SECONDS if job.submit_s >= 0 else 0
            due_s = job.due_s and job.due_s + later
            name = f"{job.name}.{copy}"
            jobs.append(replace(job, name=name, submit_s=job.submit_s + later, due_s=due_s))
    services = [
        replace(service, name=f"{service.name}.{copy}")
        for copy in range(SCALE)
        for service in scenario.services
    ]
    return replace(
        scenario,
        nodes=tuple(replace(group, count=group.count * SCALE) for group in scenario.nodes),
        jobs=tuple(jobs),
        services=tuple(services),
        usage=scenario.usage
        and Usage(scenario.usage.times_s, np.tile(scenario.usage.cores, SCALE)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("referee", type=Path)
    parser.add_argument("scenario", type=Path, help="its folder")
    parser.add_argument("--policy", default="autoscale")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    scenario, policy, runs = arguments.scenario, arguments.policy, arguments.runs

    with tempfile.TemporaryDirectory() as folder:
        out, larger = Path(folder, "out"), Path(folder, "larger")
        simulate = ["-m", "wattshed", "simulate", "--policy", policy, "--out", out]
        alone = [*simulate, "--baseline", policy]
        costs = {"simulate, with its baseline": cost_of([*simulate, scenario], runs)}
        costs["simulate, alone"] = cost_of([*alone, scenario], runs)
        referee = [arguments.referee, scenario / SETTINGS_FILE, out / "actions.csv"]
        costs["referee"] = cost_of(referee, runs)
        write_scenario(scaled(read_scenario(scenario)), larger)
        costs[f"simulate, alone, {SCALE} times as large"] = cost_of([*alone, larger], runs)

    print("| Run | CPU s | Wall s | MB | CPU against the referee |\n|---|---|---|---|---|")
    for name, (cpu, wall, megabytes) in costs.items():
        ratio = cpu / costs["referee"].cpu_seconds
        print(f"| {name} | {cpu:.2f} | {wall:.2f} | {megabytes:.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
