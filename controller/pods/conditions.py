"""The pod condition that says why a pod waits."""

import time

from controller.kube.client import STRATEGIC, Api
from controller.kube.resources import PODS
from controller.kube.times import timestamp
from controller.read.pod.notes import GATED_CONDITION
from controller.read.pod.record import PodRecord
from policies.model.pod import Control


async def set_condition(
    api: Api, record: PodRecord, status: str, reason: str, message: str
) -> None:
    condition = {
        "type": GATED_CONDITION if record.control is Control.GATE else "PodScheduled",
        "status": status,
        "reason": reason,
        "message": message,
    }
    if (record.waiting is None) == (status == "False"):
        condition["lastTransitionTime"] = timestamp(time.time())
    patch = {"metadata": {"uid": record.uid}, "status": {"conditions": [condition]}}
    await api.patch(PODS.path(record.key, "status"), patch, STRATEGIC)
