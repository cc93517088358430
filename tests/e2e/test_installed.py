"""What must hold wherever Wattshed is installed.

By default these run on the local cluster. With `--kubeconfig` they run on that cluster, which must
be a throwaway one such as hack/kind-up makes: they drain and cordon its nodes.
"""

import contextlib
import time

import pytest

from simulator.local.admin import Refused
from tests.support import manifests
from tests.support.cluster import Cluster, condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

NAME = "wattshed-test"
SLEEPER = {"image": "busybox:1.37", "command": ["sleep", "2"]}


@pytest.fixture
def site(request):
    """A cluster with a running operator, and workers that have the Simulated driver."""
    kubeconfig = request.config.getoption("--kubeconfig")
    if kubeconfig:
        cluster = Cluster(kubeconfig.resolve())
        drivers = [each["spec"].get("driver", {}) for each in cluster.list("NodePowerProfile")]
        assert drivers == [{"type": "Simulated"}], "this is not a cluster from hack/kind-up"
        assert cluster.list("PowerEnvelope") == [], "this cluster is in use"
    else:
        cluster = request.getfixturevalue("cluster")
        cluster.add(manifests.profile(), *(manifests.node(f"worker-{n}") for n in range(3)))
        for fixture in ("kubelets", "operator"):
            request.getfixturevalue(fixture)
    cluster.add(manifests.namespace(NAME))
    yield cluster
    if kubeconfig:
        with contextlib.suppress(Refused):
            cluster.delete("PowerEnvelope", NAME)
        cluster.delete("Namespace", NAME)
        eventually(lambda: not cluster.answers(cluster.path("Namespace", NAME)))


def cordoned(cluster):
    return {
        each["metadata"]["name"]
        for each in cluster.list("Node")
        if each["spec"].get("unschedulable")
    }


def test_a_job_waits_for_the_sun_and_runs_when_the_forecast_brings_it(site):
    def sun_at(sunrise):
        points = [(now - 60, 0), (sunrise, 5000), (now + 7200, 5000)]
        site.apply(manifests.envelope(NAME, points))

    now = time.time()
    sun_at(now + 3600)
    eventually(lambda: condition(site.get("PowerEnvelope", NAME), "Ready")["status"] == "True")
    job = manifests.job("batch", namespace=NAME, wattshed={"due": "2h", "duration": "2s"})
    job["spec"]["template"]["spec"]["containers"][0] |= SLEEPER
    site.add(job)
    eventually(
        lambda: "held" in condition(site.job_pods("batch", NAME)[0], "PodScheduled")["message"]
    )

    sun_at(now - 30)
    eventually(lambda: site.get("Job", "batch", NAME)["status"]["succeeded"] == 1)


def test_an_idle_node_is_counted_off_woken_for_a_pod_and_restored(site):
    site.add(manifests.envelope(NAME, nodePower={"minOn": 1, "idleAfter": "3s"}))
    eventually(lambda: site.get("PowerEnvelope", NAME)["status"]["nodes"]["off"] >= 1)
    asleep = eventually(lambda: min(cordoned(site), default=None))

    site.add(
        manifests.pod(
            "web", "100m", namespace=NAME, nodeSelector={"kubernetes.io/hostname": asleep}
        )
    )
    eventually(lambda: site.phase("web", NAME) == "Running")
    assert site.node_of("web", NAME) == asleep

    site.delete("PowerEnvelope", NAME)
    eventually(lambda: not cordoned(site))
