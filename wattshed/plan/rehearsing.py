"""Scoring candidate envelopes against the cluster's present nodes and pods. It only reads."""

from dataclasses import dataclass, replace

import numpy as np

from controller.api.base import LabelSelector
from controller.errors import UserError
from controller.kube.client import Api
from controller.scheduler.sites.forecasts import Forecasts
from controller.status.peak import peak_so_far
from policies.model.estimator import Estimator
from policies.model.node import NO_PROFILE
from policies.model.pod import Pod
from policies.model.series import Series
from policies.model.snapshot import Readings, Snapshot
from policies.model.wording import count
from policies.presets import build_policy
from policies.scheduling.filters.fit import could_ever_fit
from simulator.rehearsal.score import CurtailmentScore, Score, horizon, score
from wattshed.inspection.envelopes import owner_of
from wattshed.plan.candidates import Candidate
from wattshed.plan.reading import ClusterReading, read_cluster
from wattshed.plan.timeline import (
    EnvelopePlan,
    Figures,
    PlannedJob,
    Plans,
    RehearsedCurtailment,
    by_start,
    curve_of,
    maybe_moment,
    moment,
    planned_curtailments,
)
from wattshed.terminal.wording import sentence


@dataclass(frozen=True)
class _Setup:
    candidate: Candidate
    snapshot: Snapshot
    notes: list[str]


async def rehearse(
    api: Api, namespace: str, candidates: list[Candidate], hours: float | None
) -> Plans:
    """The envelopes that they would replace come first, rehearsed in the same way."""
    present = await read_cluster(api, namespace)
    replaced = set().union(*(_owners(each, present) for each in candidates))
    in_force = [
        Candidate(f"{each.name} (in force)", each.name, each.spec, in_force=True)
        for each in present.envelopes
        if each.spec and each.name in replaced
    ]
    setups = [await _set_up(each, present, api, namespace) for each in (*in_force, *candidates)]
    until = max(horizon(each.snapshot, [each.snapshot.envelope]) for each in setups)
    if hours is not None:
        until = present.now + 3600 * hours
    plans = tuple(_timeline(each, until) for each in setups)
    return Plans(time=moment(present.now), until=moment(until), plans=plans)


def _nodes(candidate: Candidate, present: ClusterReading) -> set[str]:
    """A candidate gets all that it selects, as it stands in for whichever envelope has them."""
    selector = candidate.spec.node_selector or LabelSelector()
    return {
        node.name
        for node in present.cluster.nodes
        if selector.matches(node.labels)
        if not candidate.in_force or _owner(node.name, present) == candidate.name
    }


def _owner(node: str, present: ClusterReading) -> str | None:
    owner = owner_of(present.cluster.node(node).labels, present.envelopes)
    return owner.name if owner else None


def _owners(candidate: Candidate, present: ClusterReading) -> set[str | None]:
    return {_owner(node, present) for node in _nodes(candidate, present)}


