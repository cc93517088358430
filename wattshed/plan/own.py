"""One namespace's part of the plan, from its pods alone, for a caller who may see no more."""

import time

from controller.api.decisions import PlannedStart
from controller.cache.pod.notes import Planned
from controller.cache.pod.record import PodRecord
from controller.kube.client import Api
from controller.kube.credentials import own_namespace
from controller.kube.resources import PODS, Raw
from policies.model.pod import Control, Pod
from wattshed.inspection.leadership import find_operator
from wattshed.inspection.objects import if_allowed, read_pods
from wattshed.plan.live import running_job, waiting_job
from wattshed.plan.timeline import EnvelopePlan, PlannedJob, Plans, by_start, maybe_moment, moment

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
NOTE = "Your rights do not cover the whole cluster, so this shows one namespace. -n names another."


async def own_plans(api: Api, namespace: str, hours: float | None) -> Plans:
    pods, now = await api.items(PODS.path(f"{namespace}/"), UNFINISHED), time.time()
    reader = await read_pods(api, pods, own_namespace())
    jobs = [
        _job(raw, reader.records[pod.key], pod, now)
        for raw, pod in zip(pods, map(reader.describe, reader.records), strict=True)
        if pod.is_batch and pod.control is not Control.NONE
    ]
    times = [each for job in jobs for each in (job.starts_at, job.ends_at, job.due_at) if each]
    operator = await if_allowed(find_operator(api, own_namespace()), None)
    plan = EnvelopePlan(
        name=namespace, envelope="", policy="", origin="Pods", jobs=by_start(jobs), notes=(NOTE,)
    )
    return Plans(
        time=moment(now),
        until=max([moment(now), *times]) if hours is None else moment(now + 3600 * hours),
        # With no Lease there, the operator may just be in another namespace.
        warnings=(operator.warning,)
        if operator and operator.renewed_at and operator.warning
        else (),
        plans=(plan,),
    )


def _job(raw: Raw, record: PodRecord, pod: Pod, now: float) -> PlannedJob:
    if pod.node:
        return running_job(pod, None, now)
    planned = Planned.on(raw)
    at = planned.at if planned else None
    left = (pod.estimate_seconds or 0.0) - pod.work_done(now)
    start = PlannedStart(
        pod=pod.key,
        at=maybe_moment(at),
        ends_at=moment(at + left) if at and left > 0 else None,
        due_at=maybe_moment(pod.final_due_at or (planned.due if planned else None)),
        reason=record.waiting[1] if record.waiting else "",
    )
    return waiting_job(start, None)
