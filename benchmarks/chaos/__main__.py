"""Break the operator's world in every way in turn, and check that it does no harm.

python -m benchmarks.chaos [--seed 1] [--clusters 1] [--rounds 15] [--passes 1] [--logs DIR]

Each cluster has a process and a seed of its own, and takes about a third of a core.
"""

import argparse
import logging
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.run import Run, summed
from benchmarks.chaos.stage import Stage


def play(options, seed):
    def say(line):
        print(f"{time.strftime('%H:%M:%S')} seed {seed}: {line}", flush=True)

    logging.disable(logging.WARNING)  # the simulated kubelets lose the API server too
    with Stage(replicas=2, lease_seconds=6) as stage:
        say(f"kubeconfig {stage.control_plane.kubeconfig}")
        try:
            return Run(stage, seed, options.gap_seconds, say).play(options.rounds, options.passes)
        finally:
            if options.logs:
                stage.save_logs(options.logs / f"seed-{seed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1, help="the first cluster's")
    parser.add_argument("--clusters", type=int, default=1, help="how many run side by side")
    parser.add_argument("--rounds", type=int, default=15, help="it settles after each")
    parser.add_argument(
        "--passes", type=int, default=1, help=f"of {len(FAULTS)} faults, in a round"
    )
    parser.add_argument("--gap-seconds", type=float, default=3, help="between faults")
    parser.add_argument("--logs", type=Path, help="keep the operators' logs and the history here")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.clusters)
    with ProcessPoolExecutor(options.clusters) as pool:
        outcome = summed(dict(zip(seeds, pool.map(partial(play, options), seeds), strict=True)))
    print(f"{outcome.faults.total()} faults of {len(outcome.faults)} kinds")
    print(", ".join(f"{number:.0f} {what}" for what, number in sorted(outcome.seen.items())))
    if seconds := outcome.settle_seconds:
        median = statistics.median(seconds)
        print(f"settling took {median:.0f} s (median), {max(seconds):.0f} s at most")
    print(*outcome.problems, f"{len(outcome.problems)} problems", sep="\n")
    raise SystemExit(bool(outcome.problems))


if __name__ == "__main__":
    main()
