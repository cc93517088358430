"""A switch that is only an annotation. Simulated kubelets obey it; real ones run on, cordoned."""

import re

from controller.drivers.base import Document, Driver, PowerCap, PowerStatus, positive
from controller.kube.client import Api
from controller.kube.resources import NODES

SIMULATED_POWER = "wattshed.dev/simulated-power"
SIMULATED_CAP = "wattshed.dev/simulated-power-cap"  # whole watts; absent for none


class Simulated(Driver):
    def __init__(self, api: Api, node: str) -> None:
        self._api, self._path = api, NODES.path(node)

    async def read(self) -> PowerStatus:
        return PowerStatus(await self._get(SIMULATED_POWER) != "off")

    async def power_on(self) -> None:
        await self._set(SIMULATED_POWER, "on")

    async def shut_down(self) -> None:
        await self._set(SIMULATED_POWER, "off")

    async def read_cap(self) -> PowerCap:
        text = await self._get(SIMULATED_CAP)
        watts = int(text) if re.fullmatch("[1-9][0-9]{0,8}", text) else None
        return PowerCap(watts, {"watts": watts})

    async def write_cap(self, cap: int | Document) -> None:
        watts = positive(cap.get("watts") if isinstance(cap, dict) else cap)
        await self._set(SIMULATED_CAP, str(round(watts)) if watts else None)

    async def _get(self, key: str) -> str:
        annotations = (await self._api.get(self._path))["metadata"].get("annotations") or {}
        return str(annotations.get(key, ""))

    async def _set(self, key: str, value: str | None) -> None:
        await self._api.patch(self._path, {"metadata": {"annotations": {key: value}}})
