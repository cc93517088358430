"""Builds Wattshed's image, installs the chart on a real kubelet, has the operator power a virtual
machine off and on, and prints what happens. Everything runs in namespaces of its own."""

import argparse
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from controller.errors import UserError
from simulator.local.binaries import Binaries
from tests.e2e.real_kubelet import builds, node
from tests.e2e.real_kubelet.story import PARTS
from tests.support.cluster import ROOT

# By part of the story: each program that it runs, and its Debian package.
PACKAGES = {
    "pod": {
        "buildah": "buildah",
        "busybox": "busybox-static",
        "containerd": "containerd",
        f"{node.CNI_PLUGINS}/bridge": "containernetworking-plugins",
        "ip": "iproute2",
        "mmdebstrap": "mmdebstrap",
        "runc": "runc",
    },
    "worker": {
        "ipmi_sim": "openipmi",
        "mke2fs": "e2fsprogs",
        "qemu-system-x86_64": "qemu-system-x86",
    },
}
HIDDEN_INSIDE = ("/run", "/var/lib", "/var/log", "/opt")


def obstacle(parts):
    """Why this machine cannot play those parts, or None."""
    if os.geteuid() != 0:
        return "needs root"
    needed = {name: package for part in ("pod", *parts) for name, package in PACKAGES[part].items()}
    if missing := [package for name, package in needed.items() if not shutil.which(name)]:
        return f"needs the Debian packages {' '.join(missing)}"
    if "worker" in parts and platform.machine() != "x86_64":
        return "needs an x86-64 machine for its worker"
    if not os.access("/sys/fs/cgroup/cpuacct", os.W_OK):
        return "needs a writable cgroup v1 hierarchy"
    if subprocess.run(["unshare", "--net", "--mount", "--cgroup", "true"]).returncode:
        return "needs permission to make namespaces"
    for path in (ROOT, Path(sys.prefix), Path(sys.base_prefix), builds.CACHE):
        if any(path.is_relative_to(folder) for folder in HIDDEN_INSIDE):
            return f"would not see {path} from its namespace"
    return None


def launch(arguments):
    parts = [arguments.only] if arguments.only else list(PARTS)
    if reason := obstacle(parts):
        raise UserError(f"the rack {reason}")
    _take_lock()
    for program in ("kubelet", "helm", "prometheus"):
        Binaries().path(program)  # fetched now, since the rack has no way out
    print("Building the image", flush=True)
    builds.build_images(arguments.base)
    if "worker" in parts:
        builds.worker_root()
    if arguments.build_only:
        return
    play = [sys.executable, "-um", "tests.e2e.real_kubelet.play", arguments.out.resolve(), *parts]
    os.chdir(ROOT)
    os.execvp("bash", ["bash", Path(__file__).with_name("isolate.sh"), *play])


def _take_lock():
    """Held until the last of the rack's processes has ended."""
    builds.CACHE.mkdir(parents=True, exist_ok=True)
    lock = os.open(builds.CACHE / ".lock", os.O_CREAT | os.O_WRONLY)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError("another rack is running on this machine") from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="hack/rack", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="play one part; pod needs no virtual machine")
    parser.add_argument("--base", help="the image to build on (default: Debian, made here)")
    parser.add_argument("--build-only", action="store_true", help="fill the cache, and stop")
    parser.add_argument("--out", type=Path, default=ROOT / "out/rack", help="a folder for the logs")
    try:
        launch(parser.parse_args())
    except UserError as error:
        sys.exit(str(error))
