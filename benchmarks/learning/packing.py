"""The energy, QoS and overload of the policies that pack by predicted use, against `autoscale`.

    python -m benchmarks.learning.packing SCENARIO... [--policy P]...

A node is overloaded in a minute in which its pods want more cores than it has.
"""

import argparse
import time
from pathlib import Path

from policies.presets import PRESETS
from simulator.replay.run import replay_preset
from simulator.scenario.reader import SETTINGS_FILE, read_scenario

POLICIES = ("dynamic-backfill", "ml-backfill", "wind-aware")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path, nargs="+")
    parser.add_argument("--policy", action="append", choices=PRESETS)
    arguments = parser.parse_args()
    print(
        "| scenario | policy | kWh | saved | green share | QoS | on time | overloaded "
        "| evictions | resizes | CPU s |"
    )
    print("|---" * 11 + "|")
    for path in arguments.scenarios:
        scenario, usual = read_scenario(path / SETTINGS_FILE if path.is_dir() else path), None
        for policy in ("autoscale", *(arguments.policy or POLICIES)):
            began = time.process_time()
            summary = replay_preset(scenario, policy).summary
            usual = usual or summary["energy_kwh"]
            cells = [
                f"{summary['energy_kwh']:.0f}",
                f"{1 - summary['energy_kwh'] / usual:.1%}",
                f"{summary['green_share']:.1%}",
                f"{summary['service_qos']:.3%}",
                f"{summary['jobs_on_time']:.1%}",
                f"{summary['overloaded_share']:.2%}",
                f"{summary['evictions']:,}",
                f"{summary['resizes']:,}",
                f"{time.process_time() - began:.0f}",
            ]
            print(f"| {scenario.name} | `{policy}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
