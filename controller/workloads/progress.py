"""Noting a job's progress where the pod that carries on from it will find it."""

import time

from controller.cache.describe import job_of
from controller.cache.pod.annotations import DAY_SECONDS, MAX_RUN_DAYS
from controller.cache.pod.notes import Progress
from controller.cache.reader import Reader
from controller.cache.related.workloads import indexes, progress_suffix, read_job
from controller.kube.client import Api
from controller.kube.resources import JOBS, Raw
from policies.model.pod import Pod

# An Indexed Job gets a note of some 130 bytes for each paused index, and 256 KiB of annotations.
MAX_NOTES, KEPT_NOTES = 1000, 900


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
    if job is None or suffix is None:
        return
    path = JOBS.path(f"{pod.namespace}/{record.owner.name}")
    dropped = notes_to_drop(await api.get(path)) if len(job.progress) >= MAX_NOTES else []
    annotations = {**dict.fromkeys(dropped), **progress_of(pod).written(suffix)}
    await api.patch(path, {"metadata": {"uid": record.owner.uid, "annotations": annotations}})


def notes_to_drop(job: Raw) -> list[str]:
    """The annotations of indexes that have ended, and the oldest of the rest if they are too many.

    An index without a note is planned as if it had done no work, which errs towards being on time.
    """
    status, ended = job.get("status") or {}, set[str]()
    for field in ("completedIndexes", "failedIndexes"):
        ended |= {f"-{index}" for each in indexes(status.get(field, "")) for index in each}
    notes = read_job(job).progress
    unfinished = sorted(notes.keys() - ended, key=lambda suffix: notes[suffix].at)
    return [Progress.key + suffix for suffix in notes.keys() - unfinished[-KEPT_NOTES:]]
