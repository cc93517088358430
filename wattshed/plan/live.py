"""The plan that the operator has published, with the jobs that already run."""

import time

from controller.api.decisions import Decisions, PlannedStart, read_decisions
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import PODS, Raw
from controller.scheduler.sites.forecasts import Forecasts
from controller.status.peak import peak_so_far
from policies.model.pod import Control, Pod
from policies.model.workloads import later_seconds
from wattshed.inspection.envelopes import StoredEnvelope, list_envelopes, nodes_by_envelope
from wattshed.inspection.leadership import find_operator
from wattshed.inspection.objects import read_pods
from wattshed.plan.timeline import (
    EnvelopePlan,
    PlannedJob,
    Plans,
    by_start,
    maybe_moment,
    moment,
    planned_curtailments,
    series_from,
)

RUNNING = {"fieldSelector": "status.phase=Running", "labelSelector": "batch.kubernetes.io/job-name"}


async def live_plans(api: Api, namespace: str, only: str | None, hours: float | None) -> Plans:
    envelopes = await list_envelopes(api)
    if not envelopes:
        raise UserError("there is no PowerEnvelope, and so no plan; -f FILE rehearses one")
    chosen = envelopes if only is None else await list_envelopes(api, only)
    operator, running = (
        await find_operator(api, namespace),
        await _running_jobs(api, envelopes, namespace),
    )
    now, plans = time.time(), []
    for each in chosen:
        decisions = await read_decisions(api, namespace, each.name)
        plan = _timeline(each, decisions, running.get(each.name, []), now)
        plans.append(plan.model_copy(update=await _contract(api, namespace, each, now)))
    ends = [series.end for plan in plans if (series := series_from(plan.demand))]
    ends = ends or [job.ends_at.timestamp() for plan in plans for job in plan.jobs if job.ends_at]
    return Plans(
        time=moment(now),
        until=moment(max([now, *ends]) if hours is None else now + 3600 * hours),
        warnings=(operator.warning,) if operator.warning else (),
        plans=tuple(plans),
    )


async def _running_jobs(
    api: Api, envelopes: list[StoredEnvelope], namespace: str
) -> dict[str, list[Pod]]:
    """By envelope. Most plans list only what waits."""
    members = await nodes_by_envelope(api, envelopes)
    owners = {node: name for name, nodes in members.items() for node in nodes}
    reader = await read_pods(api, await api.items(PODS.path(), RUNNING), namespace)
    found: dict[str, list[Pod]] = {}
    for pod in map(reader.describe, reader.records):
        owner = owners.get(pod.node or "")
        if owner and pod.is_batch and pod.control is not Control.NONE:
            found.setdefault(owner, []).append(pod)
    return found


async def _contract(api: Api, namespace: str, envelope: StoredEnvelope, now: float) -> Raw:
    """Its curtailments, with a utility's, and the peak that it has paid for."""
    if (spec := envelope.spec) is None:
        return {}
    forecasts = await Forecasts.stored(envelope.name, spec, api, namespace)
    peak = peak_so_far(envelope.status.peak, spec.zone, now)
    return {
        "curtailments": planned_curtailments(forecasts.curtailments(now), now),
        "month_peak_watts": peak.watts if spec.grid.demand_charge else None,
    }


def _timeline(
    envelope: StoredEnvelope, decisions: Decisions | None, running: list[Pod], now: float
) -> EnvelopePlan:
    spec, name = envelope.spec, envelope.name
    if spec is None or decisions is None:
        note = envelope.problem or "No operator has published a plan for it."
        policy = spec.policy if spec else ""
        return EnvelopePlan(
            name=name, envelope=name, policy=policy, origin="Operator", notes=(note,)
        )
    observing, late = spec.mode == "Observe", decisions.at_risk
    jobs = {pod.key: running_job(pod, late.get(pod.key), now) for pod in running}
    for start in decisions.starts:
        ahead = start.at is None or start.at.timestamp() > now
        if (observing and ahead) or (start.pod not in jobs and not start.running):
            jobs[start.pod] = waiting_job(start, late.get(start.pod))
        elif start.pod in jobs and start.ends_at and not ahead:  # not released ahead of the plan
            jobs[start.pod] = jobs[start.pod].model_copy(update={"ends_at": start.ends_at})
    notes = []
    if observing:
        notes.append("Observe mode: this is what Enforce would do.")
    if not decisions.demand:
        notes.append(
            "There is no planned draw, as nothing has been planned. -f FILE rehearses one."
        )
    if decisions.omitted:
        notes.append(
            f"The plan is too long to publish whole; {decisions.omitted} entries are left out."
        )
    return EnvelopePlan(
        name=name,
        envelope=name,
        policy=spec.policy,
        origin="Operator",
        grid_limit_watts=spec.grid.limit_watts,
        has_battery=spec.battery is not None,
        demand=decisions.demand,
        supply=decisions.supply,
        jobs=by_start(list(jobs.values())),
        notes=tuple(notes),
    )


def running_job(pod: Pod, why_late: str | None, now: float) -> PlannedJob:
    left = (pod.estimate_seconds or 0.0) - pod.work_done(now)
    ends_at = now + left / pod.speed + later_seconds(pod) if left > 0 and pod.speed else None
    return PlannedJob(
        pod=pod.key,
        state="Running",
        starts_at=moment(pod.started_at or now),
        ends_at=maybe_moment(ends_at),
        due_at=maybe_moment(pod.final_due_at),
        late=why_late is not None,
        node=pod.node,
        reason=why_late,
    )


def waiting_job(start: PlannedStart, why_late: str | None) -> PlannedJob:
    return PlannedJob(
        pod=start.pod,
        state="Waiting",
        starts_at=start.at,
        ends_at=start.ends_at,
        due_at=start.due_at,
        late=why_late is not None,
        node=start.node,
        reason=why_late or start.reason or None,
    )
