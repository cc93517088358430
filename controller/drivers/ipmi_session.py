"""One IPMI session, run as a program by `ipmi.py`: a JSON request in, a JSON answer out."""

import json
import signal
import sys
from typing import Any


def converse(login: dict[str, Any], commands: list[list[int]]) -> str | list[list[object]]:
    """Why it could not log in, or else each command's completion code, data and error."""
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
    return [
        [reply.get("code", 0xFF), list(reply.get("data", ())), str(reply.get("error", ""))]
        for reply in replies
    ]


if __name__ == "__main__":
    request = json.load(sys.stdin)
    signal.setitimer(signal.ITIMER_REAL, request["seconds"])
    json.dump(converse(request["login"], request["commands"]), sys.stdout)