async def _set_up(
    candidate: Candidate, present: ClusterReading, api: Api, namespace: str
) -> _Setup:
    spec, name, nodes = candidate.spec, candidate.name, _nodes(candidate, present)
    if not nodes:
        raise UserError(f"{candidate.label}: its nodeSelector matches no node")
    cluster, owners = present.cluster.copy(), _owners(candidate, present)
    for node in nodes:
        cluster.put_node(replace(cluster.node(node), envelope=name))
    forecasts = await Forecasts.stored(name, spec, api, namespace)
    renewable, carbon, price = forecasts.usable(present.now)

    def is_its_own(pod: Pod) -> bool:
        elsewhere = pod.key in present.planned_by and present.planned_by[pod.key] not in owners
        return not elsewhere and bool(could_ever_fit(pod, cluster, cluster.members(name)).any())

    stored = next((each.status for each in present.envelopes if each.name == name), None)
    snapshot = Snapshot(
        now=present.now,
        cluster=cluster,
        envelope=replace(
            spec.envelope(name),
            renewable=renewable,
            carbon=carbon,
            price=price,
            curtailments=forecasts.curtailments(present.now),
        ),
        peak=peak_so_far(stored.peak if stored else None, spec.zone, present.now),
        readings=Readings(battery_wh=(spec.battery.charge_wh or 0.0) if spec.battery else None),
        estimator=present.learned if build_policy(spec.policy).learns else Estimator(),
        assigned=frozenset(key for key, pod in cluster.pending.items() if is_its_own(pod)),
    )
    notes = []
    if (condition := forecasts.condition(spec, present.now)).status != "True":
        notes.append(sentence(condition.message))
    if spec.mode == "Observe":
        notes.append("It is in Observe mode, and is rehearsed as under Enforce.")
    if spec.battery and spec.battery.charge_wh is None:
        notes.append("Its battery starts empty, as it gives no battery.chargeWh.")
    if unknown := sum(cluster.node(node).profile == NO_PROFILE for node in nodes):
        notes.append(f"No NodePowerProfile selects {count(unknown, 'node')}, counted as 0 W.")
    return _Setup(candidate, snapshot, notes)


def _timeline(setup: _Setup, until: float) -> EnvelopePlan:
    candidate, snapshot, spec = setup.candidate, setup.snapshot, setup.candidate.spec
    found = score(snapshot, snapshot.envelope, build_policy(spec.policy), until)
    edges, renewable = found.demand.edges, snapshot.envelope.renewable
    jobs = [
        PlannedJob(
            pod=key,
            state="Running" if snapshot.cluster.pods[key].node else "Waiting",
            starts_at=maybe_moment(job.starts_at),
            ends_at=maybe_moment(job.ends_at),
            due_at=maybe_moment(snapshot.cluster.pods[key].final_due_at),
            late=job.late_seconds > 0,
        )
        for key, job in found.jobs.items()
    ]
    return EnvelopePlan(
        name=candidate.label,
        envelope=candidate.name,
        policy=spec.policy,
        origin="InForce" if candidate.in_force else "Candidate",
        grid_limit_watts=spec.grid.limit_watts,
        curtailments=planned_curtailments(snapshot.envelope.curtailments, snapshot.now),
        month_peak_watts=snapshot.peak.watts if spec.grid.demand_charge else None,
        has_battery=spec.battery is not None,
        demand=curve_of(edges, found.demand.values),
        supply=curve_of(edges, renewable.means(edges)) if renewable else (),
        grid=curve_of(edges, found.grid.values),
        figures=_figures(found, snapshot.envelope.price),
        jobs=by_start(jobs),
        notes=tuple(setup.notes),
    )


def _curtailment(found: CurtailmentScore) -> RehearsedCurtailment:
    seen = found.compliance
    return RehearsedCurtailment.model_validate(
        {
            "name": found.window.name,
            "from": moment(found.window.start),
            "met": seen.met,
            "peakWatts": round(seen.peak_watts),
            "overWh": round(seen.over_joules / 3600, 1),
            "overSeconds": round(seen.over_seconds),
            "obstacle": found.obstacle,
        }
    )


def _figures(found: Score, price: Series | None) -> Figures:
    cost = found.cost(price)
    return Figures(
        energyKWh=round(found.energy_kwh, 4),
        gridKWh=round(found.grid_kwh, 4),
        overLimitKWh=round(found.over_limit_kwh, 4),
        peak_watts=round(np.max(found.demand.values)),
        peak_grid_watts=round(found.peak_grid_watts),
        cost=cost and round(cost, 4),
        curtailments=tuple(map(_curtailment, found.curtailments)),
        jobs_late=found.jobs_late,
        jobs_unfinished=found.jobs_unfinished,
        max_lateness_seconds=round(found.max_lateness_seconds),
        service_qos=round(found.service_qos, 4),
        value=round(found.value, 4),
        credits=round(found.credits, 4),
    )
