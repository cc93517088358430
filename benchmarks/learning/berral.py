"""Table 1 of Berral et al., 2010, rebuilt: five policies on three workloads, at 400 nodes.

    python -m benchmarks.learning.berral [--workload W]... [--seed 1] [--days 7]

The paper's traces are not at hand, so a seeded generator follows its description and its totals.
Nodes have 4 cores, boot in 60 s and are switched by the thresholds of 30% and 60%. Their curve,
230 to 304 W, is assumed; the paper's rows imply 244 to 294 W for a node that is on.
"""

import argparse
import time

import numpy as np

from policies.model.envelope import Thresholds
from policies.model.node import PowerProfile
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Service, Usage

HOUR, DAY = 3600, 86_400
HISTORY_DAYS = 7
NODES = NodeGroup("node", 400, 4, 16, PowerProfile((230, 259, 273, 291, 304), 0, 60, 259, 0, 230))
# The paper limits neither power cycles nor how many nodes switch at once.
NODE_POWER = {
    "thresholds": Thresholds(0.3, 0.6),
    "max_draining": 1.0,
    "max_cycles_per_day": np.inf,
    "max_booting": np.inf,
}
POLICIES = ("round-robin", "random", "backfill", "dynamic-backfill", "ml-backfill")
PAPER_KWH = {
    "grid": (1696.66, 1671.16, 1141.65, 1118.86, 1574.78),
    "service": (19761.54, 19784.38, 16257.26, 16229.22, 13673.71),
    "mixed": (19713.72, 19763.63, 16304.38, 16214.49, 15110.33),
}
GRID_CORE_HOURS_A_DAY = 6000 / 7
# As in the paper, the services take 300 nodes in turn, or fill 109.
SERVICE_CORES = (1.0,) * 165 + (2.0,) * 135
SERVICES = len(SERVICE_CORES)


def grid_jobs(days: int, draw: np.random.Generator) -> tuple[Job, ...]:
    """Bags of like tasks with honest requests, each allowed 1.1 to 2 times its run time."""
    typical = draw.lognormal(np.log(1.5 * HOUR), 0.8, size=30)  # for each owner
    jobs: list[Job] = []
    for day in range(-HISTORY_DAYS, days):
        core_hours = 0.0
        while core_hours < GRID_CORE_HOURS_A_DAY:
            owner, cpu = draw.integers(len(typical)), float(draw.choice((1, 1, 1, 2)))
            submit = round((day + draw.normal(14, 4) % 24 / 24) * DAY)
            for _ in range(draw.geometric(1 / 10)):
                run = max(round(typical[owner] * draw.lognormal(0, 0.3)), 600)
                due = submit + run * draw.uniform(1.1, 2.0)
                terms = {"due_s": due, "min_cpu": 0.1, "estimate_s": run, "interruptible": True}
                jobs.append(Job(f"job-{len(jobs)}", submit, run, cpu, 1, f"user-{owner}", **terms))
                core_hours += cpu * run / HOUR
    return tuple(job for job in jobs if job.submit_s < 0 or job.due_s <= days * DAY)


def services(days: int, draw: np.random.Generator) -> tuple[tuple[Service, ...], Usage]:
    """Each requests its peak, and follows a day, a day with a busier afternoon, or a week."""
    times = np.arange(-HISTORY_DAYS * DAY, days * DAY, 600.0)
    hours, weekend = times % DAY / HOUR, times // DAY % 7 >= 5
    plain = np.interp(hours, (0, 4, 7, 10, 18, 24), (0.35, 0.2, 0.3, 0.85, 0.8, 0.35))
    afternoon = np.interp(hours, (0, 4, 7, 10, 16, 24), (0.3, 0.15, 0.25, 0.6, 0.9, 0.3))
    shapes = np.column_stack([plain, afternoon, plain * np.where(weekend, 0.6, 1.0)])
    cores = draw.permutation(SERVICE_CORES)
    shares = shapes[:, np.arange(SERVICES) % 3] * draw.lognormal(0, 0.07, (len(times), SERVICES))
    specs = [Service(f"web-{index}", cpu, 1, 0.1) for index, cpu in enumerate(cores.tolist())]
    return tuple(specs), Usage(times, np.minimum(shares, 1.0) * cores)


def scenario_for(workload: str, days: int, seed: int) -> Scenario:
    jobs = () if workload == "service" else grid_jobs(days, np.random.default_rng([seed, 0]))
    web = ((), None) if workload == "grid" else services(days, np.random.default_rng([seed, 1]))
    return Scenario(days * 24, (NODES,), jobs, *web, name=workload, node_power=NODE_POWER)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=PAPER_KWH)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--days", type=int, default=7)
    arguments = parser.parse_args()
    print(
        "| workload | policy | nodes working | nodes on | kWh | of round-robin's | in the paper "
        "| satisfaction | QoS | evictions | CPU s |"
    )
    print("|---" * 11 + "|")
    for workload in arguments.workload or PAPER_KWH:
        scenario, first = scenario_for(workload, arguments.days, arguments.seed), None
        for policy, paper in zip(POLICIES, PAPER_KWH[workload], strict=True):
            began = time.process_time()
            summary = replay_preset(scenario, policy).summary
            first = first or summary["energy_kwh"]
            cells = [
                f"{summary['mean_nodes_working']:.1f}",
                f"{summary['mean_nodes_on']:.1f}",
                f"{summary['energy_kwh']:,.0f}",
                f"{summary['energy_kwh'] / first:.2f}",
                f"{paper / PAPER_KWH[workload][0]:.2f}",
                f"{summary['satisfaction']:.2%}" if scenario.jobs else "",
                f"{summary['service_qos']:.2%}" if scenario.services else "",
                f"{summary['evictions']:,}",
                f"{time.process_time() - began:.0f}",
            ]
            print(f"| {workload} | `{policy}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
