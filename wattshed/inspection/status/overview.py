"""The state of the operator, every envelope and every profile, as `-o json` prints it."""

import asyncio

from controller.api.base import Model
from controller.api.decisions import PlannedStart, read_decisions
from controller.api.profile import NodePowerProfileStatus
from controller.api.status import PowerEnvelopeStatus
from controller.kube.client import Api
from controller.kube.resources import NODES, PROFILES, Raw
from controller.nodepower.machine import read_machine
from controller.nodepower.record import Step
from wattshed.inspection.envelopes import StoredEnvelope, list_envelopes
from wattshed.inspection.leadership import Leadership, find_operator
from wattshed.inspection.objects import if_allowed, list_policies
from wattshed.inspection.status.policies import PolicyOverview, policy_overview


class EnvelopeOverview(Model):
    name: str
    mode: str | None = None
    policy: str | None = None
    grid_limit_watts: float | None = None
    up_to_date: bool  # the status is about the present spec
    status: PowerEnvelopeStatus
    next_start: PlannedStart | None = None
    kept_on: dict[str, tuple[str, ...]]  # by reason
    would_be_off: dict[str, tuple[str, ...]]
    at_risk: dict[str, str]  # by pod


class ProfileOverview(Model):
    name: str
    driver: str | None
    status: NodePowerProfileStatus


class Overview(Model):
    operator: Leadership
    envelopes: tuple[EnvelopeOverview, ...]
    profiles: tuple[ProfileOverview, ...]
    policies: tuple[PolicyOverview, ...]
    failing_nodes: dict[str, str]  # those whose last drain, shutdown or boot failed, and how


async def overview(api: Api, namespace: str, only: str | None) -> Overview:
    envelopes = await list_envelopes(api, only)
    operator, profiles, nodes = await asyncio.gather(
        find_operator(api, namespace), api.items(PROFILES.path()), api.items(NODES.path())
    )
    machines = [
        machine
        for machine in map(read_machine, nodes)
        if only is None or envelopes[0].selects(machine.labels)
    ]
    return Overview(
        operator=operator,
        envelopes=tuple([await _envelope(api, namespace, each) for each in envelopes]),
        profiles=tuple(map(_profile, profiles)),
        policies=tuple(map(policy_overview, await if_allowed(list_policies(api), None) or ())),
        failing_nodes={
            each.name: f"{each.record.cause}: {each.record.reason}"
            for each in machines
            if each.record.step is Step.STUCK or each.record.cause.endswith(("Failed", "Blocked"))
        },
    )


async def _envelope(api: Api, namespace: str, stored: StoredEnvelope) -> EnvelopeOverview:
    spec = stored.spec
    decisions = await if_allowed(read_decisions(api, namespace, stored.name), None)
    starts = decisions.starts if decisions else ()
    return EnvelopeOverview(
        name=stored.name,
        mode=spec.mode if spec else None,
        policy=spec.policy if spec else None,
        grid_limit_watts=spec.grid.limit_watts if spec else None,
        up_to_date=stored.status.observed_generation == stored.generation,
        status=stored.status,
        next_start=next((each for each in starts if each.at and not each.running), None),
        kept_on=decisions.kept_on if decisions else {},
        would_be_off=decisions.would_be_off if decisions else {},
        at_risk=decisions.at_risk if decisions else {},
    )


def _profile(raw: Raw) -> ProfileOverview:
    return ProfileOverview(
        name=raw["metadata"]["name"],
        driver=raw["spec"].get("driver", {}).get("type"),
        status=NodePowerProfileStatus.model_validate(raw.get("status") or {}, extra="ignore"),
    )
