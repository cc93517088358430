"""A pod's record and its related objects, put together as the Pod that policies see."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from controller.cache.pod.annotations import PREFIX, Declared, layered
from controller.cache.pod.notes import USE_THE_GATE
from controller.cache.pod.record import PodRecord
from controller.cache.pod.rules import with_namespaces
from controller.cache.pod.sharing import REMEMBERED
from controller.cache.related.gangs import gang_of
from controller.cache.related.objects import (
    NAMESPACE_LABELS,
    Related,
    Topic,
    in_namespace,
    jobs_in,
    unready_in,
)
from controller.cache.related.policies import WorkloadPolicy
from controller.cache.related.replicas import Replica
from controller.cache.related.timing import HANDOVER_SECONDS, released_at, window, work_done
from controller.cache.related.volumes import volume_needs, volume_topics
from controller.cache.related.workloads import CronJob, Job, Target
from policies.model.constraints import Constraints
from policies.model.pod import Control, Phase, Pod, PodClass, Workload
from policies.model.reasons import Why
from policies.model.workloads import due_for_its_wave

# Quotas bound requests and nothing bounds annotations, so a phase counts for at most this many
# times the request. Otherwise a tiny pod could claim a whole envelope.
MAX_BURST = 10
# For a pod that requests none, which a quota on that resource would not have admitted.
UNREQUESTED_CORES, UNREQUESTED_BYTES = 1.0, 2.0**30

NOTHING_DECLARED = Declared()
FAILURE_POLICY = (
    "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}"
)


def topics(record: PodRecord, related: Related) -> Iterator[Topic]:
    """Everything that `describe` looks up for this pod."""
    yield in_namespace(record.namespace)
    if record.running and not record.ready:
        yield unready_in(record.namespace)
    if record.owner and record.owner.kind == "Job" and record.outcome is None:
        yield "Job", f"{record.namespace}/{record.owner.name}"
        yield jobs_in(record.namespace)
    if record.group and record.outcome is None:
        yield record.group.kind, f"{record.namespace}/{record.group.name}"
    if record.rules.open_affinity:
        yield NAMESPACE_LABELS
    yield from volume_topics(record, related)


def job_of(record: PodRecord, related: Related) -> Job | None:
    if record.owner is None or record.owner.kind != "Job":
        return None
    job = related.jobs.get(f"{record.namespace}/{record.owner.name}")
    return job if job and job.uid == record.owner.uid else None


def cron_job_of(record: PodRecord, related: Related) -> CronJob | None:
    job = job_of(record, related)
    return related.cron_jobs.get(f"{record.namespace}/{job.cron_job}") if job else None


def own_settings(record: PodRecord, related: Related) -> Declared:
    """What the pod, its Job and its CronJob declare, without any WorkloadPolicy's defaults."""
    owners = job_of(record, related), cron_job_of(record, related)
    layers = [each.declared for each in owners if each and each.declared != NOTHING_DECLARED]
    return layered(record.declared, *layers) if layers else record.declared


def opted_in(record: PodRecord, related: Related) -> bool:
    """By its own spec, or for as long as a WorkloadPolicy takes it on."""
    by_itself = record.control is not Control.NONE and record.gated_by is None
    return by_itself or related.selection.taking_on(record) is not None


