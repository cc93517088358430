"""Chapter 5, simulated: 10 nodes, 20 services and 114 jobs under four tightening envelopes.

    python -m benchmarks.thesis.mixed [--seed N] [--envelope 1-4]... [--policy P]...

Value is a share of what all the work would earn on time and in full.
"""

import argparse
from dataclasses import replace

from benchmarks.thesis.generator import WIND_SHARES, mixed_site
from policies import value
from policies.presets.rostirolla import METHODS, planned
from simulator.replay.run import replay
from simulator.replay.view import job_pod, service_pod
from simulator.scenario.model import Scenario

POLICIES = [name for name in METHODS if "-fit-" not in name]
ALSO_WITHOUT_THROTTLING = ("cross-correlation", "first-fit")
COLUMNS = {
    "jobs_late": "Late jobs",
    "service_qos": "Service QoS",
    "cores_used_share": "Cores used",
    "energy_kwh": "kWh",
    "over_limit_kwh": "kWh over",
}


def full_value(scenario: Scenario) -> float:
    runs = [(job_pod(job, 0.0), job.runtime_s) for job in scenario.jobs]
    runs += [(service_pod(service, 0.0), scenario.end_s) for service in scenario.services]
    return sum(value.price(pod, seconds, scenario.prices) for pod, seconds in runs)


def row(scenario: Scenario, policy: str, throttles: bool) -> list[str]:
    method = replace(METHODS[policy][0], degrades=throttles)
    summary = replay(scenario, planned(method)).summary
    earned = (summary["value"] or 0.0) / full_value(scenario)
    figures = [f"{summary[key]:.4g}" for key in COLUMNS]
    return [policy, "yes" if throttles else "no", f"{earned:.1%}", *figures]


def main() -> None:
    envelopes = range(1, len(WIND_SHARES) + 1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--envelope", action="append", type=int, choices=envelopes)
    parser.add_argument("--policy", action="append", choices=METHODS)
    arguments = parser.parse_args()

    print(f"| Envelope | Policy | Throttling | Value | {' | '.join(COLUMNS.values())} |")
    print("|---" * (len(COLUMNS) + 4) + "|")
    for envelope in arguments.envelope or envelopes:
        scenario = mixed_site(arguments.seed, WIND_SHARES[envelope - 1])
        for policy in arguments.policy or POLICIES:
            for throttles in (True, False) if policy in ALSO_WITHOUT_THROTTLING else (True,):
                print(
                    f"| {envelope} | {' | '.join(row(scenario, policy, throttles))} |", flush=True
                )


if __name__ == "__main__":
    main()
