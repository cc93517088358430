"""Keeps other schedulers from putting a drain's replacements on the nodes that are next to go.

Those nodes get a taint that only discourages, so it never leaves a pod without a node.
"""

import math
import time
from collections.abc import Callable, Mapping, Set

from controller.background import contained
from controller.kube.client import Api, ApiError
from controller.kube.resources import NODES
from controller.nodepower.machine import NEXT_TO_GO_TAINT, read_machine
from controller.nodepower.steps.managed import ManagedNode

TAINT = {"key": NEXT_TO_GO_TAINT, "effect": "PreferNoSchedule"}
# An envelope that has said nothing for this long is gone, though another may have its nodes.
LAPSE_SECONDS = 60.0
# A drain waits this long for the taints, and then goes on without them.
PATIENCE_SECONDS = 15.0
CHECKED_PER_SECOND = 200  # nodes, for stray taints while none is wanted
ATTEMPTS = 3  # the node controller writes to the same list


class Steering:
    def __init__(
        self, api: Api, nodes: Mapping[str, ManagedNode], enforced: Callable[[str], bool]
    ) -> None:
        self._api, self._nodes, self._enforced = api, nodes, enforced
        self._asked: dict[str | None, tuple[Set[str], float]] = {}  # by envelope, and when
        self._changed_at = self._clean_until = -math.inf

    def ask(self, envelope: str | None, nodes: Set[str]) -> None:
        """Say which of an envelope's nodes are next to go."""
        before, _ = self._asked.get(envelope, (set(), 0.0))
        self._asked[envelope] = nodes, time.monotonic()
        if nodes != before:
            self._changed_at = time.monotonic()

    def is_settled(self) -> bool:
        """Whether pods may be evicted now."""
        return time.monotonic() - self._changed_at >= PATIENCE_SECONDS or not self._wrong()

    async def write(self) -> None:
        """Taint the nodes that are asked for, and no others."""
        if not self._wanted() and time.monotonic() < self._clean_until:
            return
        self._clean_until = -math.inf
        for _ in range(ATTEMPTS):
            if not (wrong := self._wrong()):
                if not self._wanted():
                    self._clean_until = time.monotonic() + len(self._nodes) / CHECKED_PER_SECOND
                return
            for managed in wrong:
                with contained("node power", managed.node.name):
                    await self._set(managed, managed.node.name in self._wanted())

    def _wanted(self) -> set[str]:
        now = time.monotonic()
        self._asked = {
            envelope: asked
            for envelope, asked in self._asked.items()
            if now - asked[1] < LAPSE_SECONDS
        }
        asked = (name for nodes, _ in self._asked.values() for name in nodes)
        return {name for name in asked if name in self._nodes and self._enforced(name)}

    def _wrong(self) -> list[ManagedNode]:
        wanted = self._wanted()
        return [
            each
            for name, each in self._nodes.items()
            if each.machine.next_to_go != (name in wanted)
        ]

    async def _set(self, managed: ManagedNode, tainted: bool) -> None:
        machine, path = managed.machine, NODES.path(managed.node.name)
        others = [taint for taint in machine.taints if taint["key"] != NEXT_TO_GO_TAINT]
        patch = {
            # A patch replaces the whole list, so it must be of the version that was read.
            "metadata": {"resourceVersion": machine.resource_version},
            "spec": {"taints": [*others, TAINT] if tainted else others},
        }
        try:
            managed.fetched(read_machine(await self._api.patch(path, patch)))
        except ApiError as error:
            if not error.conflict:
                raise
            managed.fetched(read_machine(await self._api.get(path)))
