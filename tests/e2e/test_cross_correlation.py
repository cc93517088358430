"""`cross-correlation` on the real API server: one node of four cores, 100 to 200 W, off-grid."""

import time

import pytest
from kubernetes.utils import parse_quantity

from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import eventually

EARLY = "[{duration: 6s, cpu: 3}, {duration: 14s, cpu: 1}]"
LATE = "[{duration: 14s, cpu: 1}, {duration: 6s, cpu: 3}]"


def supply(cluster, *steps):
    """From (seconds from now, watts) pairs. The last holds for two hours."""
    now = round(time.time())
    points = [(now + seconds, watts) for seconds, watts in (*steps, (3600, steps[-1][1]))]
    spec = {"policy": "cross-correlation", "grid": {"limitWatts": 0}}
    cluster.apply(manifests.envelope(points=points, **spec))
    return now


def cpu(cluster, pod, part):
    resources = cluster.pod(pod)["spec"]["containers"][0]["resources"]
    return float(parse_quantity(resources[part]["cpu"]))


def why_waiting(cluster, pod):
    return condition(cluster.pod(pod), "PodScheduled")["reason"]


def pod_of(cluster, job):
    return eventually(lambda: cluster.job_pods(job))[0]["metadata"]["name"]


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_jobs_wait_for_power_share_cores_by_phase_and_a_service_follows_the_envelope(
    cluster, kubelets, operator
):
    def status():
        return cluster.get("PowerEnvelope", "site")["status"]

    cluster.add(manifests.node("a"), manifests.profile())
    supply(cluster, (-60, 105), (600, 1000))
    eventually(lambda: status()["observedGeneration"] == 1)

    # There is power for the idle node and no more, so a job waits for the forecast to rise.
    cluster.add(manifests.job("render", cpu=2, wattshed={"due": "30m", "duration": "2s"}))
    render = pod_of(cluster, "render")
    eventually(lambda: why_waiting(cluster, render) == "WaitingForGreenPower")
    sunrise = supply(cluster, (-60, 105), (4, 1000)) + 4
    eventually(lambda: cluster.phase(render) == "Succeeded")
    assert kubelets.runs("render")[0].started_at >= sunrise

    # Two jobs that each declare three of the four cores run side by side, and swap requests.
    for name, phases in (("early", EARLY), ("late", LATE)):
        cluster.add(manifests.job(name, cpu=3, wattshed={"phases": phases, "min-cpu": "500m"}))
    early, late = pod_of(cluster, "early"), pod_of(cluster, "late")
    eventually(lambda: cluster.phase(early) == cluster.phase(late) == "Succeeded")
    (one,), (other,) = kubelets.runs("early"), kubelets.runs("late")
    assert max(one.started_at, other.started_at) < min(one.ended_at, other.ended_at) - 10
    assert (cpu(cluster, early, "requests"), cpu(cluster, late, "requests")) == (1, 3)

    # The supply falls: a service is cut as far as it takes, then to its floor, and is restored.
    cluster.add(manifests.pod("web", cpu=4, limits={"cpu": "4"}, wattshed={"min-cpu": "1"}))
    eventually(lambda: cluster.phase("web") == "Running")
    supply(cluster, (-60, 150))
    eventually(lambda: 1.9 < kubelets.runs("web")[0].cpu_limit <= 2)
    supply(cluster, (-60, 110))
    eventually(lambda: kubelets.runs("web")[0].cpu_limit == 1)
    eventually(lambda: "at or below min-cpu" in str(status()["conditions"]))
    supply(cluster, (-60, 1000))
    eventually(lambda: cpu(cluster, "web", "limits") == cpu(cluster, "web", "requests") == 4)
    assert "Traceback" not in operator.log()
