"""Whether a policy holds a scenario's grid limit, and what it gives up for that.

    python -m benchmarks.under_limit SCENARIO [--policy P]

Exits 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

from policies.presets import PRESETS
from simulator.replay.run import replay_preset
from simulator.scenario.reader import read_scenario

MOST_OVER = 0.05  # of autoscale's energy over the limit
LEAST = {"Jobs finished": 0.99, "Jobs on time": 0.90, "Service QoS": 0.99}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path, help="a scenario.yaml with grid.limitWatts")
    parser.add_argument("--policy", choices=PRESETS, default="cross-correlation")
    arguments = parser.parse_args()

    scenario = read_scenario(arguments.scenario)
    usual = replay_preset(scenario, "autoscale").summary["over_limit_kwh"]
    if not usual:
        parser.error("autoscale stays within this scenario's limit, so there is nothing to compare")
    summary = replay_preset(scenario, arguments.policy).summary
    ours = {key: figure or 0.0 for key, figure in summary.items()}
    over = ours["over_limit_kwh"]
    finished = 1 - ours["jobs_unfinished"] / max(ours["jobs"], 1)
    shares = dict(zip(LEAST, (finished, ours["jobs_on_time"], ours["service_qos"]), strict=True))

    print(f"| | `{arguments.policy}` | Target |\n|---|---|---|")
    figure = f"{over:.2f} kWh, {over / usual:.2%} of autoscale's {usual:.1f}"
    print(f"| Energy over the limit | {figure} | {MOST_OVER:.0%} or less |")
    for name, share in shares.items():
        print(f"| {name} | {share:.2%} | {LEAST[name]:.0%} or more |")
    return int(over > MOST_OVER * usual or any(shares[name] < LEAST[name] for name in LEAST))


if __name__ == "__main__":
    sys.exit(main())
