"""Noting a job's progress where the pod that carries on from it will find it."""

import time

from controller.cache.describe import job_of
from controller.cache.pod.annotations import DAY_SECONDS, MAX_RUN_DAYS
from controller.cache.pod.notes import Progress
from controller.cache.reader import Reader
from controller.cache.related.workloads import progress_suffix
from controller.kube.client import Api
from controller.kube.resources import JOBS
from policies.model.pod import Pod


def progress_of(pod: Pod) -> Progress:
    now = time.time()
    return Progress(
        seconds=min(pod.work_done(now), MAX_RUN_DAYS * DAY_SECONDS), at=now, pod=pod.uid
    )


async def hand_on_progress(api: Api, reader: Reader, pod: Pod) -> None:
    """Call before evicting a pod. It does no harm if the eviction is then refused."""
    record = reader.records.get(pod.key)
    if record is None or record.owner is None or not (pod.is_batch and pod.interruptible):
        return
    job = job_of(record, reader.related)
    suffix = progress_suffix(job, record.completion_index) if job else None
    if suffix is not None:
        metadata = {"uid": record.owner.uid, "annotations": progress_of(pod).written(suffix)}
        await api.patch(JOBS.path(f"{pod.namespace}/{record.owner.name}"), {"metadata": metadata})
