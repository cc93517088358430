"""The simulator's Job controller: it keeps `parallelism` pods of each job until all have ended."""

from dataclasses import replace

from policies.model.cluster import Cluster
from policies.model.pod import Gang, Pod
from policies.model.workloads import due_for_its_wave, runs_after
from simulator.replay.view import job_pod
from simulator.scenario.model import STEP_SECONDS, Job


class JobController:
    """For one job."""

    def __init__(self, job: Job, cluster: Cluster, start: float) -> None:
        self.job, self.unfinished = job, job.completions
        self._cluster, self._start = cluster, start
        self._to_make = job.runs()[::-1]
        self._active: dict[str, None] = {}
        self._shape = 0.0, 0

    def pod_ended(self, key: str) -> None:
        del self._active[key]
        self.unfinished -= 1

    def sync(self, now: float | None = None) -> int:
        """Make the pods that are missing, at `now` or else at submission. Returns how many."""
        job, cluster, made = self.job, self._cluster, 0
        shape = runs_after(self.unfinished, job.parallelism), min(job.parallelism, self.unfinished)
        if shape != self._shape:
            self._shape = shape
            for key in self._active:
                cluster.put_pod(self._as_part(cluster.pods[key]))
        while self._to_make and len(self._active) < job.parallelism:
            pod = job_pod(self._to_make.pop(), self._start)
            cluster.put_pod(self._as_part(pod if now is None else replace(pod, created_at=now)))
            self._active[pod.key], made = None, made + 1
        return made

    def _as_part(self, pod: Pod) -> Pod:
        if self.job.completions == 1:
            return pod
        later, width = self._shape
        gang, due_at = Gang(self.job.name, width) if self.job.gang else None, pod.final_due_at
        pod = replace(pod, gang=gang, runs_after=later, due_at=due_at, job_due_at=None)
        return pod if due_at is None else due_for_its_wave(pod, due_at, STEP_SECONDS)
