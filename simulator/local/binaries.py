"""Finds the programs that the local cluster runs, fetching them from conda-forge the first time."""

import asyncio
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from controller.errors import UserError

CHANNEL = "conda-forge"
KUBERNETES_VERSION = "1.34"

VERSION_VARIABLE = "WATTSHED_KUBERNETES_VERSION"
FOLDER_VARIABLE = "WATTSHED_BINARIES"

_KUBERNETES_PROGRAMS = {
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "kubelet",
}
_OTHER_PACKAGES = {
    "actionlint": "actionlint 1.7.*",
    "helm": "kubernetes-helm >=3.14",
    "prometheus": "prometheus >=2.34",
    "shellcheck": "shellcheck >=0.9",
}
PROGRAMS = sorted({*_KUBERNETES_PROGRAMS, *_OTHER_PACKAGES})


class Binaries:
    """Programs from `folder` if one is named, else from the user's cache."""

    def __init__(self, version: str | None = None, folder: Path | None = None) -> None:
        self.version = version or os.environ.get(VERSION_VARIABLE) or KUBERNETES_VERSION
        named = folder or os.environ.get(FOLDER_VARIABLE)
        self.folder = Path(named).resolve() if named else None

    def path(self, program: str) -> Path:
        if self.folder is not None:
            path = self.folder / program
            if not os.access(path, os.X_OK):
                raise UserError(f"{self.folder} holds no executable named {program}")
            return path
        if program in _KUBERNETES_PROGRAMS:
            version = self.version.removeprefix("v")
            specs = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]
            return _fetched(f"kubernetes-{version}", specs) / program
        spec = _OTHER_PACKAGES[program]
        return _fetched(spec.split()[0], [spec]) / program

    def minor_version(self) -> int:
        """Asks the API server itself, since a named folder may hold any version."""
        answer = subprocess.check_output([self.path("kube-apiserver"), "--version"], text=True)
        return int(answer.split(".")[1])  # Kubernetes v1.34.3


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wattshed"


def _fetched(name: str, specs: list[str]) -> Path:
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {name} from {CHANNEL} into {prefix} (once)", file=sys.stderr)
                # In a thread, since the caller may be inside an event loop of its own.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(name, specs, prefix)).result()
                complete.touch()
    return prefix / "bin"


async def _install(name: str, specs: list[str], prefix: Path) -> None:
    import rattler
    from rattler import exceptions

    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    except (exceptions.SolverError, exceptions.GatewayError, exceptions.InstallerError) as error:
        cause = " ".join(str(error).split())
        raise UserError(
            f"cannot fetch {name} from {CHANNEL} ({cause}); "
            f"set {FOLDER_VARIABLE} to a folder that holds the programs"
        ) from error
