"""The machine's processes, read from /proc because a small system has neither ps nor pgrep."""

import contextlib
from pathlib import Path


def status(pid):
    """The fields of /proc/PID/status. Raises OSError once the process is gone."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    try:
        return not status(pid)["State"].startswith("Z")
    except OSError:
        return False


def pids_with(argument):
    """The processes whose command line holds that text."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if argument.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found
