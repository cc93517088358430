"""What every driver can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from controller.errors import UserError
from controller.kube.secrets import Secrets


class DriverError(UserError):
    """A call that failed, and may or may not have had its effect. Never holds a credential."""


class Refused(DriverError):
    """A call that certainly had no effect."""


@dataclass(frozen=True, slots=True)
class PowerStatus:
    powered: bool | None  # None: the driver cannot see, as with wake-on-LAN
    system_uuid: str | None = None


class Driver(ABC):
    """Switches one machine. Every call is safe to repeat and to cancel."""

    @abstractmethod
    async def read(self) -> PowerStatus: ...

    @abstractmethod
    async def power_on(self) -> None: ...

    @abstractmethod
    async def shut_down(self) -> None:
        """Ask the operating system to shut down, without waiting for it."""

    async def force_off(self) -> None:
        raise Refused("this driver cannot force a power-off")

    async def withdraw(self) -> None:
        """Clear away whatever `shut_down` left behind."""
        return

    async def check(self) -> PowerStatus:
        """Try all that can be tried without switching."""
        return await self.read()


async def login(secrets: Secrets, secret: str, node: str) -> tuple[str, str]:
    """A BMC's user name and password: the node's own if the Secret has them, else the shared."""
    values = await secrets.read(secret)

    async def value(key: str) -> str:
        return values.get(f"{node}.{key}") or await secrets.value(secret, key)

    return await value("username"), await value("password")
