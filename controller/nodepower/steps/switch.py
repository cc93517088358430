"""A node's driver behind a time limit and the leader's Lease, and the check of its identity."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID

from controller.api.driver import BMC_TYPES, DriverSpec, DriverType
from controller.drivers.base import Driver, DriverError, PowerStatus, Refused, login
from controller.drivers.ipmi import Ipmi
from controller.drivers.redfish.driver import Redfish
from controller.drivers.simulated import Simulated
from controller.drivers.wake_on_lan import WakeOnLan
from controller.drivers.webhook import Webhook, webhook_token
from controller.kube.client import Api, WritesStopped
from controller.kube.secrets import SecretError, Secrets
from controller.nodepower.machine import Machine

CALL_SECONDS = 10.0


class Switch:
    """Lives for one step of a cycle. Every failure is a UserError."""

    def __init__(self, api: Api, secrets: Secrets, spec: DriverSpec, machine: Machine) -> None:
        self.spec = spec
        self._api, self._secrets, self._machine = api, secrets, machine
        self._driver: Driver | None = None

    async def read(self) -> PowerStatus:
        async with self._call() as driver:
            return await driver.read()

    async def check(self) -> PowerStatus:
        async with self._call() as driver:
            return await driver.check()

    async def power_on(self) -> None:
        async with self._command() as driver:
            await driver.power_on()

    async def shut_down(self) -> None:
        async with self._command() as driver:
            await driver.shut_down()

    async def force_off(self) -> None:
        async with self._command() as driver:
            await driver.force_off()

    async def withdraw(self) -> None:
        if self.spec.type is DriverType.WAKE_ON_LAN:
            async with self._command() as driver:
                await driver.withdraw()

    @asynccontextmanager
    async def _command(self) -> AsyncIterator[Driver]:
        async with self._call() as driver:
            if not self._api.may_write():
                raise WritesStopped
            yield driver

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[Driver]:
        # A driver that failed is made anew, so that a corrected password is picked up.
        driver, self._driver = self._driver, None
        try:
            async with asyncio.timeout(CALL_SECONDS):
                driver = driver or await self._connect()
                yield driver
        except TimeoutError:
            message = f"the {self.spec.type} driver had no answer within {CALL_SECONDS:g} s"
            raise DriverError(message) from None
        except SecretError as error:
            raise Refused(str(error)) from error
        self._driver = driver

    async def _connect(self) -> Driver:
        spec, node = self.spec, self._machine.name
        address = (spec.addresses or {}).get(node, "")
        secret = spec.secret_ref.name if spec.secret_ref else ""
        match spec.type:
            case DriverType.SIMULATED:
                return Simulated(self._api, node)
            case DriverType.WEBHOOK:
                return Webhook(spec, node, await webhook_token(self._secrets, spec))
            case DriverType.REDFISH:
                return Redfish(spec, address, *await login(self._secrets, secret, node))
            case DriverType.IPMI:
                return Ipmi(address, *await login(self._secrets, secret, node))
            case DriverType.WAKE_ON_LAN:
                assert spec.broadcast and spec.shutdown_pod  # the spec's validation saw to it
                boot_id = self._machine.record.boot_id or self._machine.boot_id
                return WakeOnLan(
                    self._api, node, boot_id, address, spec.broadcast, spec.shutdown_pod
                )


def why_not_this_machine(
    spec: DriverSpec, status: PowerStatus, machine: Machine, twin: str | None
) -> str | None:
    """Why the address may be another machine's. `twin` is a node with the same system UUID."""
    if spec.skip_identity_check or (status.system_uuid is None and spec.type not in BMC_TYPES):
        return None
    theirs, ours = _uuid(status.system_uuid), _uuid(machine.system_uuid)
    if theirs is None or ours is None:
        silent = "its BMC" if theirs is None else "its kubelet"
        return f"{silent} reports no system UUID; see driver.skipIdentityCheck"
    # SMBIOS stores the first three fields little-endian, which firmware before 2.6 and many BMCs
    # ignore. The IPMI specification reverses all sixteen bytes.
    if ours.bytes not in (theirs.bytes, theirs.bytes_le, theirs.bytes_le[::-1]):
        return f"its address leads to system {theirs}, but the node is {ours}; check the address"
    if twin:
        return (
            f"{twin} has the same system UUID, so it proves nothing; see driver.skipIdentityCheck"
        )
    return None


def _uuid(text: str | None) -> UUID | None:
    try:
        uuid = UUID((text or "").strip())
    except ValueError:
        return None
    return None if uuid.int in (0, 2**128 - 1) else uuid  # SMBIOS for "not set"
