"""What the operator has published, as far as the caller may read it."""

import asyncio
from dataclasses import dataclass

from controller.api.decisions import Decisions, read_decisions
from controller.kube.client import Api
from wattshed.inspection.envelopes import StoredEnvelope, list_envelopes
from wattshed.inspection.explain.explanation import Commands
from wattshed.inspection.leadership import Leadership, find_operator
from wattshed.inspection.objects import if_allowed
from wattshed.terminal.wording import watts


@dataclass(frozen=True)
class ExplainContext:
    commands: Commands
    operator_namespace: str
    operator: Leadership | None  # None: the caller may not look, and likewise the envelopes
    envelopes: list[StoredEnvelope] | None
    decisions: dict[str, Decisions]  # by envelope

    @property
    def warnings(self) -> list[str]:
        return [self.operator.warning] if self.operator and self.operator.warning else []


async def read_context(api: Api, namespace: str, commands: Commands) -> ExplainContext:
    operator, envelopes = await asyncio.gather(
        if_allowed(find_operator(api, namespace), None), if_allowed(list_envelopes(api), None)
    )
    decisions = {
        each.name: found
        for each in envelopes or ()
        if (found := await if_allowed(read_decisions(api, namespace, each.name), None))
    }
    return ExplainContext(commands, namespace, operator, envelopes, decisions)


def envelope_fact(envelope: StoredEnvelope) -> str:
    spec, status = envelope.spec, envelope.status
    text = f"{envelope.name} ({spec.mode}, {spec.policy})" if spec else envelope.name
    if status.power_watts is None:
        return text
    allowed = "" if status.envelope_watts is None else f" of {watts(status.envelope_watts)} allowed"
    renewable = watts(status.renewable_watts or 0)
    return f"{text} draws {watts(status.power_watts)}{allowed}, and has {renewable} renewable"
