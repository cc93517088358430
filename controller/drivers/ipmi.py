"""IPMI 2.0 over LAN."""

import asyncio
import contextlib
import json
import re
import sys
from pathlib import Path
from uuid import UUID

from controller.api.driver import IPMI_PORT, host_and_port
from controller.drivers.base import CallRefused, Driver, DriverError, LoginRefused, PowerStatus

SESSION_SCRIPT = Path(__file__).with_name("ipmi_session.py")

# Network function, command and data, from the IPMI 2.0 specification.
GET_CHASSIS_STATUS = [0x00, 0x01]
GET_SYSTEM_GUID = [0x06, 0x37]
POWER_DOWN = [0x00, 0x02, 0x00]
POWER_UP = [0x00, 0x02, 0x01]
SOFT_SHUTDOWN = [0x00, 0x02, 0x05]
GUID_BYTES = 16
# How pyghmi words a BMC's refusal of a user name, a password or a privilege level.
BAD_LOGIN = re.compile("password|unauthorized|username|invalid role|integrity check", re.IGNORECASE)


class Ipmi(Driver):
    """pyghmi blocks, and runs all sessions in one shared loop. So each call gets a process of its
    own, which ends itself when its BMC hangs and cannot delay another BMC's."""

    def __init__(self, address: str, username: str, password: str) -> None:
        host, port = host_and_port(address, IPMI_PORT)
        self._address = address
        self._login = {"bmc": host, "port": port, "userid": username, "password": password}

    async def read(self) -> PowerStatus:
        chassis, guid = await self._session(GET_CHASSIS_STATUS, GET_SYSTEM_GUID)
        if isinstance(chassis, str) or not chassis:
            raise DriverError(f"IPMI at {self._address} gave no chassis status: {chassis}")
        known = not isinstance(guid, str) and len(guid) == GUID_BYTES
        uuid = str(UUID(bytes_le=bytes(map(int, guid)))) if known else None
        return PowerStatus(bool(chassis[0] & 1), uuid)

    async def power_on(self) -> None:
        await self._control(POWER_UP)

    async def shut_down(self) -> None:
        await self._control(SOFT_SHUTDOWN)

    async def force_off(self) -> None:
        await self._control(POWER_DOWN)

    async def _control(self, command: list[int]) -> None:
        (reply,) = await self._session(command)
        if isinstance(reply, str):
            raise DriverError(f"IPMI at {self._address}: {reply}")

    async def _session(self, *commands: list[int]) -> list[list[int] | str]:
        """Each command's data, or its error."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", SESSION_SCRIPT, stdin=pipe, stdout=pipe, stderr=pipe
        )
        # On standard input, because any process can read another's arguments.
        request = json.dumps({"login": self._login, "commands": commands})
        try:
            output, _ = await process.communicate(request.encode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if not output:
            raise DriverError(f"IPMI at {self._address} ended with status {process.returncode}")
        answer: str | list[list[int] | str] = json.loads(output)
        if isinstance(answer, str):
            failure = LoginRefused if BAD_LOGIN.search(answer) else CallRefused
            raise failure(f"cannot log in to IPMI at {self._address}: {answer}")
        return answer
