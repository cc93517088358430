"""Pod conditions: the one that says why a pod waits, and those that hold notes."""

import time
from collections.abc import Mapping

from controller.cache.pod.notes import GATED_CONDITION, Note
from controller.cache.pod.record import PodRecord
from controller.kube.client import STRATEGIC, Api
from controller.kube.resources import PODS, Raw
from controller.kube.times import timestamp
from policies.model.pod import Control


async def set_condition(
    api: Api, record: PodRecord, status: str, reason: str, message: str, *notes: Note
) -> None:
    condition = {
        "type": GATED_CONDITION if record.control is Control.GATE else "PodScheduled",
        "status": status,
        "reason": reason,
        "message": message,
    }
    if (record.waiting is None) == (status == "False"):
        condition["lastTransitionTime"] = timestamp(time.time())
    noted = [each for note in notes for each in _as_conditions(note.written())]
    await _patch(api, record, [condition, *noted])


async def write_notes(api: Api, record: PodRecord, notes: Mapping[str, str]) -> None:
    await _patch(api, record, _as_conditions(notes))


async def remove_note(api: Api, record: PodRecord, key: str) -> None:
    await _patch(api, record, [{"type": key, "$patch": "delete"}])


def _as_conditions(notes: Mapping[str, str]) -> list[Raw]:
    return [{"type": key, "status": "True", "message": text} for key, text in notes.items()]


async def _patch(api: Api, record: PodRecord, conditions: list[Raw]) -> None:
    patch = {"metadata": {"uid": record.uid}, "status": {"conditions": conditions}}
    await api.patch(PODS.path(record.key, "status"), patch, STRATEGIC)
