"""Every watch, and where its events go. Each object is parsed once, as it arrives."""

import asyncio
import time
from functools import partial

from controller.background import contained
from controller.cache.kinds import KINDS
from controller.cache.node_cache import NodeCache
from controller.cache.pod_cache import PodCache
from controller.cache.reader import Changed, Reader
from controller.kube.client import Api
from controller.kube.events import Events, Subject
from controller.kube.resources import NODES, PODS, Raw, Resource, key_of
from controller.kube.watch import Watch
from controller.nodepower.control import PowerControl

# One policy can change every pod in the cluster. So many are described at a time.
PODS_AT_ONCE = 500


class Watches:
    def __init__(
        self,
        api: Api,
        reader: Reader,
        pods: PodCache,
        nodes: NodeCache,
        power: PowerControl,
        events: Events,
    ) -> None:
        self._reader, self._power, self._events = reader, power, events
        self._pods, self._nodes = pods, nodes
        self._raw_nodes: dict[str, Raw] = {}  # read again when a node's attach limits change
        self._profiles: dict[str, tuple[str, int]] = {}  # by name: uid and generation
        self._backlog: asyncio.Queue[list[str]] = asyncio.Queue()
        self._watches = [Watch(api, NODES, self._put_node, self._remove_node)]
        for kind in KINDS:
            put, remove = partial(self._put, kind.resource), partial(self._remove, kind.name)
            self._watches.append(Watch(api, kind.resource, put, remove, optional=kind.optional))

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once all is listed. Pods come last, so that each is described only once."""
        tasks.create_task(self._work_off_backlog())
        pods = [watch for watch in self._watches if watch.resource == PODS]
        for group in ([watch for watch in self._watches if watch not in pods], pods):
            for watch in group:
                tasks.create_task(watch.run())
            for watch in group:
                await watch.synced.wait()
            self._nodes.settle()

    def stale_kinds(self) -> list[str]:
        return [watch.resource.plural for watch in self._watches if watch.stale]

    def expire(self) -> None:
        """Let go of what was only expected to happen."""
        if not self.stale_kinds():
            self._pods.expire()
            self._apply(self._reader.expire(time.time()))

    def take_profiles(self, profiles: list[Raw]) -> None:
        before, self._profiles = self._profiles, {}
        for raw in profiles:
            metadata = raw["metadata"]
            self._profiles[metadata["name"]] = version = metadata["uid"], metadata["generation"]
            if before.pop(metadata["name"], None) != version:
                with contained("read", f"NodePowerProfile {metadata['name']}"):
                    self._power.put_profile(raw)
        for name in before:
            self._power.remove_profile(name)

    def _put(self, resource: Resource, raw: Raw) -> None:
        changed = self._reader.put(resource.kind, raw)
        if changed.warning:
            subject = Subject(resource, key_of(raw), raw["metadata"]["uid"])
            self._events.warning(subject, "TooLarge", changed.warning)
        self._apply(changed)
        self._power.needs.put(resource.kind, raw)

    def _remove(self, kind: str, key: str) -> None:
        self._power.needs.remove(kind, key)
        self._apply(self._reader.remove(kind, key))

    def _apply(self, changed: Changed) -> None:
        keys = list(changed.pods)
        self._refresh(keys[:PODS_AT_ONCE])
        for first in range(PODS_AT_ONCE, len(keys), PODS_AT_ONCE):
            self._backlog.put_nowait(keys[first : first + PODS_AT_ONCE])
        if changed.room:
            self._nodes.room_changed()
        for name in changed.nodes:
            if name in self._raw_nodes:
                self._put_node(self._raw_nodes[name])

    def _refresh(self, keys: list[str]) -> None:
        for key in keys:
            with contained("read", key):
                self._pods.refresh(key)

    async def _work_off_backlog(self) -> None:
        while True:
            self._refresh(await self._backlog.get())
            await asyncio.sleep(0)

    def _put_node(self, raw: Raw) -> None:
        raw["metadata"].pop("managedFields", None)
        raw.get("status", {}).pop("images", None)
        self._raw_nodes[raw["metadata"]["name"]] = raw
        self._power.put_node(raw, self._reader.node(raw))

    def _remove_node(self, name: str) -> None:
        self._raw_nodes.pop(name, None)
        self._power.remove_node(name)
        self._nodes.remove(name)
