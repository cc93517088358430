"""Chapter 5: 10 nodes, 20 services and 114 jobs under four tightening envelopes, off the grid.

    python -m benchmarks.thesis.mixed [--seed N] [--envelope 1-4]... [--policy P]... [--online]

As in the thesis, one plan is made with everything known in advance. With --online the simulator
plays the two days instead: jobs are unknown until they arrive, and services' phases are learned.
Value is a share of what all the work would earn on time and in full.
"""

import argparse
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.thesis.generator import WIND_SHARES, known_in_advance, mixed_site
from policies.model import value
from policies.published.rostirolla.online.planner import SlotPlanner
from policies.published.rostirolla.plan import is_late
from policies.published.rostirolla.presets import METHODS, planned
from policies.published.rostirolla.search.degrading import qos_of
from policies.published.rostirolla.search.methods import Method
from policies.published.rostirolla.timetable.table import TENANTS, USED
from simulator.replay.run import replay
from simulator.replay.view import job_pod, service_pod
from simulator.scenario.model import Scenario

POLICIES = [name for name in METHODS if "-fit-" not in name]


class Figures(NamedTuple):
    """Named as in summary.json."""

    value: float
    jobs_late: float
    service_qos: float
    cores_used_share: float
    over_limit_kwh: float


def offline(scenario: Scenario, method: Method) -> Figures:
    plan = SlotPlanner(method)(known_in_advance(scenario))
    timetable, prices, end = plan.timetable, scenario.prices, scenario.start + scenario.end_s
    jobs = [each for each in plan.bookings.values() if each.pod.is_batch and each.end <= end]
    services = [
        (each.pod, qos_of(each)) for each in plan.bookings.values() if not each.pod.is_batch
    ]
    earned = sum(value.job_value(j.pod, j.pod.estimate_seconds or 0, j.end, prices) for j in jobs)
    earned += sum(value.service_value(pod, scenario.end_s, qos, prices) for pod, qos in services)
    seconds = np.diff(np.minimum(timetable.edges, end))
    cores_on = timetable.fleet.cpu @ (timetable.cells[TENANTS] > 0.5) @ seconds
    return Figures(
        value=earned,
        jobs_late=len(scenario.jobs) - sum(not is_late(each) for each in jobs),
        service_qos=fmean(qos for _, qos in services),
        cores_used_share=timetable.cells[USED].sum(axis=0) @ seconds / cores_on,
        over_limit_kwh=float(timetable.excess_watts @ seconds) / 3.6e6,
    )


def online(scenario: Scenario, method: Method) -> Figures:
    summary = replay(scenario, planned(method)).summary
    return Figures(*(summary[key] or 0.0 for key in Figures._fields))


def full_value(scenario: Scenario) -> float:
    runs = [(job_pod(job, 0.0), job.runtime_s) for job in scenario.jobs]
    runs += [(service_pod(service, 0.0), scenario.end_s) for service in scenario.services]
    return sum(value.price(pod, seconds, scenario.prices) for pod, seconds in runs)


def cells(figures: Figures, scenario: Scenario) -> str:
    earned, late, qos, used, over = figures
    return f"{earned / full_value(scenario):.1%} | {late:.0f} | {qos:.2%} | {used:.0%} | {over:.2f}"


def main() -> None:
    envelopes = range(1, len(WIND_SHARES) + 1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--envelope", action="append", type=int, choices=envelopes)
    parser.add_argument("--policy", action="append", choices=METHODS)
    parser.add_argument("--online", dest="run", action="store_const", const=online, default=offline)
    arguments = parser.parse_args()

    print("| Envelope | Policy | Throttling | Value | Late | Service QoS | Cores used | kWh over |")
    print("|---" * 8 + "|")
    for envelope in arguments.envelope or envelopes:
        scenario = mixed_site(arguments.seed, WIND_SHARES[envelope - 1])
        for policy in arguments.policy or POLICIES:
            for answer, degrades in (("yes", True), ("no", False)):
                figures = arguments.run(scenario, replace(METHODS[policy][0], degrades=degrades))
                print(
                    f"| {envelope} | {policy} | {answer} | {cells(figures, scenario)} |", flush=True
                )


if __name__ == "__main__":
    main()
