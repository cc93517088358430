"""Which of a cluster's pods become services, and which become jobs."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict

from controller.cache.describe import job_of
from controller.cache.kinds import controller_of
from controller.cache.reader import Reader
from controller.kube.resources import Raw
from policies.model.pod import Pod
from simulator.importers.assumptions import Window
from simulator.scenario.limits import MAX_PHASES
from simulator.scenario.model import GIB, Job, Service

MAX_PODS_OF_JOB = 1000


def read_pods(jobs: list[Raw], pods: list[Raw], skipped: Counter[str]) -> Reader:
    """A Job that has outlived its pods is read as if they were still there."""
    with_pods = {owner["uid"] for pod in pods if (owner := controller_of(pod))}
    objects = [("Job", job) for job in jobs] + [("Pod", pod) for pod in pods]
    for job in jobs:
        if job["metadata"]["uid"] not in with_pods:
            stand_ins = list(_stand_ins(job))
            objects += [("Pod", pod) for pod in stand_ins]
            skipped["for Jobs with no pods and no completion time"] += not stand_ins
    reader = Reader()
    for kind, raw in objects:
        try:
            reader.put(kind, raw)
        except (ValueError, LookupError):
            skipped["for objects that could not be read"] += 1
    return reader


def running_services(reader: Reader, nodes: Collection[str], skipped: Counter[str]) -> list[Pod]:
    services = []
    for key, record in sorted(reader.records.items()):
        if (pod := reader.describe(key)).is_batch:
            continue
        if record.outcome or record.terminating:
            skipped["for pods that have ended and are not jobs"] += 1
        elif record.daemon:
            skipped["for daemon pods, whose requests come off their nodes"] += 1
        elif record.node is None:
            skipped["for services that are pending"] += 1
        elif record.node not in nodes:
            skipped["for pods on nodes that were left out"] += 1
        else:
            services.append(pod)
    return services


def finished_jobs(
    reader: Reader, start: float, window: Window, skipped: Counter[str]
) -> Iterator[Job]:
    for key, record in sorted(reader.records.items()):
        if not (pod := reader.describe(key)).is_batch:
            continue
        if record.outcome is None:
            skipped["for jobs that have not ended, so that their run time is unknown"] += 1
        elif record.outcome.at is None or record.started_at is None:
            skipped["for jobs that never ran"] += 1
        else:
            submit_s = max(pod.created_at, pod.not_before) - start
            runtime_s = max(record.outcome.at - record.started_at, 1.0)
            job = job_of(record, reader.related)
            owner = f"{pod.namespace}/{job.cron_job}" if job and job.cron_job else pod.namespace
            if window.takes(submit_s, runtime_s, skipped):
                yield _job(pod, owner, start, submit_s, runtime_s)


def service_of(pod: Pod) -> Service:
    return Service(
        name=pod.key,
        cpu=pod.cpu,
        memory_gib=pod.memory_bytes / GIB,
        min_cpu=pod.min_cpu and min(pod.min_cpu, pod.cpu),
        priority=pod.priority,
        latency=pod.latency,
        extended=devices(pod.extended),
    )


def devices(resources: Mapping[str, float]) -> dict[str, float]:
    """Extended resources have a domain, unlike ephemeral-storage and hugepages."""
    return {name: amount for name, amount in sorted(resources.items()) if "/" in name}


def _job(pod: Pod, owner: str, start: float, submit_s: float, runtime_s: float) -> Job:
    declared_s = sum(phase.seconds for phase in pod.phases)
    phases: tuple[tuple[float, float], ...] = ()
    if declared_s and pod.cpu and len(pod.phases) <= MAX_PHASES:
        phases = tuple(
            (each.seconds / declared_s, min(each.cpu / pod.cpu, 1)) for each in pod.phases
        )
    return Job(
        owner=owner,
        submit_s=submit_s,
        runtime_s=runtime_s,
        due_s=None if pod.final_due_at is None else pod.final_due_at - start,
        estimate_s=pod.estimate_seconds,
        phases=phases,
        interruptible=pod.interruptible,
        **asdict(service_of(pod)),
    )


def _stand_ins(job: Raw) -> Iterator[Raw]:
    """As many pods as ran at once, each for the whole time from the Job's start to its end."""
    metadata, spec, status = job["metadata"], job["spec"], job.get("status") or {}
    if not (status.get("startTime") and status.get("completionTime")):
        return
    template, began = spec["template"], status["startTime"]
    owner = {"kind": "Job", "name": metadata["name"], "uid": metadata["uid"], "controller": True}
    state = {
        "terminated": {"exitCode": 0, "startedAt": began, "finishedAt": status["completionTime"]}
    }
    containers = [{"name": each["name"], "state": state} for each in template["spec"]["containers"]]
    at_once = min(spec.get("parallelism") or 1, spec.get("completions") or MAX_PODS_OF_JOB)
    for index in range(min(at_once, MAX_PODS_OF_JOB)):
        yield {
            "metadata": {
                **template.get("metadata", {}),
                "name": f"{metadata['name']}#{index}",
                "namespace": metadata["namespace"],
                "uid": f"{metadata['uid']}#{index}",
                "creationTimestamp": began,
                "ownerReferences": [owner],
            },
            "spec": {**template["spec"], "nodeName": "unknown"},
            "status": {"phase": "Succeeded", "startTime": began, "containerStatuses": containers},
        }
