"""What was asked for is not yet done. The node has 8 cores, and draws 100 W idle and 300 W full."""

import time

import pytest

from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import eventually

pytestmark = pytest.mark.needs_kubernetes(33, "in-place resize")

CONSENT = {"class": "batch", "duration": "1h", "min-cpu": "500m"}
SURVIVES_EVICTION = {
    "podFailurePolicy": {
        "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
    }
}


@pytest.fixture
def site(cluster, kubelets, operator):
    """Runs pods at full power, and then lowers the limit."""
    cluster.add(manifests.node("a", cpu=8), manifests.profile(watts=(100, 300)))
    cluster.add(manifests.envelope(grid={"limitWatts": 1000}))

    def lower_limit(to, *workloads):
        cluster.add(*workloads)
        eventually(lambda: kubelets.watts_at(time.time()) == 300)
        eventually(lambda: all(is_running(pod) for pod in cluster.list("Pod", "default")))
        cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"limitWatts": to}}})

    return lower_limit


def is_running(pod):
    return pod["status"]["phase"] == "Running"


def consenting(name, **more):
    return manifests.pod(name, cpu=4, limits={"cpu": "4"}, wattshed=CONSENT, **more)


def within(cluster):
    """The condition, once it is about the present spec."""
    envelope = cluster.get("PowerEnvelope", "site")
    current = envelope["status"]["observedGeneration"] == envelope["metadata"]["generation"]
    return condition(envelope, "WithinEnvelope") if current else {"status": "", "reason": ""}


def test_when_a_resize_stays_in_progress_another_pod_is_throttled(cluster, kubelets, site):
    def truly_within():
        claimed = within(cluster)["status"] == "True"
        assert not claimed or kubelets.watts_at(time.time()) <= 240
        return claimed

    # Of two equal pods, the first by name is cut first.
    site(240, consenting("a-stuck", truth={"fault": "resize-error"}), consenting("b-sound"))
    eventually(truly_within)
    assert condition(cluster.pod("a-stuck"), "PodResizeInProgress")["reason"] == "Error"


def test_a_job_that_cannot_be_resized_is_paused(cluster, kubelets, site):
    notes, fault = CONSENT | {"interruptible": "true"}, {"fault": "resize-unsupported"}
    job = manifests.job("old", 8, wattshed=notes, truth=fault, job_spec=SURVIVES_EVICTION)
    site(250, job)
    name = cluster.job_pods("old")[0]["metadata"]["name"]
    eventually(lambda: kubelets.watts_at(time.time()) <= 250)
    eventually(lambda: "Paused" in [each["reason"] for each in cluster.events(name)])


def test_pods_are_cut_to_the_least_that_a_limit_range_allows(cluster, kubelets, site):
    limits = [{"type": "Container", "min": {"cpu": "2"}}]
    metadata = {"name": "floor", "namespace": "default"}
    cluster.add(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    )
    site(190, consenting("a"), consenting("b"))
    eventually(lambda: kubelets.watts_at(time.time()) == 200)
    eventually(lambda: "LimitRange" in within(cluster).get("message", ""))
    assert within(cluster)["reason"] == "CannotShed"
