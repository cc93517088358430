"""Switching a ComputerSystem."""

from base64 import b64encode
from typing import Any
from urllib.parse import urlsplit

from controller.api.driver import DriverSpec
from controller.drivers.base import CallRefused, Document, DriverError, HttpDriver, PowerStatus

SYSTEMS = "/redfish/v1/Systems"
RESET = ("Actions", "#ComputerSystem.Reset")
POWERED = {"On": True, "PoweringOn": True, "PoweringOff": True, "Paused": True, "Off": False}
# iLO 4, early iLO 5 and iDRAC 8 offer no GracefulShutdown, but the operating system takes a
# press of the power button for one.
BUTTON = "PushPowerButton"


def dig(document: object, *keys: str | int) -> Any:
    """The value at a path, or None: firmware leaves out, nulls and mistypes whatever it likes."""
    value: Any = document
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


class Redfish(HttpDriver):
    """Uses Basic authentication, which every service must accept and which leaks no sessions."""

    def __init__(self, spec: DriverSpec, node: str, username: str, password: str) -> None:
        basic = b64encode(f"{username}:{password}".encode()).decode()
        super().__init__(spec, node, {"Authorization": f"Basic {basic}", "OData-Version": "4.0"})
        url = urlsplit((spec.addresses or {})[node])
        self._origin = f"{url.scheme}://{url.netloc}"
        path = url.path.rstrip("/")
        self._system_path = None if SYSTEMS.startswith(path) else path
        self._system: Document | None = None

    async def get(self, link: object) -> Document:
        return await self._get(self._url(link))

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
        system = self._system or await self.system()
        reset_type = self._shutdown_type(system)
        # The button is a toggle: pressed again, it could start a machine that has just stopped.
        if reset_type != BUTTON or system.get("PowerState") == "On":
            await self._reset(reset_type)

    async def force_off(self) -> None:
        await self._reset("ForceOff")

    async def check(self) -> PowerStatus:
        status = await self.read()
        if status.powered:  # some BMCs list only what is possible in the present state
            self._shutdown_type(self._system)
        return status

    def _shutdown_type(self, system: Document | None) -> str:
        for reset_type in ("GracefulShutdown", BUTTON):
            if _offers(system, reset_type):
                return reset_type
        url = self._url(self._system_path)
        raise CallRefused(f"{url} does not offer GracefulShutdown or {BUTTON}; try the IPMI driver")

    async def _reset(self, reset_type: str) -> None:
        system, self._system = self._system or await self.system(), None  # about to be outdated
        if not _offers(system, reset_type):
            raise CallRefused(f"{self._url(self._system_path)} does not offer {reset_type}")
        target = self._url(dig(system, *RESET, "target"))
        await self._send("POST", target, {"ResetType": reset_type})

    async def _only_system(self) -> str:
        members = dig(await self.get(SYSTEMS), "Members")
        count = len(members) if isinstance(members, list) else 0
        if count != 1:
            raise CallRefused(
                f"{self._origin} manages {count} systems; "
                f"give the node's own as its address, such as {self._origin}{SYSTEMS}/1"
            )
        return str(dig(members, 0, "@odata.id"))

    def _url(self, link: object) -> str:
        """Only a link's path is used, so that no reply can send the credentials elsewhere."""
        text = link if isinstance(link, str) else ""
        start = text.find("/redfish/")
        if start < 0:
            raise CallRefused(f"{self._origin} gave a link that is not under /redfish/")
        return self._origin + text[start:].partition("#")[0]


def _offers(system: Document | None, reset_type: str) -> bool:
    allowed = dig(system, *RESET, "ResetType@Redfish.AllowableValues")
    if not (isinstance(allowed, list) and allowed):
        return dig(system, *RESET) is not None
    # Some Supermicro firmware lists two as one: GracefulShutdownGracefulRestart.
    return any(str(each).startswith(reset_type) for each in allowed)