def describe(record: PodRecord, related: Related, cluster_resizes: bool) -> Pod:
    resources, job = record.resources, job_of(record, related)
    policies, opted = related.selection.selecting(record), opted_in(record, related)
    declared = _settings(record, related, policies[0] if policies else None)
    when = window(record, job, cron_job_of(record, related), declared)
    workload, pod_class = _workload(record, job), _pod_class(record, declared)
    phases = _bounded_phases(record, declared)
    interruptible = declared.interruptible and _survives_eviction(record, job)
    work_seconds, work_counted_at = work_done(record, job)
    consents = opted and cluster_resizes and record.stands_for is None
    min_cpu = None
    if consents and declared.min_cpu is not None and resources.not_resizable is None:
        min_cpu = max(declared.min_cpu, resources.least_cpu)
    pinned = record.pinned
    if pod_class is PodClass.SERVICE and not _survives_eviction(record, job):
        pinned = pinned or Why.EVICTION_FAILS_JOB()
    gang = gang_of(record, declared, job, related.pod_groups)
    if gang and not (gang.counted or opted or record.node):
        gang = None  # its scheduler starts such pods one by one, so nodes are woken likewise
    pod = Pod(
        key=record.key,
        cpu=resources.declared_cpu,
        memory_bytes=resources.memory_bytes,
        extended=resources.extended,
        uid=record.uid,
        namespace=record.namespace,
        labels=record.labels,
        constraints=_constraints(record, related),
        priority=record.priority,
        owner=record.namespace,
        workload=sys.intern(workload.name) if workload else "",
        in_job=_in_job(record),
        created_at=record.created_at,
        control=_control(record, opted),
        gang=gang,
        runs_after=job.runs_after if job and pod_class is PodClass.BATCH else 0.0,
        admitted=record.admitted is not None,
        pod_class=pod_class,
        latency=None if when.malformed else declared.latency,
        not_before=when.not_before,
        due_at=when.due_at if pod_class is PodClass.BATCH else None,
        estimate_seconds=declared.duration or sum(phase.seconds for phase in phases) or None,
        phases=phases,
        interruptible=interruptible,
        run_now=declared.run_now,
        allow_over_limit=all(each.allow_over_limit for each in policies),
        min_cpu=min_cpu,
        declared_limit=resources.declared_limit,
        guaranteed=resources.guaranteed,
        keeps_request=_is_autoscaled(record, workload, related),
        daemon=record.daemon,
        daemon_set=_daemon_set(record),
        pinned=pinned,
        retried=job is not None and job.retries,
        budgets=_budgets(record, related),
        node=record.node,
        nominated_node=record.nominated_node,
        started_at=record.started_at,
        ready=record.ready,
        terminating=record.terminating,
        resized_request=None if resources.cpu == resources.declared_cpu else resources.cpu,
        resized_limit=resources.limit if resources.limit < resources.declared_limit else None,
        limit_in_force=resources.limit_in_force,
        work_seconds=work_seconds,
        work_counted_at=work_counted_at,
    )
    if pod.due_at is None or when.safe_end is None:
        return pod
    return due_for_its_wave(pod, when.safe_end, HANDOVER_SECONDS)


def problems(record: PodRecord, related: Related, cluster_resizes: bool) -> Iterator[str]:
    """What the owner of a pod that has opted in would want to put right."""
    job = job_of(record, related)
    declared = own_settings(record, related)
    yield from window(record, job, cron_job_of(record, related), declared).malformed
    yield from declared.misspelt
    if declared.due and not declared.malformed and _pod_class(record, declared) is PodClass.SERVICE:
        yield f"annotation {PREFIX}due does nothing for a service; add {PREFIX}class: batch"
    if declared.interruptible and job and not job.survives_eviction:
        yield (
            f"annotation {PREFIX}interruptible is ignored, as a pause would use up the Job's "
            f"backoffLimit. Give the Job restartPolicy: Never and {FAILURE_POLICY}"
        )
    if declared.min_cpu is not None:
        unable = None if cluster_resizes else "this cluster cannot resize pods in place"
        if reason := unable or record.resources.not_resizable:
            yield f"annotation {PREFIX}min-cpu is ignored: {reason}"
    if declared.gang and record.owner is None and record.group is None:
        yield f"annotation {PREFIX}gang does nothing for a pod with neither an owner nor a group"


def as_replica(record: PodRecord | None) -> Replica | None:
    """The pod as one of those that its owner keeps running, if it is such a pod."""
    if record is None or record.outcome or record.daemon or record.runs_to_an_end:
        return None
    if record.stands_for:
        return None
    workload = _workload(record, None)
    return workload and Replica(Workload(record.namespace, workload.name), record.terminating)


