"""What power caps do for a grid limit when no pod may be resized or paused.

python -m benchmarks.power_caps SCENARIO [--policy P] [--min-watts W]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from policies.presets import PRESETS
from simulator.replay.run import replay_preset
from simulator.scenario.model import Scenario
from simulator.scenario.reader import read_scenario

HEADER = (
    "| Jobs | Caps | Over the limit, kWh | Grid peak, W | Late jobs | Unfinished "
    "| Service QoS | Writes per node and day |"
)


def without_consent(scenario: Scenario, opted_in: bool) -> Scenario:
    """Due dates stay, to judge the jobs by. Those that have opted in may still be held."""
    rigid = (replace(job, min_cpu=None, interruptible=False) for job in scenario.jobs)
    return replace(
        scenario,
        jobs=tuple(replace(job, opted_in=opted_in) for job in rigid),
        services=tuple(replace(service, min_cpu=None) for service in scenario.services),
    )


def with_caps(scenario: Scenario, min_watts: float) -> Scenario:
    nodes = (
        replace(group, profile=replace(group.profile, min_cap_watts=min_watts))
        for group in scenario.nodes
    )
    return replace(scenario, nodes=tuple(nodes))


def figures(scenario: Scenario, policy: str) -> str:
    got = {key: value or 0.0 for key, value in replay_preset(scenario, policy).summary.items()}
    writes = got.get("cap_writes", 0.0) / len(scenario.named_nodes()) / (scenario.hours / 24)
    return (
        f"{got['over_limit_kwh']:.2f} | {got['peak_grid_watts']:.0f} "
        f"| {got['jobs_late']:.0f} of {got['jobs']:.0f} "
        f"| {got['jobs_unfinished']:.0f} | {got['service_qos']:.2%} | {writes:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path, help="a scenario.yaml with grid.limitWatts")
    parser.add_argument("--policy", choices=PRESETS, default="adaptive")
    parser.add_argument("--min-watts", type=float, default=180, help="every node's powerCap")
    arguments = parser.parse_args()

    scenario = read_scenario(arguments.scenario)
    print(f"{HEADER}\n{'|---' * (HEADER.count('|') - 1)}|")
    for jobs, opted_in in (("Not opted in", False), ("May be held", True)):
        rigid = without_consent(scenario, opted_in)
        for caps, each in (("No", rigid), ("Yes", with_caps(rigid, arguments.min_watts))):
            print(f"| {jobs} | {caps} | {figures(each, arguments.policy)} |", flush=True)


if __name__ == "__main__":
    main()
