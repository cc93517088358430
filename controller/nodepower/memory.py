"""The last profile that could reach each node, kept in a ConfigMap.

A profile may be deleted or edited while its nodes are off or capped. They are then given back with
this copy, also after a restart and by `wattshed restore`. It names Secrets, but holds none of their
values.
"""

import base64
import gzip
from collections.abc import Iterable

from pydantic import BaseModel, TypeAdapter

from controller.api.profile import NodePowerProfileSpec
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import CONFIG_MAPS
from controller.nodepower.record import Step
from controller.nodepower.steps.managed import ManagedNode

NAME, KEY = "wattshed-profiles", "profiles.json.gz"  # 5,000 addresses fit only compressed


class _Entry(BaseModel):
    spec: NodePowerProfileSpec
    nodes: list[str]


_ENTRIES = TypeAdapter(list[_Entry])


class ProfileMemory:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._key = api, f"{namespace}/{NAME}"
        self._stored: list[_Entry] = []

    async def recall(self, nodes: Iterable[ManagedNode]) -> None:
        """Give a node that is off or capped, if no profile reaches it, the last one that did."""
        if (found := await self._api.find(CONFIG_MAPS.path(self._key))) is None:
            return
        try:
            text = gzip.decompress(base64.b64decode(found["binaryData"][KEY]))
            self._stored = _ENTRIES.validate_json(text, extra="ignore")
        except (KeyError, OSError, EOFError, ValueError) as error:
            raise DamagedMemory(f"ConfigMap {self._key} is damaged") from error
        specs = {name: entry.spec for entry in self._stored for name in entry.nodes}
        for managed in nodes:
            if managed.spec.driver is None and _is_taken(managed):
                managed.spec = specs.get(managed.node.name, managed.spec)

    async def save(self, nodes: Iterable[ManagedNode]) -> None:
        by_spec: dict[int, _Entry] = {}
        for managed in sorted(nodes, key=lambda each: each.node.name):
            spec = managed.spec
            if spec.driver and (managed.assignment.reachable or _is_taken(managed)):
                entry = by_spec.setdefault(id(spec), _Entry(spec=spec, nodes=[]))
                entry.nodes.append(managed.node.name)
        entries = list(by_spec.values())
        if entries == self._stored:
            return
        data = gzip.compress(_ENTRIES.dump_json(entries, by_alias=True, exclude_none=True))
        body = {"metadata": {"name": NAME}, "binaryData": {KEY: base64.b64encode(data).decode()}}
        await self._api.store(CONFIG_MAPS.path(self._key), body)
        self._stored = entries


def _is_taken(managed: ManagedNode) -> bool:
    return managed.step is not Step.ON or managed.needs_driver


class DamagedMemory(UserError):
    """It is written afresh, without the nodes that no profile reaches."""
