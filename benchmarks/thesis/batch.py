"""Chapter 4, and planning time: one plan for 1,029 tasks on 30 nodes, off the grid.

    python -m benchmarks.thesis.batch [--seed N] [--envelope E]... [--policy P]...

Exits 1 if cross-correlation takes 2 s, or if genetic takes 30 s or is not ahead of best fit.
"""

import argparse
import sys
import time
from typing import NamedTuple

from benchmarks.thesis.generator import BATCH_ENVELOPES, batch_site
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.genetic.fill import Genetic
from policies.published.rostirolla.online.planner import SlotPlanner
from policies.published.rostirolla.plan import is_late
from policies.published.rostirolla.presets import ALIGNED, METHODS, PRESETS

GREEDY_PASS = "greedy-pass"  # what genetic starts from
BEST_FITS = ("best-fit-due", "best-fit-arrival", "best-fit-size")
FIRST_FITS = ("first-fit-due", "first-fit-arrival", "first-fit-size")
POLICIES = (*FIRST_FITS, *BEST_FITS, "cross-correlation", GREEDY_PASS, "genetic-due", "genetic")
MOST_SECONDS = {"cross-correlation": 2.0, "genetic": 30.0}


class Figures(NamedTuple):
    late: int  # or without a place
    kwh: float
    seconds: float


def measure(snapshot: Snapshot, policy: str) -> Figures:
    unsearched = SlotPlanner(ALIGNED, Genetic(alpha=0.9, budget_seconds=0))
    planner = unsearched if policy == GREEDY_PASS else PRESETS[policy].build().planner
    assert isinstance(planner, SlotPlanner)
    began = time.process_time()
    plan = planner(snapshot)
    seconds = time.process_time() - began
    on_time = sum(not is_late(booking) for booking in plan.bookings.values())
    return Figures(len(snapshot.waiting()) - on_time, plan.timetable.joules[0] / 3.6e6, seconds)


def misses(figures: dict[str, Figures]) -> list[str]:
    found = [
        f"{policy} took {MOST_SECONDS[policy]:g} s or more"
        for policy in figures.keys() & MOST_SECONDS
        if figures[policy].seconds >= MOST_SECONDS[policy]
    ]
    if ours := figures.get("genetic"):
        for policy in figures.keys() & BEST_FITS:
            if (ours.late, ours.kwh) >= (figures[policy].late, figures[policy].kwh):
                found.append(f"genetic is not ahead of {policy}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--envelope", action="append", choices=BATCH_ENVELOPES)
    parser.add_argument("--policy", action="append", choices=sorted({*POLICIES, *METHODS}))
    arguments = parser.parse_args()

    missed = []
    print("| Envelope | Policy | Late | kWh | CPU s |\n|---|---|---|---|---|")
    for envelope in arguments.envelope or BATCH_ENVELOPES:
        snapshot, figures = batch_site(arguments.seed, envelope), {}
        for policy in arguments.policy or POLICIES:
            late, kwh, seconds = figures[policy] = measure(snapshot, policy)
            print(f"| {envelope} | {policy} | {late} | {kwh:.2f} | {seconds:.2f} |", flush=True)
        missed += [f"Missed on envelope {envelope}: {miss}" for miss in misses(figures)]
    print(*missed, sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
