"""Lifting Wattshed's scheduling gate, which hands a pod to its own scheduler."""

import time

from controller.cache.pod.notes import GATE, Ungated
from controller.cache.pod.record import PodRecord
from controller.cache.selectors import PREFERRED
from controller.kube.client import STRATEGIC, Api
from controller.kube.resources import PODS, Raw
from controller.workloads.conditions import set_condition, write_notes
from policies.model.pod import Control

HEAVIEST = 100
WITHOUT_GATE: Raw = {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}


async def lift_gate(api: Api, record: PodRecord, node: str | None, reason: str) -> None:
    """Steer the pod to `node` by a preference: a requirement could never be taken back."""
    metadata: Raw = {"uid": record.uid}
    spec = dict(WITHOUT_GATE)
    if record.control is Control.GATE:
        metadata["annotations"] = note = Ungated(at=time.time(), node=node).written()
        await write_notes(api, record, note)  # first, so that its room is never seen as free
        if node is not None:
            spec["affinity"] = await _steered(api, record, node)
    await api.patch(PODS.path(record.key), {"metadata": metadata, "spec": spec}, STRATEGIC)
    if record.control is Control.GATE and record.waiting is not None:
        await set_condition(api, record, "True", "GateLifted", reason)


async def _steered(api: Api, record: PodRecord, node: str) -> Raw:
    """A patch replaces the whole list of preferences, so the pod's own are given again."""
    spec = (await api.get(PODS.path(record.key)))["spec"]
    own = spec.get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, [])
    by_name = {"key": "metadata.name", "operator": "In", "values": [node]}
    ours = {"weight": HEAVIEST, "preference": {"matchFields": [by_name]}}
    return {"nodeAffinity": {PREFERRED: [*own, ours]}}
