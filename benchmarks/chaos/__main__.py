"""Break the operator's world in every way in turn, and check that it does no harm.

python -m benchmarks.chaos [--seed 1] [--rounds 15] [--logs DIR]
"""

import argparse
import logging
import statistics
import time
from pathlib import Path

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.run import Run
from benchmarks.chaos.stage import Stage


def say(line):
    print(time.strftime("%H:%M:%S"), line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15, help=f"of {len(FAULTS)} faults each")
    parser.add_argument("--gap-seconds", type=float, default=3, help="between faults")
    parser.add_argument("--logs", type=Path, help="keep the operators' logs and the history here")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the simulated kubelets lose the API server too
    with Stage(replicas=2, lease_seconds=6) as stage:
        say(f"seed {options.seed}; kubeconfig {stage.control_plane.kubeconfig}")
        try:
            outcome = Run(stage, options.seed, options.gap_seconds, say).play(options.rounds)
        finally:
            if options.logs:
                stage.save_logs(options.logs)
    print(f"{outcome.faults.total()} faults of {len(outcome.faults)} kinds")
    print(", ".join(f"{number} {what}" for what, number in sorted(outcome.seen.items())))
    seconds = outcome.settle_seconds
    print(
        f"settling took {statistics.median(seconds):.0f} s (median), {max(seconds):.0f} s at most"
    )
    print(*outcome.problems, f"{len(outcome.problems)} problems", sep="\n")
    raise SystemExit(bool(outcome.problems))


if __name__ == "__main__":
    main()
