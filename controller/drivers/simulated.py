"""A switch that is only an annotation. Simulated kubelets obey it; real ones run on, cordoned."""

from controller.drivers.base import Driver, PowerStatus
from controller.kube.client import Api
from controller.kube.resources import NODES

SIMULATED_POWER = "wattshed.dev/simulated-power"


class Simulated(Driver):
    def __init__(self, api: Api, node: str) -> None:
        self._api, self._path = api, NODES.path(node)

    async def read(self) -> PowerStatus:
        annotations = (await self._api.get(self._path))["metadata"].get("annotations") or {}
        return PowerStatus(annotations.get(SIMULATED_POWER) != "off")

    async def power_on(self) -> None:
        await self._set("on")

    async def shut_down(self) -> None:
        await self._set("off")

    async def _set(self, power: str) -> None:
        await self._api.patch(self._path, {"metadata": {"annotations": {SIMULATED_POWER: power}}})
