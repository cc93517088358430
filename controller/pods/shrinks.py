"""A kubelet fails a pod that arrives before a resize has freed its room, so binds wait for that."""

import asyncio
import time
from typing import NamedTuple

from controller.errors import UserError
from controller.read.pod.record import PodRecord
from controller.read.reader import Reader

PATIENCE_SECONDS, POLL_SECONDS = 10.0, 0.05
MILLICORE = 0.001


class _Shrink(NamedTuple):
    request: float
    deadline: float


class Shrinks:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._by_node: dict[str, dict[str, _Shrink]] = {}

    def expect(self, record: PodRecord, request: float) -> None:
        if record.node is None:
            return
        now = time.monotonic()
        earlier = self._by_node.get(record.node, {}).items()
        shrinks = {pod: shrink for pod, shrink in earlier if shrink.deadline > now}
        self._by_node[record.node] = shrinks | {
            record.key: _Shrink(request, now + PATIENCE_SECONDS)
        }

    async def accepted(self, node: str) -> None:
        """Return once the node's kubelet shows every request that was lowered lately."""
        started = time.monotonic()
        while late := self._outstanding(node, started):
            pod, shrink = late
            if shrink.deadline < time.monotonic():
                raise UserError(f"{node} has not yet freed the CPU that {pod} gave up")
            await asyncio.sleep(POLL_SECONDS)

    def _outstanding(self, node: str, since: float) -> tuple[str, _Shrink] | None:
        for pod, shrink in self._by_node.get(node, {}).items():
            record = self._reader.records.get(pod)
            if record is None or record.outcome is not None or shrink.deadline < since:
                continue
            if record.resources.cpu > shrink.request + MILLICORE:
                return pod, shrink
        return None
