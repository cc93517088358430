"""IPMI 2.0 over LAN."""

import asyncio
import contextlib
import json
import re
import signal
import sys
from pathlib import Path
from uuid import UUID

from controller.api.driver import IPMI_PORT, host_and_port
from controller.drivers.base import (
    CallRefused,
    Document,
    Driver,
    DriverError,
    LoginRefused,
    PowerCap,
    PowerStatus,
)
from controller.drivers.dcmi import GET_LIMIT, Answer, Dcmi

SESSION_SCRIPT = Path(__file__).with_name("ipmi_session.py")

# Network function, command and data, from the IPMI 2.0 specification.
GET_CHASSIS_STATUS = [0x00, 0x01]
GET_SYSTEM_GUID = [0x06, 0x37]
POWER_DOWN = [0x00, 0x02, 0x00]
POWER_UP = [0x00, 0x02, 0x01]
SOFT_SHUTDOWN = [0x00, 0x02, 0x05]
GUID_BYTES = 16
READS = (GET_CHASSIS_STATUS, GET_SYSTEM_GUID, GET_LIMIT)
# If the operator is killed meanwhile, its order must not arrive after another has taken over.
ORDER_SECONDS = 10.0
# How pyghmi words a BMC's refusal of a user name, a password or a privilege level.
BAD_LOGIN = re.compile("password|unauthorized|username|invalid role|integrity check", re.IGNORECASE)


class Ipmi(Driver):
    """pyghmi blocks, and runs all sessions in one shared loop. So each call gets a process of its
    own, which ends itself when its BMC hangs and cannot delay another BMC's."""

    def __init__(self, address: str, username: str, password: str, seconds: float) -> None:
        host, port = host_and_port(address, IPMI_PORT)
        self._address, self._seconds = address, seconds
        self._dcmi = Dcmi(f"IPMI at {address}", self._session)
        self._login = {"bmc": host, "port": port, "userid": username, "password": password}

    async def read(self) -> PowerStatus:
        chassis, guid = await self._session(GET_CHASSIS_STATUS, GET_SYSTEM_GUID)
        if chassis.code or not chassis.data:
            raise DriverError(f"IPMI at {self._address} gave no chassis status: {chassis.error}")
        known = not guid.code and len(guid.data) == GUID_BYTES
        uuid = str(UUID(bytes_le=bytes(guid.data))) if known else None
        return PowerStatus(bool(chassis.data[0] & 1), uuid)

    async def power_on(self) -> None:
        await self._control(POWER_UP)

    async def shut_down(self) -> None:
        await self._control(SOFT_SHUTDOWN)

    async def force_off(self) -> None:
        await self._control(POWER_DOWN)

    async def read_cap(self) -> PowerCap:
        return await self._dcmi.read()

    async def write_cap(self, cap: int | Document) -> None:
        await (self._dcmi.put_back(cap) if isinstance(cap, dict) else self._dcmi.set(cap))

    async def _control(self, command: list[int]) -> None:
        (answer,) = await self._session(command)
        if answer.code:
            raise DriverError(f"IPMI at {self._address}: {answer.error}")

    async def _session(self, *commands: list[int]) -> list[Answer]:
        reads = all(command in READS for command in commands)
        seconds = self._seconds if reads else min(self._seconds, ORDER_SECONDS)
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", SESSION_SCRIPT, stdin=pipe, stdout=pipe, stderr=pipe
        )
        # On standard input, because any process can read another's arguments.
        request = json.dumps({"login": self._login, "commands": commands, "seconds": seconds})
        try:
            output, _ = await process.communicate(request.encode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if process.returncode == -signal.SIGALRM:
            raise DriverError(f"IPMI at {self._address}: no answer within {seconds:g} s")
        if not output:
            raise DriverError(f"IPMI at {self._address} ended with status {process.returncode}")
        answer = json.loads(output)
        if isinstance(answer, str):
            failure = LoginRefused if BAD_LOGIN.search(answer) else CallRefused
            raise failure(f"cannot log in to IPMI at {self._address}: {answer}")
        return [Answer(*each) for each in answer]
