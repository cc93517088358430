"""Child processes and a scratch folder that never outlive their owner."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from controller.errors import UserError
from simulator.local import keeper

LOOPBACK = "127.0.0.1"
START_SECONDS = 240.0  # a control plane needs five on an idle machine, and far more on a busy one


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log_path: Path

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def stop(self) -> None:
        """End it politely, as Kubernetes would."""
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise self._failure("stopped")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.1)

    def _failure(self, what: str) -> UserError:
        return UserError(f"{self.name} {what}: {' | '.join(self.log().splitlines()[-3:])}")


class Processes:
    """Children in a process group of their own, so that Ctrl-C reaches only their owner."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="wattshed-"))
        self.children: list[Child] = []
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Child:
        log_path = self.folder / f"{len(self.children)}-{name}.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {})},
                process_group=self._keeper.pid,
            )
        self.children.append(Child(name, process, log_path))
        return self.children[-1]

    def close(self) -> None:
        for child in reversed(self.children):
            child.kill()
        if self._keeper.returncode is None:
            self._keeper.communicate()  # its output closes once the folder is gone


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in listeners:
            listener.bind((LOOPBACK, 0))
        return [listener.getsockname()[1] for listener in listeners]
