"""Noting a job's progress where the pod that carries on from it will find it."""

import time
from dataclasses import dataclass, field

from controller.background import contained
from controller.cache.describe import job_of
from controller.cache.pod.annotations import DAY_SECONDS, MAX_RUN_DAYS
from controller.cache.pod.notes import Progress
from controller.cache.pod_cache import PodCache
from controller.cache.reader import Reader
from controller.cache.related.workloads import indexes, progress_suffix, read_job
from controller.kube.client import Api
from controller.kube.resources import JOBS, Raw
from controller.workloads.conditions import write_notes
from policies.model.pod import Control, Pod

# An Indexed Job gets a note of some 130 bytes for each paused index, and 256 KiB of annotations.
MAX_NOTES, KEPT_NOTES = 1000, 900
# A new leader overrates the work of a job under a power cap by at most this.
NOTE_SECONDS = 300.0


def progress_of(pod: Pod) -> Progress:
    now = time.time()
    return Progress(
        seconds=min(pod.work_done(now), MAX_RUN_DAYS * DAY_SECONDS), at=now, pod=pod.uid
    )


@dataclass
class SlowedJobs:
    """Notes the progress of jobs under a power cap, which their start times no longer tell."""

    api: Api
    reader: Reader
    pods: PodCache
    _noted_at: dict[str, float] = field(default_factory=dict)

    async def follow(self) -> None:
        now, slowed = time.monotonic(), self.pods.follow_caps()
        jobs = {key: pod for key, pod in slowed.items() if pod.is_batch and pod.due_at}
        self._noted_at = {key: self._noted_at.get(key, now) for key in jobs}
        for key, pod in jobs.items():
            due = pod.control is not Control.NONE and now - self._noted_at[key] >= NOTE_SECONDS
            if due and (record := self.reader.records.get(key)):
                self._noted_at[key] = now
                with contained("power caps", key):
                    await write_notes(self.api, record, progress_of(pod).written())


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
    for name in ("completedIndexes", "failedIndexes"):
        ended |= {f"-{index}" for each in indexes(status.get(name, "")) for index in each}
    notes = read_job(job).progress
    unfinished = sorted(notes.keys() - ended, key=lambda suffix: notes[suffix].at)
    return [Progress.key + suffix for suffix in notes.keys() - unfinished[-KEPT_NOTES:]]
