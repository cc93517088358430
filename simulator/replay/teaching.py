"""Gives a policy that learns what an operator would have seen: the past, and each job's end."""

from policies.estimate.learned import Learned
from policies.model.pod import Pod
from simulator.replay.view import ENVELOPE, job_pod, service_pod
from simulator.scenario.model import Job, Scenario


def taught_history(scenario: Scenario) -> Learned:
    learned, start = Learned(), scenario.start
    history = [job for job in scenario.jobs if job.submit_s < 0]
    for job in sorted(history, key=_ended_s):
        teach_job(learned, job_pod(job, start), job, start + _ended_s(job), job.device_share)
    usage = scenario.usage
    if usage is not None and (past := usage.times_s < 0).any():
        times, cores = start + usage.times_s[past], usage.cores[past]
        pods = [service_pod(service, start) for service in scenario.services]
        by_pod = [(pod, times, cores[:, column]) for column, pod in enumerate(pods)]
        learned.add_usage_history(by_pod, start)
    return learned


def teach_job(
    learned: Learned, pod: Pod, job: Job, now: float, device_share: float | None = None
) -> None:
    """What a job's devices drew is given for history alone. Later it must come from the meters."""
    learned.job_ended(pod, now, job.runtime_s, job.mean_cpu, device_share)
    learned.job_ran_in(ENVELOPE, pod, now, job.runtime_s, job.mean_cpu)
    if learned.training_due:
        learned.train()


def _ended_s(job: Job) -> float:
    """History has already run, as soon as it came."""
    return min(job.submit_s + job.runtime_s, 0.0)