def _budgets(record: PodRecord, related: Related) -> tuple[str, ...]:
    """The budgets that the API server would ask before it evicted the pod."""
    if record.node and not record.running:
        return ()
    budgets = related.budgets.get(record.namespace, {})
    covering = tuple(key for key, each in budgets.items() if each.selector.matches(record.labels))
    unready = record.running and not record.ready
    if unready and len(covering) == 1 and budgets[covering[0]].spares_unready:
        return ()
    return covering


def _daemon_set(record: PodRecord) -> str:
    if record.owner is None or record.owner.kind != "DaemonSet":
        return ""
    return sys.intern(f"{record.namespace}/{record.owner.name}")


def _settings(record: PodRecord, related: Related, policy: WorkloadPolicy | None) -> Declared:
    own = own_settings(record, related)
    if policy is None:
        return own
    created_at = released_at(record, job_of(record, related))
    batch = _pod_class(record, own) is PodClass.BATCH
    return layered(own, policy.layer(own, record.resources.declared_cpu, created_at, batch))


def _control(record: PodRecord, opted: bool) -> Control:
    """A pod that a policy has let go stays Wattshed's until it has its CPU back."""
    if record.control is Control.BIND:
        return Control.BIND
    return Control.GATE if opted or record.resources.lowered else Control.NONE


def _in_job(record: PodRecord) -> bool:
    return record.owner is not None and record.owner.kind == "Job"


def _pod_class(record: PodRecord, declared: Declared) -> PodClass:
    return declared.pod_class or (PodClass.BATCH if record.is_job else PodClass.SERVICE)


def _survives_eviction(record: PodRecord, job: Job | None) -> bool:
    return not _in_job(record) or (job is not None and job.survives_eviction)


def _workload(record: PodRecord, job: Job | None) -> Target | None:
    """The object at the top of the pod's chain of owners."""
    owner = record.owner
    if owner is None:
        return None
    if job and job.cron_job:
        return Target(record.namespace, "CronJob", job.cron_job)
    revision = f"-{record.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(revision):
        return Target(record.namespace, "Deployment", owner.name.removesuffix(revision))
    return Target(record.namespace, owner.kind, owner.name)


def _is_autoscaled(record: PodRecord, workload: Target | None, related: Related) -> bool:
    if record.owner is None or workload is None:
        return False
    direct = Target(record.namespace, record.owner.kind, record.owner.name)
    return workload in related.autoscaled or direct in related.autoscaled


def _bounded_phases(record: PodRecord, declared: Declared) -> tuple[Phase, ...]:
    phases, resources = declared.phases, record.resources
    if not phases:
        return phases
    cores = min(MAX_BURST * resources.declared_cpu or UNREQUESTED_CORES, resources.declared_limit)
    memory = MAX_BURST * resources.memory_bytes or UNREQUESTED_BYTES
    if all(phase.cpu <= cores and (phase.memory_bytes or 0) <= memory for phase in phases):
        return phases
    return tuple(
        Phase(
            each.seconds, min(each.cpu, cores), each.memory_bytes and min(each.memory_bytes, memory)
        )
        for each in phases
    )


def _constraints(record: PodRecord, related: Related) -> Constraints:
    constraints, affinity = record.rules.constraints, record.rules.open_affinity
    if not (affinity or record.mounts or record.disks or record.claims_devices):
        return constraints
    if affinity:
        constraints = with_namespaces(constraints, affinity, record.namespace, related.namespaces)
    needs = volume_needs(record, related)
    unsupported = needs.unsupported
    if record.claims_devices:
        unsupported = f"it has resource claims, which Wattshed does not allocate: {USE_THE_GATE}"
    return _one_of_equals(
        replace(
            constraints,
            unsupported=(unsupported if record.control is Control.BIND else None)
            or needs.not_ready,
            volume_affinity=tuple(needs.affinity),
            volumes=tuple(needs.volumes),
            sole_claims=tuple(needs.sole_claims),
            sole_disks=record.disks,
        )
    )


@lru_cache(maxsize=REMEMBERED)
def _one_of_equals(constraints: Constraints) -> Constraints:
    return constraints
