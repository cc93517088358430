"""An envelope's status and its published decisions, put together from what was last found."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from controller.api.base import Condition
from controller.api.decisions import Decisions, PlannedStart
from controller.api.envelope import PowerPoint
from controller.api.status import MAX_DEMAND_POINTS, NodeCounts, PodCounts, PowerEnvelopeStatus
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from controller.status.gauges import node_counts
from controller.status.survey import Survey
from policies.model.actions import Wait
from policies.model.plan import Plan
from policies.model.pod import Pod
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.model.workloads import later_seconds

HELD = (Wait.GREEN_POWER, Wait.ENVELOPE, Wait.RELEASE)
MAX_LISTED = 2048
MAX_DECISIONS_BYTES = 900_000  # a ConfigMap holds 1 MiB
CURVE_POINTS = 288
LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def status_of(
    site: Site,
    snapshot: Snapshot,
    power: Balance,
    survey: Survey,
    conditions: tuple[Condition, ...],
) -> PowerEnvelopeStatus:
    nodes, plan = node_counts(snapshot), _plan(site)
    return PowerEnvelopeStatus(
        observed_generation=site.generation,
        conditions=conditions,
        power_watts=round(power.draw),
        power_basis=power.basis,
        renewable_watts=round(power.renewable),
        envelope_watts=round(power.allowed) if math.isfinite(power.allowed) else None,
        green_percent=round(100 * power.green_share),
        nodes=NodeCounts(total=sum(nodes.values()), **{str(key): n for key, n in nodes.items()}),
        pods=PodCounts(
            held=sum(survey.waiting[cause] for cause in HELD) + len(site.findings.unpowered),
            throttled=survey.throttled,
            at_risk=len(site.findings.at_risk),
        ),
        planned_demand=_points(plan.demand if plan else None, MAX_DEMAND_POINTS) or None,
        observation=site.shadow.observation if site.shadow else None,
    )


def decisions_json(site: Site, pods: Mapping[str, Pod]) -> str:
    """It only looks pods up, so it may run in a thread while they change."""
    limit = MAX_LISTED
    while True:
        text = _decisions(site, pods, limit).model_dump_json(exclude_none=True)
        if len(text.encode()) <= MAX_DECISIONS_BYTES:
            return text
        limit //= 2


def _decisions(site: Site, pods: Mapping[str, Pod], limit: int) -> Decisions:
    plan, findings = _plan(site), site.findings
    off = dict(site.shadow.off) if site.shadow else {}
    planned = plan.starts if plan else {}
    starts = [(pod, start) for key, start in planned.items() if (pod := pods.get(key))]
    starts.sort(key=lambda each: (each[0].node is not None, each[1].at, each[0].key))
    node_limit = 4 * limit  # a node's name is much shorter than a start
    by_node = findings.kept_on, findings.kept_off, off
    omitted = sum(
        max(len(each) - limit, 0) for each in (starts, findings.at_risk, findings.unpowered)
    )
    omitted += sum(max(len(each) - node_limit, 0) for each in by_node)
    kept_on = _by_reason(findings.kept_on, node_limit)
    kept_off = _by_reason(findings.kept_off, node_limit)
    reasons = [*findings.kept_on.values(), *findings.kept_off.values()]
    return Decisions(
        kept_on=kept_on,
        kept_off=kept_off,
        whys={each: each.why.name for each in reasons if each in kept_on or each in kept_off},
        would_be_off=_by_reason(off, node_limit),
        unpowered=tuple(sorted(findings.unpowered)[:limit]),
        at_risk=dict(islice(findings.at_risk.items(), limit)),
        starts=tuple(
            PlannedStart(
                pod=pod.key,
                at=_moment(start.at),
                ends_at=_moment(start.ends_at and start.ends_at + later_seconds(pod)),
                due_at=_moment(pod.final_due_at),
                node=pod.node or start.node,
                running=pod.node is not None,
                reason=start.reason,
            )
            for pod, start in starts[:limit]
        ),
        demand=_points(plan.demand if plan else None, CURVE_POINTS),
        supply=_points(plan.supply if plan else None, CURVE_POINTS),
        omitted=omitted,
    )


def _plan(site: Site) -> Plan | None:
    return site.shadow.plan if site.shadow else site.planning.plan


def _by_reason(reasons: Mapping[str, str], limit: int) -> dict[str, tuple[str, ...]]:
    nodes: dict[str, list[str]] = {}
    for node, reason in sorted(reasons.items())[:limit]:
        nodes.setdefault(reason, []).append(node)
    return {reason: tuple(names) for reason, names in nodes.items()}


def _points(series: Series | None, most: int) -> tuple[PowerPoint, ...]:
    """Fewer, longer steps if need be, with the same energy."""
    if series is None:
        return ()
    edges, values = series.edges, series.values
    if len(values) > most:
        edges = np.append(edges[: -1 : math.ceil(len(values) / most)], edges[-1])
        values = series.means(edges)
    return tuple(
        PowerPoint(time=moment, watts=max(round(watts), 0))
        for time, watts in zip(edges.tolist(), values.tolist(), strict=False)
        if (moment := _moment(time)) and math.isfinite(watts)
    )


def _moment(time: float | None) -> datetime | None:
    if time is None or not 0 <= time < LAST_TIME:
        return None
    return datetime.fromtimestamp(round(time), UTC)
