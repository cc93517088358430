"""When a pod may start and must finish, and how far it has come: its annotations and its Job."""

import math
from typing import NamedTuple

from controller.cache.pod.annotations import DAY_SECONDS, MAX_WAIT_DAYS, Declared, complaint
from controller.cache.pod.record import PodRecord
from controller.cache.related.schedules import next_run
from controller.cache.related.workloads import CronJob, Job, progress_suffix

# From the end of one of a Job's pods until the next runs, or until the Job counts as complete.
HANDOVER_SECONDS = 5.0
# Where being late loses the run, it is planned to end even if it overruns by this share.
FATAL_OVERRUN = 0.5
CLOCK_SKEW_SECONDS = 60.0  # between the operator and the API server


class Window(NamedTuple):
    not_before: float = 0.0
    due_at: float | None = None  # of the whole Job
    safe_end: float | None = None  # the same, but early enough that no run is lost
    malformed: tuple[str, ...] = ()


def window(
    record: PodRecord, job: Job | None, cron_job: CronJob | None, declared: Declared
) -> Window:
    created_at, released = (job or record).created_at, released_at(record, job)
    longest = MAX_WAIT_DAYS * DAY_SECONDS
    not_before = declared.not_before.at(created_at) if declared.not_before else 0.0
    due_at = declared.due.at(released) if declared.due else math.inf
    malformed = declared.malformed
    for name, moment, seconds in (
        ("not-before", declared.not_before, not_before - created_at),
        ("due", declared.due, due_at - released),
    ):
        if moment and abs(seconds) > longest:
            malformed += (complaint(name, f"it is more than {MAX_WAIT_DAYS} days from creation"),)
    if (deadline := _deadline(record, job)) < math.inf:
        due_at = min(due_at, deadline, released + longest)
    fatal = min(deadline, next_run_at(job, cron_job))
    work = _declared_seconds(job, declared)
    if not malformed and not_before > due_at:
        malformed += (complaint("not-before", "it is after the due date"),)
    elif not malformed and not_before > max(fatal - work, record.created_at):
        fault = "it leaves too little time before the Job's deadline or its CronJob's next run"
        malformed += (complaint("not-before", fault),)
    if malformed or math.isinf(due_at):
        return Window(0.0 if malformed else not_before, malformed=malformed)
    return Window(not_before, due_at, min(due_at, fatal - FATAL_OVERRUN * work - HANDOVER_SECONDS))


def released_at(record: PodRecord, job: Job | None) -> float:
    """From when a relative due date counts: the Job's creation, or the end of its suspension."""
    if record.admitted is not None:
        return min(record.admitted.at, record.created_at)
    # A Job's first pods are made before its status says that it has been resumed.
    return (job and job.released_at) or record.created_at


def next_run_at(job: Job | None, cron_job: CronJob | None) -> float:
    """When the Job's CronJob would delete it, or skip a run because of it."""
    if job is None or cron_job is None or cron_job.overlaps:
        return math.inf
    return next_run(cron_job.schedule, cron_job.zone, job.scheduled_at)


def _deadline(record: PodRecord, job: Job | None) -> float:
    """When Kubernetes would fail the Job. That clock does not run in Kueue's queue."""
    if job is None or job.deadline_seconds is None or record.stands_for:
        return math.inf
    return (job.deadline_from or record.created_at) + job.deadline_seconds


def _declared_seconds(job: Job | None, declared: Declared) -> float:
    seconds = declared.duration or sum(phase.seconds for phase in declared.phases)
    return seconds * (1 + math.ceil(job.runs_after if job else 0))


def work_done(record: PodRecord, job: Job | None) -> tuple[float, float | None]:
    """Seconds of work and when they were counted, which is None for an earlier pod's work."""
    if record.progress is not None:
        # The note is by the operator's clock, which may have been wrong by hours.
        at = max(record.progress.at, record.started_at or record.created_at)
        longest = max(at - (job or record).created_at, 0.0) + CLOCK_SKEW_SECONDS
        return min(record.progress.seconds, longest), at
    suffix = progress_suffix(job, record.completion_index) if job else None
    note = job.progress.get(suffix) if job and suffix is not None else None
    if job is None or note is None:
        return 0.0, None
    seconds = note.seconds
    if note.pod == record.uid:  # it is being paused, or its eviction was refused
        seconds -= note.at - (record.started_at or note.at)
    # The Job's owner can rewrite the note, but earlier pods cannot have worked longer than this.
    return min(max(seconds, 0.0), max(record.created_at - job.created_at + 1, 0.0)), None
