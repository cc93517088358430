"""The one way to call a driver: with its current credentials, and without locking its BMC."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from controller.api.driver import BMC_TYPES, DriverSpec, DriverType
from controller.drivers.base import CallRefused, Document, Driver, LoginRefused, PowerCap
from controller.drivers.ipmi import Ipmi
from controller.drivers.metal3 import Metal3
from controller.drivers.redfish.driver import Redfish
from controller.drivers.simulated import Simulated
from controller.drivers.wake_on_lan import WakeOnLan
from controller.drivers.webhook import Webhook, webhook_token
from controller.kube.client import Api, WritesStopped
from controller.kube.secrets import SecretError, Secrets
from policies.model.wording import span

# Longer than the few minutes over which BMCs count failed logins towards a lock-out.
LOGIN_BACK_OFF_SECONDS = 900.0
LOGIN_TRUSTED_SECONDS = 10.0


@dataclass
class Login:
    """One user name and password at one BMC, whichever node, protocol or task uses them."""

    _accepted_at: float = -math.inf
    _retry_at: float = -math.inf
    _refusal: str = ""
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """Unless the login has just worked, calls go one at a time, so that only one can fail."""
        trusted = time.monotonic() - self._accepted_at < LOGIN_TRUSTED_SECONDS
        async with nullcontext() if trusted else self._lock:
            if time.monotonic() < self._retry_at:
                raise CallRefused(self._refusal)
            try:
                yield
            except LoginRefused as error:
                wait = span(LOGIN_BACK_OFF_SECONDS)
                self._refusal = f"{error} (tried again when the Secret changes, or after {wait})"
                self._retry_at = time.monotonic() + LOGIN_BACK_OFF_SECONDS
                raise CallRefused(self._refusal) from None
            self._accepted_at = time.monotonic()


@dataclass(frozen=True)
class Drivers:
    """What the calls of a process share."""

    api: Api
    secrets: Secrets
    logins: dict[tuple[str, ...], Login] = field(
        default_factory=lambda: defaultdict(Login), repr=False
    )


class DriverClient:
    """One node's driver. Every failure is a UserError."""

    def __init__(self, drivers: Drivers, spec: DriverSpec, node: str, boot_id: str = "") -> None:
        self.spec = spec
        self._drivers, self._node, self._boot_id = drivers, node, boot_id
        self._driver: Driver | None = None
        self._credentials: tuple[str, ...] = ()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Driver]:
        """The driver, for calls that switch nothing."""
        try:
            credentials = await self._read_secret()
        except SecretError as error:
            raise CallRefused(str(error)) from error
        if self._driver is None or credentials != self._credentials:
            self._driver, self._credentials = self._build(credentials), credentials
        if self.spec.type not in BMC_TYPES:
            yield self._driver
            return
        bmc = (self.spec.endpoint(self._node) or "").partition("/")[0]
        async with self._drivers.logins[bmc, *credentials].attempt():
            yield self._driver

    @asynccontextmanager
    async def switching(self) -> AsyncIterator[Driver]:
        """The driver, if this replica still leads."""
        async with self.reading() as driver:
            if not self._drivers.api.may_write():
                raise WritesStopped
            yield driver

    async def read_cap(self) -> PowerCap:
        async with self.reading() as driver:
            return await driver.read_cap()

    async def write_cap(self, cap: int | Document) -> None:
        """Cap at these watts, or put back a `PowerCap.setting`, if this replica still leads."""
        async with self.switching() as driver:
            await driver.write_cap(cap)

    async def _read_secret(self) -> tuple[str, ...]:
        """A webhook's token, or a BMC's user name and password: the node's own, else the shared."""
        spec, secrets = self.spec, self._drivers.secrets
        if spec.secret_ref is None or spec.type not in (*BMC_TYPES, DriverType.WEBHOOK):
            return ()
        name = spec.secret_ref.name
        if spec.type is DriverType.WEBHOOK:
            return (await webhook_token(secrets, spec, name),)
        values = await secrets.read(name)
        username = values.get(f"{self._node}.username") or await secrets.value(name, "username")
        password = values.get(f"{self._node}.password") or await secrets.value(name, "password")
        return username, password

    def _build(self, credentials: tuple[str, ...]) -> Driver:
        spec, node, api = self.spec, self._node, self._drivers.api
        address = (spec.addresses or {}).get(node, "")
        match spec.type:
            case DriverType.SIMULATED:
                return Simulated(api, node)
            case DriverType.WEBHOOK:
                return Webhook(spec, node, *credentials)
            case DriverType.REDFISH:
                return Redfish(spec, node, *credentials)
            case DriverType.IPMI:
                username, password = credentials
                return Ipmi(address, username, password, spec.request_timeout)
            case DriverType.METAL3:
                return Metal3(api, address)
            case DriverType.WAKE_ON_LAN:
                assert spec.broadcast and spec.shutdown_pod  # the spec's validation saw to it
                return WakeOnLan(
                    api, node, self._boot_id, address, spec.broadcast, spec.shutdown_pod
                )
