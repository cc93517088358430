"""Takes the webhook's gate back from pods that nothing gives Wattshed the right to hold."""

from controller.background import contained
from controller.cache.reader import Reader
from controller.kube.client import Api
from controller.kube.events import Events, Subject
from controller.kube.resources import PODS
from controller.workloads.gating import lift_gate
from policies.model.actions import Wait


async def release_unselected(api: Api, events: Events, reader: Reader, enforcing: bool) -> None:
    for key in list(reader.gated_by_policy):
        if key in reader.gated_by_policy and (why := _why_release(reader, key, enforcing)):
            record = reader.records[key]
            with contained("admit", key):
                await lift_gate(api, record, None, why)
                events.normal(Subject(PODS, key, record.uid), "GateLifted", f"Gate lifted: {why}")


def _why_release(reader: Reader, key: str, enforcing: bool) -> str | None:
    record = reader.records[key]
    if reader.related.selection.taking_on(record) is None:
        return "no WorkloadPolicy applies to it any more"
    # With no envelope in force the scheduler lifts every gate, but for a job that fits no node
    # and a gang that is short of members.
    if not enforcing and record.waiting and record.waiting[0] in (Wait.UNSCHEDULABLE, Wait.GANG):
        return "no PowerEnvelope is in Enforce mode"
    return None
