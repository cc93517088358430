"""Any switch behind a small HTTP service: a PDU, a smart plug, a hypervisor."""

from urllib.parse import quote

from controller.api.driver import DriverSpec
from controller.drivers.base import Driver, DriverError, PowerStatus
from controller.drivers.http import JsonService


class Webhook(Driver):
    def __init__(self, spec: DriverSpec, node: str, token: str | None) -> None:
        self._service = JsonService(spec, None if token is None else f"Bearer {token}")
        self._url = f"{(spec.url or '').rstrip('/')}/{quote(node, safe='')}"

    async def read(self) -> PowerStatus:
        reply = await self._service.get(self._url)
        power, uuid = str(reply.get("power")).lower(), reply.get("uuid")
        if power not in ("on", "off"):
            raise DriverError(f'GET {self._url} must answer {{"power": "on"}} or "off"')
        return PowerStatus(power == "on", str(uuid) if uuid else None)

    async def power_on(self) -> None:
        await self._service.send("PUT", self._url, {"power": "on"})

    async def shut_down(self) -> None:
        await self._service.send("PUT", self._url, {"power": "off"})
