"""Predicted run times and mean CPU against the owner's estimate and the owner's last two jobs.

    python -m benchmarks.learning.run_times LOG.swf.gz... [--jobs N]

Each job is predicted at its submission, from the jobs that had ended by then in the log, starting
cold. Jobs without an estimate or a run time are left out.
"""

import argparse
import heapq
import time
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policies.estimate.learned import Learned
from policies.model.pod import Pod, PodClass


class Logged(NamedTuple):
    pod: Pod
    started_at: float
    run_seconds: float
    mean_cpu: float | None


def read_jobs(path: Path) -> list[Logged]:
    jobs = []
    for row in np.loadtxt(path, comments=";", encoding="latin-1").tolist():
        number, submitted, wait, run, cores, cpu_seconds, _, _, estimate, _, _, user = row[:12]
        if min(run, cores, estimate) > 0:
            pod = Pod(
                key=f"job-{number:.0f}",
                cpu=cores,
                memory_bytes=0,
                owner=f"user-{user:.0f}",
                created_at=submitted,
                pod_class=PodClass.BATCH,
                estimate_seconds=estimate,
            )
            mean_cpu = cores * min(cpu_seconds / run, 1.0) if cpu_seconds > 0 else None
            jobs.append(Logged(pod, submitted + max(wait, 0), run, mean_cpu))
    return jobs


def predictions(jobs: list[Logged]) -> dict[str, np.ndarray]:
    learned, running, found = Learned(), [], defaultdict(list)
    last_two = defaultdict(lambda: deque(maxlen=2))
    for index, job in enumerate(jobs):
        pod = job.pod
        while running and running[0][0] <= pod.created_at:
            ended_at, ended = heapq.heappop(running)
            past = jobs[ended]
            ran = replace(past.pod, started_at=past.started_at)
            learned.job_ended(ran, ended_at, past.run_seconds, past.mean_cpu)
            last_two[ran.owner].append(past.run_seconds)
        if learned.training_due:
            learned.train()
        recent = last_two[pod.owner]
        found["true"].append(job.run_seconds)
        found["estimate"].append(pod.estimate_seconds)
        # Capped at the estimate, as Tsafrir, Etsion and Feitelson do: it is the stronger rival.
        usual = sum(recent) / len(recent) if recent else pod.estimate_seconds
        found["last two"].append(min(usual, pod.estimate_seconds))
        for name, quantile in (("learned", 0.5), ("90%", 0.9), ("99%", 0.99)):
            found[name].append(learned.run_seconds(pod, quantile))
        if job.mean_cpu is not None:
            in_use = any(each.model == "job_cpu" and each.in_use for each in learned.scores())
            covered = max(job.mean_cpu, 0.001) <= learned.mean_cpu(pod, 0.9)
            found["cpu in use"].append(in_use)
            found["cpu covered"].append(covered)
        heapq.heappush(running, (job.started_at + job.run_seconds, index))
    return {name: np.array(values) for name, values in found.items()}


def cpu_coverage(found: dict[str, np.ndarray]) -> str:
    """While the model is not in use the request stands, and in these logs that covers every job."""
    if "cpu covered" not in found:
        return "not logged"
    covered, in_use = found["cpu covered"], found["cpu in use"]
    return f"{covered.mean():.1%}; {covered[in_use].mean():.1%} of the {in_use.mean():.0%} learned"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, help="only the first so many of each log")
    arguments = parser.parse_args()
    rivals = ("estimate", "last two", "learned")
    print(
        "| log | jobs | mean error, min: estimate / last two / learned "
        "| typical factor off: estimate / last two / learned "
        "| within 90% | within 99% | CPU within 90% | CPU ms a job |"
    )
    print("|---" * 8 + "|")
    for path in arguments.logs:
        jobs, began = read_jobs(path)[: arguments.jobs], time.process_time()
        found = predictions(jobs)
        true = found["true"]
        cells = [
            path.name.split("-")[0],
            f"{len(jobs):,}",
            " / ".join(f"{np.abs(found[name] - true).mean() / 60:.1f}" for name in rivals),
            " / ".join(
                f"{np.exp(np.abs(np.log(found[name] / true)).mean()):.2f}" for name in rivals
            ),
            *(f"{np.mean(true <= found[name] + 1e-6):.1%}" for name in ("90%", "99%")),
            cpu_coverage(found),
            f"{(time.process_time() - began) / len(jobs) * 1000:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
