"""Gives each node that may be capped, or still is, a Capper, and runs those that are due."""

import asyncio
import contextlib
from collections.abc import Mapping

from controller.background import contained
from controller.nodepower.caps.capper import Capper
from controller.nodepower.steps.managed import ManagedNode, PowerContext

SWEEP_SECONDS, SWEPT_PER_SECOND = 1.0, 1000  # nodes
# BMCs that are called at once. Reads have slots of their own, so that no change waits for one.
CHANGES_AT_ONCE, READS_AT_ONCE = 64, 8
# Tries at putting back the cap of a machine whose Node has been deleted.
LAST_TRIES = 6


class CapControl:
    def __init__(self, context: PowerContext, nodes: Mapping[str, ManagedNode]) -> None:
        self.asked = asyncio.Event()
        self._context, self._nodes = context, nodes
        self._cappers: dict[str, Capper] = {}
        self._passes: dict[str, asyncio.Task[None]] = {}
        self._reading: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self.asked.clear()
                with contained("power caps"):
                    self._sweep(group)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        max(SWEEP_SECONDS, len(self._nodes) / SWEPT_PER_SECOND)
                    ):
                        await self.asked.wait()

    async def put_back(self) -> None:
        """One pass for each node that has a record, where no envelope is enforced."""
        slots = asyncio.Semaphore(READS_AT_ONCE)

        async def once(capper: Capper) -> None:
            async with slots:
                await capper.settle()

        cappers = (Capper(self._context, each) for each in self._nodes.values())
        await asyncio.gather(*(once(each) for each in cappers if each.is_due()))

    def _sweep(self, group: asyncio.TaskGroup) -> None:
        self._passes = {name: task for name, task in self._passes.items() if not task.done()}
        self._reading &= self._passes.keys()
        self._follow_nodes()
        for name, capper in self._cappers.items():
            asked = capper.managed.cap_request
            if name not in self._passes:
                self._start_if_due(name, capper, group)
            if asked:  # it may have been dropped, or have become overdue
                self._context.publish(capper.managed)

    def _start_if_due(self, name: str, capper: Capper, group: asyncio.TaskGroup) -> None:
        if capper.managed.cap_record.watts and not capper.gone:
            capper.compare(self._context.snapshot_of(name).readings.node_watts.get(name))
        if capper.is_due() and self._has_slot(capper):
            self._reading |= set() if capper.urgent else {name}
            self._passes[name] = group.create_task(self._settle(capper))

    def _follow_nodes(self) -> None:
        for name, capper in list(self._cappers.items()):
            capper.gone = self._nodes.get(name) is not capper.managed
            done = not capper.managed.cap_record.taken or capper.failures >= LAST_TRIES
            if capper.gone and done and name not in self._passes:
                del self._cappers[name]
        for name, managed in self._nodes.items():
            if name not in self._cappers and managed.minds_cap:
                self._cappers[name] = Capper(self._context, managed)

    def _has_slot(self, capper: Capper) -> bool:
        if capper.urgent:
            return len(self._passes) - len(self._reading) < CHANGES_AT_ONCE
        return len(self._reading) < READS_AT_ONCE

    async def _settle(self, capper: Capper) -> None:
        with contained("power caps", capper.managed.node.name):
            await capper.settle()
            if len(self._passes) >= CHANGES_AT_ONCE:
                self.asked.set()  # for whoever waits for its slot
