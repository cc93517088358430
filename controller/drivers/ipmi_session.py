"""One IPMI session, run as a program by `ipmi.py`: a JSON request in, a JSON answer out."""

import json
import signal
import sys
from typing import Any

# If the operator is killed meanwhile, its command must not arrive after another has taken over.
LIFETIME_SECONDS = 10


def converse(login: dict[str, Any], commands: list[list[int]]) -> str | list[list[int] | str]:
    """Why it could not log in, or else each command's data or error."""
    try:
        from pyghmi.exceptions import PyghmiException
        from pyghmi.ipmi.private.session import Session
    except ImportError:
        return "pyghmi is missing; install wattshed[drivers]"
    try:
        session = Session(**login, keepalive=False)
    except (PyghmiException, OSError, UnicodeError) as error:
        return "no answer" if error.args in ((None,), ("timeout",)) else str(error)
    replies = [
        session.raw_command(netfn=netfn, command=command, data=data)
        for netfn, command, *data in commands
    ]
    session.logout()
    return [str(reply["error"]) if "error" in reply else list(reply["data"]) for reply in replies]


if __name__ == "__main__":
    signal.alarm(LIFETIME_SECONDS)
    json.dump(converse(**json.load(sys.stdin)), sys.stdout)
