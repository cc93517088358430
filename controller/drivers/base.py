"""What every driver can do, and how its calls fail."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from controller.api.driver import DriverSpec
from controller.errors import UserError
from controller.outbound import NotSent, RemoteError, Reply, Request, Tls, send

MAX_REPLY_MIB = 4

CHECK_LOGIN = "check the credentials in driver.secretRef"
POWERS_OFF = "its BMC may power the machine off when a cap is exceeded"
# How HTTP and Redfish's message registries say that a feature is not there.
LACKING_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
LACKING = re.compile("PropertyNotWritable|PropertyUnknown|ActionNotSupported")
UNLICENSED = re.compile("licen[cs]e", re.IGNORECASE)

Document = dict[str, Any]


class DriverError(UserError):
    """A call that failed, and may or may not have had its effect. Never holds a credential."""

    status = 0  # of the HTTP reply, if there was one
    lacking = False  # whether that reply says that a feature or its licence is not there


class CallRefused(DriverError):
    """A call that certainly had no effect."""


class LoginRefused(CallRefused):
    """The credentials are wrong, and repeating them may lock the account."""


class CapUnsupported(CallRefused):
    """The machine cannot be capped safely, for want of the feature or its licence.

    Unlike other failures, it lasts until somebody changes the BMC.
    """


class PowersOff(CapUnsupported):
    """The BMC is set to power the machine off for exceeding its cap, of these watts."""

    def __init__(self, message: str, watts: float | None) -> None:
        super().__init__(message)
        self.watts = watts


@dataclass(frozen=True, slots=True)
class PowerCap:
    """A machine's power cap, as its BMC reports it."""

    watts: float | None  # None: not capped
    setting: Document  # a few JSON values, from which `write_cap` puts this state back
    min_watts: float | None = None  # the BMC's own range, where it tells
    max_watts: float | None = None


@dataclass(frozen=True, slots=True)
class PowerStatus:
    powered: bool | None  # None: the driver cannot see, as with wake-on-LAN
    system_uuid: str | None = None
    off_pending: bool = False  # an order to be off stands until a power-on replaces it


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
        raise CallRefused("this driver cannot force a power-off")

    async def withdraw(self) -> None:
        """Clear away whatever `shut_down` left behind that could still stop the machine."""
        return

    async def check(self) -> PowerStatus:
        """Try all that can be tried without switching."""
        return await self.read()

    async def read_cap(self) -> PowerCap:
        raise CapUnsupported("this driver cannot cap power")

    async def write_cap(self, cap: int | Document) -> None:
        """Cap at these watts, or put back a `PowerCap.setting`.

        Never makes the BMC power the machine off for exceeding the cap. A BMC may accept a cap
        and drop it, so read it back. A failed call may have made some of its writes.
        """
        raise CapUnsupported("this driver cannot cap power")


class HttpDriver(Driver):
    """A driver that speaks JSON over HTTP.

    It uses no proxy: one for the internet cannot reach a management network, and one that opens
    TLS would get the password wherever `insecureSkipVerify` is set.
    """

    def __init__(self, spec: DriverSpec, node: str, headers: dict[str, str]) -> None:
        fingerprint = (spec.fingerprints or {}).get(node)
        self._tls = Tls(spec.ca, fingerprint, spec.insecure_skip_verify, "driver.ca")
        self._headers, self._seconds = headers, spec.request_timeout

    async def _get(self, url: str) -> Document:
        document = (await self._send("GET", url)).document
        if not isinstance(document, dict):
            raise DriverError(f"GET {url} did not answer with a JSON object")
        return document

    async def _send(
        self, method: str, url: str, body: Document | None = None, etag: str | None = None
    ) -> Reply:
        headers = self._headers | ({"If-Match": etag} if etag else {})
        request = Request(url, headers=headers, method=method, body=body, direct=True)
        try:
            reply = await send(request, self._tls, self._seconds, MAX_REPLY_MIB)
        except RemoteError as error:
            failure = CallRefused if isinstance(error, NotSent) else DriverError
            raise failure(f"{method} {url}: {error}") from None
        if reply.status < HTTPStatus.MULTIPLE_CHOICES:
            return reply
        raise _refusal(f"{method} {url} answered {reply.status}", reply)


def _refusal(message: str, reply: Reply) -> DriverError:
    if reply.status == HTTPStatus.UNAUTHORIZED:
        return LoginRefused(f"{message}; {CHECK_LOGIN}")
    said = str(reply.document)
    if unlicensed := bool(UNLICENSED.search(said)):
        message += "; it needs a licence"
    elif reply.status == HTTPStatus.FORBIDDEN:
        message += "; check what the account in driver.secretRef may do"
    error = failure_for(reply.status)(message)
    error.status = reply.status
    error.lacking = unlicensed or reply.status in LACKING_STATUSES or bool(LACKING.search(said))
    return error


@contextmanager
def capping() -> Iterator[None]:
    """Tells a service that cannot cap from one that failed this time."""
    try:
        yield
    except DriverError as error:
        if error.lacking:
            raise CapUnsupported(f"cannot cap power: {error}") from None
        raise


def positive(value: object) -> float | None:
    """Watts from a reply. Firmware says "none" with a null, a zero or a negative number."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 < value < math.inf else None


def failure_for(status: int) -> type[DriverError]:
    """The error for an HTTP status. After a 5xx or no answer, the call may have had its effect."""
    return CallRefused if 0 < status < HTTPStatus.INTERNAL_SERVER_ERROR else DriverError
