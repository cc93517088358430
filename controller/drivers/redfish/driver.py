"""Switching and capping a ComputerSystem."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from urllib.parse import urlsplit

from controller.api.driver import DriverSpec
from controller.drivers.base import (
    CHECK_LOGIN,
    CallRefused,
    Document,
    DriverError,
    HttpDriver,
    LoginRefused,
    PowerCap,
    PowerStatus,
    capping,
)
from controller.drivers.redfish.caps import Control, PowerLimit, find_cap
from controller.drivers.redfish.documents import dig, link_in

SYSTEMS = "/redfish/v1/Systems"
RESET = ("Actions", "#ComputerSystem.Reset")
POWERED = {"On": True, "PoweringOn": True, "PoweringOff": True, "Paused": True, "Off": False}
# iLO 4, early iLO 5 and iDRAC 8 offer no GracefulShutdown, but the operating system takes a
# press of the power button for one.
BUTTON = "PushPowerButton"
ETAG_REFUSALS = (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.PRECONDITION_REQUIRED)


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
        self._cap: PowerLimit | Control | None = None

    async def get(self, link: object) -> Document:
        return await self._get(self._url(link))

    async def patch(self, link: str, body: Document) -> None:
        url = self._url(link)
        reply = await self._send("GET", url)
        etag = reply.headers.get("ETag") or dig(reply.document, "@odata.etag")
        try:
            await self._send("PATCH", url, body, etag if isinstance(etag, str) else None)
        except CallRefused as error:
            if error.status not in ETAG_REFUSALS:
                raise
            # The tag of a resource with readings in it may change with each of them.
            await self._send("PATCH", url, body, "*")

    async def system(self) -> Document:
        try:
            self._system_path = self._system_path or await self._only_system()
            self._system = await self.get(self._system_path)
        except CallRefused as error:
            # Every role may read a system, so this is how some BMCs refuse a password.
            if error.status == HTTPStatus.FORBIDDEN and not error.lacking:
                raise LoginRefused(f"{self._origin} answered 403; {CHECK_LOGIN}") from None
            raise
        return self._system

    async def chassis(self) -> Document | None:
        system = await self.system()
        ilo4 = dig(system, "links", "Chassis", 0, "href")
        link = link_in(system, "Links", "Chassis", 0) or ilo4
        return await self.get(link) if link else None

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

    async def read_cap(self) -> PowerCap:
        async with self._capping() as cap:
            return await cap.read()

    async def write_cap(self, cap: int | Document) -> None:
        async with self._capping() as resource:
            await (resource.put_back(cap) if isinstance(cap, dict) else resource.set(cap))

    @asynccontextmanager
    async def _capping(self) -> AsyncIterator[PowerLimit | Control]:
        """The resource is looked for once, and again after a failure."""
        known, self._cap = self._cap, None
        with capping():
            cap = known or await find_cap(self, await self.chassis())
            yield cap
        self._cap = cap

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
