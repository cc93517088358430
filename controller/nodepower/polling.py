"""Reading many BMCs' sensors gently: each on its own schedule, one request at a time."""

import asyncio
import random
from collections.abc import Callable, Mapping

from controller.api.driver import DriverSpec
from controller.background import contained
from controller.drivers.client import DriverClient, Drivers
from controller.drivers.redfish.driver import Redfish
from controller.drivers.redfish.sensors import SensorLinks, find_sensors, temperatures_in, watts_in
from policies.model.snapshot import Readings, Temperatures

SHORTEST_SECONDS = 10.0
FAILURE_FACTOR = 5  # a BMC that failed is left alone this much longer
LOOK_SECONDS = 1.0


class SensorPolling:
    """`readings` holds a node only while it is wanted and its last reading worked."""

    def __init__(self, drivers: Drivers, wanted: Callable[[], Mapping[str, DriverSpec]]) -> None:
        self._drivers, self._wanted = drivers, wanted
        self._watts: dict[str, float] = {}
        self._temperatures: dict[str, Temperatures] = {}

    @property
    def readings(self) -> Readings:
        return Readings(node_watts=dict(self._watts), temperatures=dict(self._temperatures))

    async def run(self) -> None:
        polled: dict[str, tuple[DriverSpec, asyncio.Task[None]]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                wanted = self._wanted()
                for node in [node for node in polled if wanted.get(node) is not polled[node][0]]:
                    polled.pop(node)[1].cancel()
                for node in wanted.keys() - polled.keys():
                    polled[node] = wanted[node], group.create_task(self._poll(node, wanted[node]))
                await asyncio.sleep(LOOK_SECONDS)

    async def _poll(self, node: str, spec: DriverSpec) -> None:
        seconds = max(spec.read_every or 0, SHORTEST_SECONDS)
        client = DriverClient(self._drivers, spec, node)
        links: SensorLinks | None = None
        try:
            await asyncio.sleep(random.uniform(0, seconds))
            while True:
                links = await self._try(node, client, links)
                await asyncio.sleep(seconds if links else seconds * FAILURE_FACTOR)
        finally:
            self._forget(node)

    async def _try(
        self, node: str, client: DriverClient, links: SensorLinks | None
    ) -> SensorLinks | None:
        with contained("sensors", node):
            async with client.reading() as bmc:
                assert isinstance(bmc, Redfish)  # the spec's validation saw to it
                return await self._read(node, bmc, links)
        self._forget(node)
        return None

    async def _read(self, node: str, bmc: Redfish, links: SensorLinks | None) -> SensorLinks:
        links = links or await find_sensors(bmc)
        watts = watts_in(await bmc.get(links.power)) if links.power else None
        temperatures = temperatures_in(await bmc.get(links.thermal) if links.thermal else {})
        self._forget(node)
        if watts is not None:
            self._watts[node] = watts
        if temperatures != Temperatures():
            self._temperatures[node] = temperatures
        return links

    def _forget(self, node: str) -> None:
        self._watts.pop(node, None)
        self._temperatures.pop(node, None)
