"""How deep a site goes in a curtailment on each evening, and what that costs.

    python -m benchmarks.curtailment SCENARIO [--policy P] [--share 0.6] [--notice 2 36]

The usual draw is the same policy's mean grid draw in the same hours with no curtailment.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from policies.model.envelope import Curtailment
from policies.presets import DEFAULT_POLICY, PRESETS
from simulator.replay.run import replay_preset
from simulator.scenario.model import Announced
from simulator.scenario.reader import read_scenario

HOUR, DAY = 3600, 86_400
LENGTH = 3 * HOUR


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--policy", choices=PRESETS, default=DEFAULT_POLICY)
    parser.add_argument("--share", type=float, default=0.6, help="of the usual draw")
    parser.add_argument("--hour", type=int, default=18, help="of each day, at which it begins")
    parser.add_argument("--notice", type=float, nargs="+", default=[2, 36], help="in hours")
    parser.add_argument("--evict", action="store_true", help="let it evict every job")
    arguments = parser.parse_args()

    scenario = read_scenario(arguments.scenario)
    starts = np.arange(arguments.hour * HOUR, scenario.end_s - LENGTH + 1, DAY)
    since_start = (scenario.step_times_s - starts[0]) % DAY
    during, after = since_start < LENGTH, (since_start - LENGTH) % DAY < 2 * HOUR
    free = replay_preset(scenario, arguments.policy)
    usual = free.timeline.grid_watts[during].mean()
    limit, below = arguments.share * usual, 2**31 if arguments.evict else None
    windows = [
        Curtailment(at, at + LENGTH, limit, "evening", below)
        for at in (scenario.start + starts).tolist()
    ]
    results = [free]
    for hours in arguments.notice:
        told = tuple(Announced(each, each.start - hours * HOUR) for each in windows)
        results.append(replay_preset(replace(scenario, curtailments=told), arguments.policy))

    print(f"The usual draw is {usual:.0f} W, and the limit {limit:.0f} W, {len(windows)} times.\n")
    print(f"| | None | {' | '.join(f'{hours:g} h notice' for hours in arguments.notice)} |")
    print("|---" * (len(results) + 1) + "|")
    grids = [each.timeline.grid_watts for each in results]
    rows = {
        "Mean grid draw in the windows, W": [grid[during].mean() for grid in grids],
        "Depth, %": [100 - 100 * grid[during].mean() / usual for grid in grids],
        "Energy over the limit, kWh": [
            np.maximum(grid[during] - limit, 0).sum() / 60_000 for grid in grids
        ],
        "Highest draw in the two hours after, W": [grid[after].max() for grid in grids],
    }
    for key in ("peak_grid_kw", "grid_kwh", "jobs_late", "jobs_restarted", "service_qos"):
        rows[f"`{key}`"] = [each.summary[key] for each in results]
    rows["Windows met"] = [each.summary.get("curtailments_met", 0) for each in results]
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(f'{each:.5g}' for each in figures)} |")


if __name__ == "__main__":
    main()
