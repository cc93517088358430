"""The part of hack/rack's story that needs no virtual machine."""

import subprocess
import sys

import pytest

from tests.e2e.real_kubelet import launch
from tests.support.cluster import ROOT


@pytest.mark.needs_kernel
@pytest.mark.needs_kubernetes(33, "in-place resize")
@pytest.mark.timeout(1200)  # the first run builds the image
def test_the_chart_runs_in_its_pod_throttles_a_container_and_holds_a_job(tmp_path):
    if reason := launch.obstacle(["pod"]):
        pytest.skip(f"the rack {reason}")
    command = [sys.executable, "-m", launch.__name__, "--only=pod", f"--out={tmp_path}"]
    with subprocess.Popen(command, cwd=ROOT) as rack:
        try:
            assert rack.wait() == 0
        finally:
            rack.terminate()  # which, unlike a kill, lets it remove its cgroups
