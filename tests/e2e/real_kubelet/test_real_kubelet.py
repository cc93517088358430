"""Throttling, with the real kubelet, containerd and runc, and CPU use as the kernel counts it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from simulator.local.binaries import Binaries
from tests.support.cluster import ROOT

HERE = Path(__file__).parent
PROGRAMS = ("buildah", "busybox", "containerd", "ctr", "ip", "runc", "unshare")
HIDDEN_INSIDE = ("/run", "/var/lib", "/var/log", "/opt")


def obstacle():
    if os.geteuid() != 0:
        return "needs root"
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"needs {', '.join(missing)}"
    if not os.access("/sys/fs/cgroup/cpuacct", os.W_OK):
        return "needs a writable cgroup v1 hierarchy"
    if subprocess.run(["unshare", "--net", "--mount", "--cgroup", "true"]).returncode:
        return "needs permission to make namespaces"
    for needed in (ROOT, Path(sys.prefix), Path(sys.base_prefix), Binaries().path("kubelet")):
        if any(needed.is_relative_to(folder) for folder in HIDDEN_INSIDE):
            return f"would not see {needed} from its namespace"
    return None


@pytest.mark.needs_kernel
@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_a_real_container_is_throttled_and_released():
    if reason := obstacle():
        pytest.skip(f"the real kubelet {reason}")
    inner = [sys.executable, "-m", "pytest", "-qs", "-pno:cacheprovider", HERE / "inside.py"]
    subprocess.run(["bash", HERE / "isolate.sh", *inner], cwd=ROOT, check=True)
