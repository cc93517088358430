"""A power cap through the power management commands of DCMI 1.5, section 6.6."""

import struct
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from controller.drivers.base import (
    POWERS_OFF,
    CallRefused,
    CapUnsupported,
    Document,
    DriverError,
    PowerCap,
    PowersOff,
    positive,
)

GET_LIMIT = [0x2C, 0x03, 0xDC, 0, 0]
SET_LIMIT = [0x2C, 0x04, 0xDC, 0, 0, 0]
ACTIVATE = [0x2C, 0x05, 0xDC, 1, 0, 0]
DEACTIVATE = [0x2C, 0x05, 0xDC, 0, 0, 0]
LAYOUT = struct.Struct("<BHI2xH")
NO_ACTION, LOG_EVENT = 0x00, 0x11  # 0x01 powers off, and the others are the maker's own
MAX_WATTS = 0xFFFF

# Completion codes.
NOT_ACTIVE = 0x80
LACKING = {0xC1: "has no DCMI power limit", 0xD6: "has it disabled", 0x6F: "needs a licence"}
OUT_OF_RANGE = {0x84: "watts", 0x85: "correction time", 0x89: "sampling period"}


class Answer(NamedTuple):
    code: int
    data: list[int]
    error: str


class Limit(NamedTuple):
    action: int = LOG_EVENT
    watts: int = 0
    correction_ms: int = 0
    period_seconds: int = 0

    @property
    def harmless(self) -> bool:
        return self.action in (NO_ACTION, LOG_EVENT)

    def command(self) -> list[int]:
        return [*SET_LIMIT, *LAYOUT.pack(*self)]


@dataclass(frozen=True, slots=True)
class Dcmi:
    name: str
    session: Callable[..., Awaitable[list[Answer]]]

    async def read(self) -> PowerCap:
        active, limit = await self._get()
        watts = positive(limit.watts) if active else None
        return PowerCap(watts, {"watts": watts, "dcmi": list(limit)})

    async def set(self, watts: int) -> None:
        if not 0 < watts <= MAX_WATTS:
            raise CallRefused(f"a DCMI power limit is 1 to {MAX_WATTS} W")
        active, old = await self._get()
        action = old.action if old.harmless else LOG_EVENT
        # A BMC that never had a limit reports zeros, which it does not accept.
        new = Limit(action, watts, old.correction_ms or 6000, old.period_seconds or 5)
        written, read = await self.session(new.command(), GET_LIMIT)
        self._check(written)
        if not self._parse(read)[1].harmless:
            await self.put_back({"watts": old.watts if active else None, "dcmi": list(old)})
            raise CapUnsupported(f"{self.name}: {POWERS_OFF}; try the Redfish driver")
        if not active:
            self._check(*await self.session(ACTIVATE))

    async def put_back(self, setting: Document) -> None:
        watts, limit = positive(setting.get("watts")), _recorded(setting)
        if watts and not (limit and limit.harmless):  # recorded through another driver
            await self.set(round(watts))
        elif watts and limit:
            for answer in await self.session(limit.command(), ACTIVATE):
                self._check(answer)
        else:
            lifted, read = await self.session(DEACTIVATE, GET_LIMIT)
            if self._parse(read)[0]:
                self._check(lifted)
                raise DriverError(f"{self.name} did not lift its power limit")
            # The cap is gone, so a refusal of its dormant values is no failure. They may hold a
            # power-off, and some BMCs activate whatever is set.
            if limit and limit.watts:
                await self.session(limit.command(), DEACTIVATE)

    async def _get(self) -> tuple[bool, Limit]:
        active, limit = self._parse(*await self.session(GET_LIMIT))
        if active and not limit.harmless:
            message = f"{self.name}: {POWERS_OFF}; set its exception action to none"
            raise PowersOff(message, positive(limit.watts))
        return active, limit

    def _parse(self, answer: Answer) -> tuple[bool, Limit]:
        active, data = answer.code != NOT_ACTIVE, bytes(answer.data[3:])
        if active:
            self._check(answer)
        if len(data) >= LAYOUT.size:
            return active, Limit(*LAYOUT.unpack_from(data))
        if active:
            raise DriverError(f"{self.name} gave a power limit that is cut short")
        return False, Limit()

    def _check(self, answer: Answer) -> None:
        if answer.code in LACKING:
            raise CapUnsupported(f"{self.name} cannot cap power: it {LACKING[answer.code]}")
        if answer.code in OUT_OF_RANGE:
            what = OUT_OF_RANGE[answer.code]
            raise CallRefused(f"{self.name} refused the cap's {what} as out of its range")
        if answer.code:
            raise DriverError(f"{self.name}: {answer.error}")


def _recorded(setting: Document) -> Limit | None:
    try:
        return Limit(*LAYOUT.unpack(LAYOUT.pack(*setting["dcmi"])))
    except (KeyError, TypeError, struct.error):
        return None
