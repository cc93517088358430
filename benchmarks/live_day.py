"""Play one day of a scenario's forecast and jobs on the local cluster, with time compressed.

    python -m benchmarks.live_day SCENARIO [--day N] [--speed 120] [--policy adaptive]
        [--hours 24] [--mode Observe]

Services and the battery are left out, since the local cluster reports neither CPU use nor charge.
It has no renewable meter either, so the forecast comes true.
The simulator takes work that is left undone for a saving, and the operator does not. So to compare
their savings, give enough hours for the day's jobs to end.
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from controller.api.accounts import LEVERS, SAVED, WOULD_SAVE
from simulator.live.replay import LiveReplay, local_cluster
from simulator.local.binaries import Binaries
from simulator.replay.run import replay_preset
from simulator.replay.summary import lateness_s
from simulator.scenario.model import Scenario, Supply
from simulator.scenario.reader import read_scenario

DAY_S = 86_400


def one_day(scenario: Scenario, day: int, hours: float) -> Scenario:
    """Without history, which a new operator does not have either."""
    offset = day * DAY_S
    jobs = tuple(
        replace(job, submit_s=job.submit_s - offset, due_s=job.due_s and job.due_s - offset)
        for job in scenario.jobs
        if offset <= job.submit_s < offset + DAY_S
    )
    whole = scenario.supply
    rows = whole.times_s >= offset
    forecast = None if whole.forecast_watts is None else whole.forecast_watts[rows]
    renewable = whole.renewable_watts[rows] if forecast is None else forecast
    supply = Supply(whole.times_s[rows] - offset, renewable, forecast)
    return replace(
        scenario, hours=hours, jobs=jobs, supply=supply, services=(), usage=None, battery=None
    )


def print_row(name: str, figures: dict, jobs: list, end_s: float) -> None:
    judged = [by for job in jobs if (by := lateness_s(job, end_s)) is not None]
    energy, grid, over = (figures[key] for key in ("energy_kwh", "grid_kwh", "over_limit_kwh"))
    print(
        f"| {name} | {energy:.1f} | {grid:.1f} | {1 - grid / energy:.0%} | {over:.2f} "
        f"| {sum(job.ended_s is not None for job in jobs)} of {len(jobs)} "
        f"| {sum(by <= 0 for by in judged)} of {len(judged)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--day", type=int, default=0)
    parser.add_argument("--speed", type=float, default=120)
    parser.add_argument("--policy", default="adaptive")
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--mode", choices=("Enforce", "Observe"), default="Enforce")
    arguments = parser.parse_args()
    day = one_day(read_scenario(arguments.scenario), arguments.day, arguments.hours)

    print("| Run | kWh | Grid kWh | Green | Over the limit, kWh | Finished | On time |")
    print("|---|---|---|---|---|---|---|")
    simulated = {}
    for policy in ("spread", "autoscale", arguments.policy):
        result = replay_preset(day, policy)
        print_row(f"`{policy}`, simulator", result.summary, result.jobs, day.end_s)
        simulated[policy] = result.summary
    with local_cluster(Binaries()) as (control_plane, fleet, operator):
        live = LiveReplay(day, control_plane.admin, fleet, arguments.speed)
        for _ in live.play(arguments.policy, mode=arguments.mode):
            operator.child.require_running()
        operator.child.stop()
        outcome = asdict(live.outcome(day.end_s))
        print_row(f"`{arguments.policy}`, live", outcome, live.jobs(), day.end_s)
        print(f"\nPods that a kubelet rejected: {len(fleet.journal.rejected)}")
        saving = live.saving(SAVED if arguments.mode == "Enforce" else WOULD_SAVE)

    baseline, run = simulated["spread"], simulated[arguments.policy]
    rows = {
        "Simulator": [baseline[key] - run[key] for key in ("energy_kwh", "grid_kwh")],
        f"The accounts, under {arguments.mode}": saving.sum(axis=0),
        **dict(zip(LEVERS, saving, strict=True)),
    }
    print("\n| Saved against `spread` | kWh | Grid kWh |\n|---|---|---|")
    for name, (energy, grid, *_) in rows.items():
        print(f"| {name} | {energy:.1f} | {grid:.1f} |")


if __name__ == "__main__":
    main()
