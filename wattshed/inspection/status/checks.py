"""Testing all that the operator depends on, without switching a node or spending a rate limit."""

import asyncio
import time
from collections.abc import Awaitable

from controller.api.base import Model
from controller.api.envelope import PowerEnvelopeSpec
from controller.errors import UserError
from controller.health import Health
from controller.kube.client import Api
from controller.kube.secrets import Secrets
from controller.nodepower.check import check_drivers
from controller.scheduler.sites.forecasts import Forecasts
from controller.telemetry.polling import Telemetry
from controller.workloads.resizing import cluster_resizes
from policies.model.wording import some
from wattshed.inspection.envelopes import StoredEnvelope, list_envelopes, nodes_by_envelope
from wattshed.inspection.leadership import find_operator
from wattshed.inspection.status.permissions import check_permissions
from wattshed.inspection.status.policies import Result, Verdict, check_policies
from wattshed.terminal.wording import when


class Check(Model):
    area: str
    subject: str
    result: Result  # a note is worth knowing, and no fault
    message: str


class Checks(Model):
    passed: bool
    checks: tuple[Check, ...]


async def run_checks(api: Api, namespace: str, only: str | None) -> Checks:
    envelopes, secrets = await list_envelopes(api), Secrets(api, namespace)
    chosen = envelopes if only is None else await list_envelopes(api, only)
    members = await nodes_by_envelope(api, envelopes)
    async with Telemetry(api, secrets, members.__getitem__) as telemetry:
        areas = [
            _area("Permissions", check_permissions(api, namespace)),
            _area("Node power", check_drivers(api, secrets, members[only] if only else None)),
            _policies(api, namespace),
            *(
                _area(
                    f"PowerEnvelope {each.name}", _envelope(each, members, api, secrets, telemetry)
                )
                for each in chosen
            ),
        ]
        found = await asyncio.gather(_operator(api, namespace), *areas)
    checks = tuple(check for area in found for check in area)
    return Checks(passed=all(each.result != "failed" for each in checks), checks=checks)


async def _area(area: str, trying: Awaitable[list[Health]]) -> list[Check]:
    try:
        found = await trying
    except UserError as error:
        found = [Health("all", False, f"cannot be checked: {error}")]
    return [
        Check(
            area=area,
            subject=each.source,
            result="ok" if each.ok else "failed",
            message=each.message,
        )
        for each in found
    ]


async def _policies(api: Api, namespace: str) -> list[Check]:
    try:
        found = await check_policies(api, namespace)
    except UserError as error:
        found = {"all": Verdict("failed", f"cannot be checked: {error}")}
    return [
        Check(area="WorkloadPolicies", subject=name, result=result, message=message)
        for name, (result, message) in found.items()
    ]


async def _operator(api: Api, namespace: str) -> list[Check]:
    operator = await find_operator(api, namespace)
    # There is no Lease before the first start, which is when a check is most useful.
    absent: Result = "failed" if operator.renewed_at else "note"
    resizes = await cluster_resizes(api)
    unable = "this cluster has none, so no pod is throttled or right-sized"
    found: list[tuple[str, Result, str]] = [
        ("leader", "ok" if operator.leader else absent, operator.warning or str(operator.leader)),
        ("in-place resize", "ok" if resizes else "note", "served" if resizes else unable),
    ]
    return [
        Check(area="Operator", subject=subject, result=result, message=message)
        for subject, result, message in found
    ]


async def _envelope(
    envelope: StoredEnvelope,
    members: dict[str, list[str]],
    api: Api,
    secrets: Secrets,
    telemetry: Telemetry,
) -> list[Health]:
    name, spec = envelope.name, envelope.spec
    if spec is None:
        return [Health("spec", False, str(envelope.problem))]
    nodes = members[name]
    forecasts = await Forecasts.stored(name, spec, api, secrets.namespace)
    found = [Health("nodes", bool(nodes), some(nodes) or "no node belongs to it"), *_inline(spec)]
    for each in forecasts.inputs:
        if each.feed:
            found += _prefixed("source", await each.feed.check())
    return found + _prefixed("telemetry", await telemetry.check(name, spec.telemetry))


def _inline(spec: PowerEnvelopeSpec) -> list[Health]:
    forecasts, now, found = Forecasts(), time.time(), []
    forecasts.adopt(spec)
    for each in (forecasts.renewable, forecasts.carbon, forecasts.price):
        if each.series is not None:
            current, begun = now < each.series.end, now >= each.series.start
            words = f"{'reaches until' if current else 'expired at'} {when(each.series.end)}"
            words = words if begun else f"begins only at {when(each.series.start)}"
            has_others = each.sources or (each is forecasts.price and spec.grid.price.time_of_use)
            found.append(Health(each.field, current and (begun or bool(has_others)), words))
        elif each.problem:
            found.append(Health(each.field, False, each.problem))
    if spec.grid.price.time_of_use:
        found.append(Health("grid.price.timeOfUse", True, "never expires"))
    return found


def _prefixed(kind: str, found: list[Health]) -> list[Health]:
    return [Health(f"{kind} {each.source}", each.ok, each.message) for each in found]
