import math
import os
import resource
import subprocess
import sys
import time

import pytest

from simulator.local.admin import Refused
from tests.bad_input.worst import ANNOTATIONS, MAX_BYTES
from tests.support import manifests
from tests.support.cluster import ROOT
from tests.support.waiting import eventually

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each reserves memory


@pytest.mark.slow
def test_the_worst_inputs_are_refused_under_a_cap_on_memory_and_cpu():
    command = [sys.executable, "-m", "tests.bad_input.worst"]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | ONE_THREAD
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_malformed_annotation_is_named_and_its_pod_is_not_held(cluster, kubelets, start_operator):
    operator = start_operator(env=ONE_THREAD)
    resource.prlimit(operator.child.process.pid, resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    cluster.add(manifests.node("n"))
    held = {"class": "batch", "not-before": "1h"}
    cluster.add(manifests.pod("right", wattshed=held))
    for number, (key, text, said) in enumerate(ANNOTATIONS.values()):
        name = f"wrong-{number}"
        cluster.add(manifests.pod(name, cpu="100m", wattshed=held | {key: text}))
        eventually(lambda name=name: cluster.phase(name) == "Running")
        (warning,) = eventually(lambda name=name: warnings(cluster, name))
        assert warning.startswith(f"annotation wattshed.dev/{key}: ") and said in warning
        assert f"For example: wattshed.dev/{key}: " in warning and len(warning) < 400
    assert (cluster.node_of("right"), warnings(cluster, "right")) == (None, [])
    assert "Traceback" not in operator.log()


def warnings(cluster, pod):
    return [each["message"] for each in cluster.events(pod) if each["type"] == "Warning"]


@pytest.mark.parametrize(
    ("watts", "said"), [([1] * 5001, "at most 5000 items"), ([1, str(math.nan)], "type number")]
)
def test_the_api_server_refuses_a_forecast_that_is_too_long_or_has_nan(cluster, watts, said):
    points = [(int(time.time()) + 60 * step, each) for step, each in enumerate(watts)]
    with pytest.raises(Refused, match=said):
        cluster.add(manifests.envelope(points=points))
