import subprocess

import pytest

from controller.errors import UserError
from simulator.local.binaries import PROGRAMS, Binaries
from simulator.local.control_plane import ControlPlane
from tests.support import manifests
from tests.support.waiting import eventually


def test_real_controllers_run_and_a_reset_removes_what_they_made(cluster):
    cluster.add(manifests.namespace("team"), manifests.node("a"))
    cluster.add(manifests.job("once", namespace="team"), manifests.deployment("web", replicas=2))
    eventually(lambda: len(cluster.list("Pod")) == 3)
    assert "web" in cluster.kubectl("get", "deployments").stdout

    cluster.reset()

    assert cluster.list("Pod") == cluster.list("Node") == []
    cluster.add(manifests.namespace("team"), manifests.pod("again", namespace="team"))
    assert cluster.operator_token()


def test_kube_scheduler_runs_on_request(cluster, kube_scheduler):
    cluster.add(manifests.node("a"), manifests.pod("web", schedulerName="default-scheduler"))
    assert eventually(lambda: cluster.node_of("web")) == "a"


@pytest.mark.slow
def test_a_named_folder_without_the_programs_is_refused_by_name(tmp_path):
    refusal = pytest.raises(UserError, match="no executable named kube-apiserver")
    with refusal, ControlPlane(Binaries(folder=tmp_path)):
        pass


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.slow
def test_each_program_is_in_the_package_that_is_fetched_for_it(program):
    subprocess.run([Binaries().path(program), "--help"], capture_output=True, check=True)
