"""Churn pods, jobs and nodes under one operator, and follow its resident memory.

python -m benchmarks.soak [--minutes 30] [--pods-per-second 8] [--logs DIR]
"""

import argparse
import statistics
import time
from pathlib import Path
from random import Random

from benchmarks.chaos.observer.rules import judge
from benchmarks.chaos.stage import Stage
from benchmarks.chaos.workload import Workload

CHANGE_SECONDS = 1.0
PARTS = 6
# Flat is judged after the first third. By then the stores of the last 4,000 ended jobs and 4,096
# Events must be full, which takes about 7 pods a second in a run of 30 minutes.
FLAT_SHARE = 0.02


def churn(stage, workload, seconds, pods_per_second):
    """Yields the operator's resident MiB after each change."""
    (operator,) = stage.replicas.started
    end = time.monotonic() + seconds
    stage.apply_envelope()
    while (began := time.monotonic()) < end:
        workload.change()
        for _ in range(round(pods_per_second * CHANGE_SECONDS)):
            workload.submit_pod(cpu="50m")
        workload.clear_finished_pods()
        yield operator.metric("process_resident_memory_bytes") / 2**20
        time.sleep(max(began + CHANGE_SECONDS - time.monotonic(), 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pods-per-second", type=float, default=8)
    parser.add_argument("--logs", type=Path, help="keep the operator's log and the history here")
    options = parser.parse_args()
    minutes, medians = options.minutes / PARTS, []
    with Stage(replicas=1, lease_seconds=15) as stage:
        workload = Workload(stage.cluster, Random(1))
        print("minute  median MiB  most MiB  seen so far")
        for part in range(1, PARTS + 1):
            samples = list(churn(stage, workload, 60 * minutes, options.pods_per_second))
            medians.append(statistics.median(samples))
            verdict = judge(stage.history.changes())
            figures = f"{part * minutes:6g}  {medians[-1]:10.1f}  {max(samples):8.1f}"
            print(figures, dict(verdict.seen), flush=True)
            if options.logs:
                stage.save_logs(options.logs)
        problems = [*verdict.violations, *stage.replicas.exceptions()]
    growth = medians[-1] / medians[PARTS // 3] - 1
    print(f"memory changed by {growth:+.1%} after the first third")
    if growth > FLAT_SHARE:
        problems.append("memory is not flat")
    print(*problems, f"{len(problems)} problems", sep="\n")
    raise SystemExit(bool(problems))


if __name__ == "__main__":
    main()
