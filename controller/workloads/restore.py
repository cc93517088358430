"""Undoing what Wattshed did to pods, from the pods alone: no operator need be running."""

import math

from controller.cache.pod.notes import GATE, Original
from controller.cache.pod.record import read_record
from controller.kube.client import Api
from controller.kube.resources import Raw
from controller.workloads.conditions import remove_note
from controller.workloads.gating import lift_gate
from controller.workloads.resizing import resize


async def restore_pod(api: Api, raw: Raw) -> list[str]:
    """Give a pod its declared CPU and lift its gate. Says what it undid; safe to repeat."""
    record = read_record(raw)
    if record.outcome is not None or record.terminating:
        return []
    undone = []
    if record.resources.resized:
        if await resize(api, record, record.resources.declared_cpu, math.inf, {}):
            undone.append("restored its CPU")
        await remove_note(api, record, Original.key)
    if GATE in record.gates:
        await lift_gate(api, record, None, "released by a restore")
        undone.append("lifted its gate")
    return undone
