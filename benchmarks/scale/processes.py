"""What Linux knows about a running program and its worker processes."""

import asyncio
import contextlib
import os
from pathlib import Path

SAMPLE_SECONDS = 0.1


def cpu_seconds(child):
    """With that of its workers, running or ended."""
    ticks = sum(map(int, _stat(child.process.pid)[11:15]))
    for worker in _workers(child):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, _stat(worker)[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


class Memory:
    """The most that a program has held, in MB: alone, and with what only its workers held."""

    def __init__(self, child):
        self._child, self._sampled = child, 0.0

    @property
    def alone(self):
        return _megabytes(self._child.process.pid, "status", "VmHWM")

    @property
    def with_workers(self):
        return max(self._sampled, self.alone)

    async def follow(self):
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            with contextlib.suppress(OSError):
                own = _megabytes(self._child.process.pid, "status", "VmRSS")
                more = (
                    _megabytes(pid, "smaps_rollup", "Private_") for pid in _workers(self._child)
                )
                self._sampled = max(self._sampled, own + sum(more))


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _workers(child):
    pid = child.process.pid
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def _megabytes(pid, file, field):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
