"""Measure `thermal` against all nodes on, `autoscale` and `backfill`, with heat simulated.

    python -m benchmarks.thermal [SCENARIO] [--policy P]... [--ceiling C] [--every N] [--write DIR]
    python -m benchmarks.thermal [SCENARIO] --forms

With no scenario it makes up a day on 980 nodes shaped like Marconi 100's. A scenario without a
room is given the default one.
"""

import argparse
import math
import random
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from policies.estimate.heat.dynamics import by_rule_of_thumb, misses
from policies.estimate.heat.kind import MAX_WINDOWS, Kind, fit_forms
from policies.model.envelope import Thermal
from policies.model.node import DevicePower, PowerProfile
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Room, Scenario
from simulator.scenario.reader import read_scenario
from simulator.scenario.writer import write_scenario

GPU, HOUR, DAY = "nvidia.com/gpu", 3600, 86_400
PROFILE = PowerProfile((300, 430, 600), 15, 240, 450, 30, 300, (DevicePower(GPU, 40, 300),))
OWNERS = 40
# The share of the GPUs that jobs ask for on average, and how far that swings over the day.
DEMAND, SWING = 0.5, 0.6
SHOWN = {
    "energy_kwh": "kWh",
    "cooling_kwh": "Cooling kWh",
    "peak_celsius": "Peak °C",
    "mean_celsius": "Mean °C",
    "over_ceiling_node_hours": "Node hours over",
    "mean_wait_s": "Mean wait s",
    "p95_wait_s": "p95 wait s",
    "jobs_unfinished": "Unfinished",
    "power_ons": "Boots",
    "resizes": "Resizes",
    "model_error_celsius": "Model error °C",
    "rule_error_celsius": "Rule's error °C",
}


class Habit(NamedTuple):
    gpus: int
    seconds: float
    cpu_share: float
    gpu_share: float


def made_up_day(nodes: int = 980, seed: int = 1) -> Scenario:
    """Owners keep to a size, a length and a draw. Half take whole nodes, and the rest share."""
    draw = random.Random(seed)
    habits = [
        Habit(
            draw.choice((1, 2, 4, 4)),
            draw.uniform(0.3, 4) * HOUR,
            round(draw.uniform(0.3, 0.9), 2),
            draw.uniform(0.4, 0.95),
        )
        for _ in range(OWNERS)
    ]
    mean_gpu_seconds = sum(each.gpus * each.seconds for each in habits) / OWNERS
    jobs = []
    for index in range(round(1.5 * DAY * DEMAND * (1 + SWING) * 4 * nodes / mean_gpu_seconds)):
        owner, submit_s = draw.randrange(OWNERS), draw.uniform(-DAY / 2, DAY)
        busy = 1 + SWING * math.cos(2 * math.pi * (submit_s / DAY - 14 / 24))
        if draw.uniform(0, 1 + SWING) > busy:
            continue
        gpus, seconds, cpu_share, gpu_share = habits[owner]
        runtime_s = seconds * draw.lognormvariate(-0.125, 0.5)
        if submit_s < 0 < submit_s + runtime_s:  # so that the day does not begin empty
            submit_s, runtime_s = 0, submit_s + runtime_s
        job = Job(
            name=f"job-{index}",
            owner=f"owner-{owner}",
            submit_s=float(round(submit_s)),
            runtime_s=float(math.ceil(runtime_s)),
            estimate_s=float(round(3 * seconds)),
            cpu=8.0 * gpus,
            min_cpu=1.0 * gpus,
            phases=((1.0, cpu_share),),
            memory_gib=60.0 * gpus,
            extended={GPU: float(gpus)},
            device_share=round(min(gpu_share * draw.lognormvariate(0, 0.05), 1.0), 3),
        )
        jobs.append(job)
    return Scenario(
        name="made-up GPU day",
        hours=24,
        nodes=(NodeGroup("node", nodes, 32, 256, PROFILE, {GPU: 4}),),
        jobs=tuple(jobs),
        node_power={"spare": nodes // 100, "max_booting": max(nodes // 20, 10)},
    )


def compare_forms(scenario: Scenario) -> None:
    """Each form's held-back error and CPU time, over the fits on a full memory during a replay."""
    lessons, train = [], Kind.train

    def noting(kind: Kind) -> None:
        if len(kind.windows) == MAX_WINDOWS:
            lessons.append(kind.split())
        train(kind)

    with patch.object(Kind, "train", noting):
        replay_preset(scenario, "thermal")
    if not lessons:
        raise SystemExit(f"no kind of node gave {MAX_WINDOWS} windows")
    errors, seconds, wins = defaultdict(list), defaultdict(list), Counter()
    for taught, held_back in lessons:
        began = time.process_time()
        for model in fit_forms(taught):
            seconds[model.name].append(time.process_time() - began)
            errors[model.name].append(misses(model.ahead(held_back), held_back).mean())
            began = time.process_time()
        wins[min(errors, key=lambda name: errors[name][-1])] += 1
    print(f"| Form | Error °C | Wins of {len(lessons)} | Training ms |\n|---|---|---|---|")
    for name, missed in errors.items():
        spent = 1000 * np.median(seconds[name])
        print(f"| {name} | {np.mean(missed):.2f} | {wins[name]} | {spent:.0f} |")
    by_rule = [misses(by_rule_of_thumb(each), each).mean() for _, each in lessons]
    print(f"| rule of thumb | {np.mean(by_rule):.2f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path, nargs="?")
    parser.add_argument("--policy", action="append")
    parser.add_argument("--ceiling", type=float, default=math.inf, help="in °C")
    parser.add_argument("--every", type=int, default=1, help="keep one node in N of each group")
    parser.add_argument("--write", type=Path, help="only write the scenario's files")
    parser.add_argument("--forms", action="store_true", help="compare the temperature models")
    arguments = parser.parse_args()
    scenario = read_scenario(arguments.scenario) if arguments.scenario else made_up_day()
    scenario = replace(
        scenario,
        nodes=tuple(
            replace(group, count=math.ceil(group.count / arguments.every))
            for group in scenario.nodes
        ),
        room=scenario.room or Room(),
        thermal=Thermal(arguments.ceiling),
    )
    if arguments.write:
        write_scenario(scenario, arguments.write)
        return
    print(f"{len(scenario.named_nodes())} nodes, {len(scenario.jobs_to_run())} jobs\n")
    if arguments.forms:
        compare_forms(scenario)
        return
    print(f"| Policy | {' | '.join(SHOWN.values())} | CPU s |\n{'|---' * (len(SHOWN) + 2)}|")
    for policy in arguments.policy or ("spread", "autoscale", "backfill", "thermal"):
        began = time.process_time()
        summary = replay_preset(scenario, policy).summary
        figures = [*(summary.get(key) or 0 for key in SHOWN), time.process_time() - began]
        cells = (f"{each:,.0f}" if isinstance(each, int) else f"{each:,.1f}" for each in figures)
        print(f"| {policy} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
