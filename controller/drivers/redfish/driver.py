"""Switching a ComputerSystem."""

from base64 import b64encode
from typing import Any
from urllib.parse import urlsplit

from controller.api.driver import DriverSpec
from controller.drivers.base import Driver, DriverError, PowerStatus, Refused
from controller.drivers.http import Document, JsonService

SYSTEMS = "/redfish/v1/Systems"
POWERED = {"On": True, "PoweringOn": True, "PoweringOff": True, "Paused": True, "Off": False}


def dig(document: object, *keys: str | int) -> Any:
    """The value at a path, or None: firmware leaves out, nulls and mistypes whatever it likes."""
    value: Any = document
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


class Redfish(Driver):
    """Uses Basic authentication, which every service must accept and which leaks no sessions."""

    def __init__(self, spec: DriverSpec, address: str, username: str, password: str) -> None:
        basic = b64encode(f"{username}:{password}".encode()).decode()
        self._service = JsonService(spec, f"Basic {basic}")
        url = urlsplit(address)
        self._origin = f"{url.scheme}://{url.netloc}"
        path = url.path.rstrip("/")
        self._system_path = None if SYSTEMS.startswith(path) else path
        self._system: Document | None = None

    async def get(self, link: object) -> Document:
        return await self._service.get(self._url(link))

    async def system(self) -> Document:
        self._system_path = self._system_path or await self._only_system()
        self._system = await self.get(self._system_path)
        return self._system

    async def read(self) -> PowerStatus:
        system = await self.system()
        powered, uuid = POWERED.get(str(system.get("PowerState"))), system.get("UUID")
        if powered is None:
            raise DriverError(f"{self._url(self._system_path)} reports no PowerState")
        return PowerStatus(powered, str(uuid) if uuid else None)

    async def power_on(self) -> None:
        await self._reset("On")

    async def shut_down(self) -> None:
        await self._reset("GracefulShutdown")

    async def force_off(self) -> None:
        await self._reset("ForceOff")

    async def check(self) -> PowerStatus:
        status = await self.read()
        if status.powered:  # some BMCs list only what is possible in the present state
            self._reset_url("GracefulShutdown")
        return status

    async def _reset(self, reset_type: str) -> None:
        if self._system is None:
            await self.system()
        await self._service.send("POST", self._reset_url(reset_type), {"ResetType": reset_type})

    def _reset_url(self, reset_type: str) -> str:
        action = dig(self._system, "Actions", "#ComputerSystem.Reset")
        allowed = dig(action, "ResetType@Redfish.AllowableValues")
        if action is None or (isinstance(allowed, list) and allowed and reset_type not in allowed):
            raise Refused(f"{self._url(self._system_path)} does not offer {reset_type}")
        return self._url(dig(action, "target"))

    async def _only_system(self) -> str:
        members = dig(await self.get(SYSTEMS), "Members")
        count = len(members) if isinstance(members, list) else 0
        if count != 1:
            raise Refused(
                f"{self._origin} manages {count} systems; "
                f"give the node's own as its address, such as {self._origin}{SYSTEMS}/1"
            )
        return str(dig(members, 0, "@odata.id"))

    def _url(self, link: object) -> str:
        """Only a link's path is used, so that no reply can send the credentials elsewhere."""
        text = link if isinstance(link, str) else ""
        start = text.find("/redfish/")
        if start < 0:
            raise Refused(f"{self._origin} gave a link that is not under /redfish/")
        return self._origin + text[start:].partition("#")[0]
