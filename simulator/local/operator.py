"""`wattshed run` as a process of its own, serving its metrics on loopback."""

import sys
from collections.abc import Mapping
from pathlib import Path

import urllib3

from simulator.local.processes import LOOPBACK, Processes, free_ports

# The folder that holds the packages, so that the child runs this very code from any directory.
SOURCE = Path(__file__).parents[2]


class LocalOperator:
    def __init__(
        self,
        processes: Processes,
        kubeconfig: Path,
        *flags: str,
        env: Mapping[str, str] | None = None,
    ) -> None:
        (port,) = free_ports(1)
        self.address = f"{LOOPBACK}:{port}"
        command = [sys.executable, "-P", "-m", "wattshed", "run", f"--kubeconfig={kubeconfig}"]
        command += [f"--metrics-address={self.address}", *flags]
        self.child = processes.start(
            "operator", command, {"PYTHONPATH": str(SOURCE), **(env or {})}
        )

    def wait_until_ready(self) -> None:
        self.child.wait_until(lambda: answers(f"http://{self.address}/readyz"))


def answers(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False, timeout=30).status == 200
    except urllib3.exceptions.HTTPError:
        return False
