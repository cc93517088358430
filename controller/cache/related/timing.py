"""When a pod may start and must finish, and how far it has come: its annotations and its Job."""

from typing import NamedTuple

from controller.cache.pod.annotations import DAY_SECONDS, MAX_WAIT_DAYS, Declared, complaint
from controller.cache.pod.record import PodRecord
from controller.cache.related.workloads import Job, progress_suffix


class Window(NamedTuple):
    not_before: float = 0.0
    due_at: float | None = None
    malformed: tuple[str, ...] = ()


def window(record: PodRecord, job: Job | None, declared: Declared) -> Window:
    created_at = job.created_at if job else record.created_at
    horizon = created_at + MAX_WAIT_DAYS * DAY_SECONDS
    not_before = declared.not_before.at(created_at) if declared.not_before else 0.0
    due_at = declared.due.at(created_at) if declared.due else None
    malformed = declared.malformed
    for name, moment, time in (
        ("not-before", declared.not_before, not_before),
        ("due", declared.due, due_at),
    ):
        if moment and abs((time or 0.0) - created_at) > horizon - created_at:
            malformed += (complaint(name, f"it is more than {MAX_WAIT_DAYS} days from creation"),)
    if job and job.deadline_at is not None:
        due_at = min(job.deadline_at, horizon if due_at is None else due_at)
    if not malformed and due_at is not None and not_before > due_at:
        malformed += (complaint("not-before", "it is after the due date"),)
    return Window(malformed=malformed) if malformed else Window(not_before, due_at)


def work_done(record: PodRecord, job: Job | None) -> tuple[float, float | None]:
    """Seconds of work and when they were counted, which is None for an earlier pod's work."""
    if record.progress is not None:
        return record.progress.seconds, record.progress.at
    suffix = progress_suffix(job, record.completion_index) if job else None
    note = job.progress.get(suffix) if job and suffix is not None else None
    if job is None or note is None:
        return 0.0, None
    seconds = note.seconds
    if note.pod == record.uid:  # it is being paused, or its eviction was refused
        seconds -= note.at - (record.started_at or note.at)
    # The Job's owner can rewrite the note, but earlier pods cannot have worked longer than this.
    return min(max(seconds, 0.0), max(record.created_at - job.created_at + 1, 0.0)), None
