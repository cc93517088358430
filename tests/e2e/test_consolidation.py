"""Right-sizing from telemetry, and `dynamic-backfill`, in the operator."""

import time

import pytest
from kubernetes.utils import parse_quantity

from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.waiting import eventually
from tests.support.website import Website, exporter_config

CONSENT = {"min-cpu": "100m"}


def autoscaler(name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 3},  # by CPU use, which is the default
    }


def running(cluster, app):
    pods = cluster.list("Pod", "default", f"app={app}")
    live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return [pod["metadata"]["name"] for pod in live if pod["status"]["phase"] == "Running"]


def requests(cluster, pod):
    return cluster.pod(pod)["status"]["containerStatuses"][0]["resources"]["requests"]


def cores(cluster, pod):
    return float(parse_quantity(requests(cluster, pod)["cpu"]))


def use(pods, amount, times=(None,)):
    stamps = ["" if moment is None else f" {moment * 1000}" for moment in times]
    series = [f'pod_cores{{namespace="default",pod="{pod}"}}' for pod in pods]
    return "".join(f"{each} {amount}{stamp}\n" for stamp in stamps for each in series)


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_requests_follow_measured_use_and_what_was_learned_outlives_the_operator(
    cluster, kubelets, start_operator, start_prometheus
):
    cluster.add(manifests.node("a", cpu=8), manifests.profile(), autoscaler("scaled"))
    cluster.add(manifests.deployment("web", cpu=3, wattshed=CONSENT))
    cluster.add(manifests.deployment("scaled", cpu=2, wattshed=CONSENT))
    cluster.add(manifests.deployment("unwilling", cpu=2))
    operator = start_operator()
    apps = ("web", "scaled", "unwilling")
    pods = web, scaled, unwilling = [eventually(lambda a=a: running(cluster, a))[0] for a in apps]

    now = int(time.time())
    with Website(use(pods, 0.4, range(now - 6 * 3600, now, 60))) as exporter:
        server = start_prometheus(config=exporter_config(exporter))
        eventually(lambda: server.query("pod_cores"))
        exporter.answer(use(pods, 0.4))
        prometheus = {"url": server.url, "interval": "1s", "podCpu": {"query": "pod_cores"}}
        cluster.add(manifests.envelope(policy="ml-backfill", telemetry={"prometheus": prometheus}))

        # Six hours of history are enough: 0.4 cores and a tenth more, with no restart.
        eventually(lambda: cores(cluster, web) == 0.44)
        assert requests(cluster, web)["memory"] == "64Mi"
        eventually(lambda: operator.metric("wattshed_model_in_use", model="service_cpu") == 1)

        exporter.answer(use([web], 1.5) + use([scaled, unwilling], 0.4))
        eventually(lambda: cores(cluster, web) == 1.65)
    assert cores(cluster, scaled) == cores(cluster, unwilling) == 2

    # With no Prometheus, only what was saved lets a new replica fit the 2.35 cores that are left.
    operator.stop()
    assert cluster.get("ConfigMap", "wattshed-learned", OPERATOR_NAMESPACE)["binaryData"]
    cluster.patch("PowerEnvelope", "site", {"spec": {"telemetry": None}})
    successor = start_operator()
    cluster.patch("Deployment", "web", {"spec": {"replicas": 2}})
    (replica,) = eventually(lambda: set(running(cluster, "web")) - {web})
    assert cores(cluster, replica) < 2.35

    # An autoscaler that comes later must read the request that the owner wrote.
    cluster.delete("Deployment", "unwilling", "default")
    cluster.add(autoscaler("web"))
    eventually(lambda: cores(cluster, web) == cores(cluster, replica) == 3)
    assert "Traceback" not in operator.log() + successor.log()


def test_dynamic_backfill_empties_a_light_node_and_switches_by_the_thresholds(
    cluster, kubelets, operator
):
    names = [f"n{index}" for index in range(6)]
    cluster.add(*map(manifests.node, names), manifests.profile())
    cluster.add(manifests.pod("bare", cpu=1, nodeName="n0"))
    cluster.add(manifests.pod("filler", cpu=3, nodeName="n0"))
    cluster.add(manifests.deployment("web", cpu=2, truth={"stop-after": "3s"}))
    (first,) = eventually(lambda: running(cluster, "web"))
    thresholds = {"offBelow": 0.3, "onAbove": 0.6}
    node_power = {"idleAfter": "1s", "maxDrainingPercent": 100, "thresholds": thresholds}
    cluster.add(manifests.envelope(policy="dynamic-backfill", nodePower=node_power))

    def on():
        return sum(kubelets.machines[name].state == "on" for name in names)

    # Two of six have work, so the four empty ones stay on long past idleAfter.
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["nodes"]["on"] == 6)
    cluster.delete("Pod", "filler", "default", grace_seconds=0)
    (second,) = eventually(lambda: set(running(cluster, "web")) - {first})
    assert cluster.node_of(second) == "n0"
    eventually(lambda: on() == 3)  # one of three is 33%

    cluster.add(manifests.deployment("big", cpu=4, replicas=2))
    eventually(lambda: on() == 5)  # three of five is 60%
    assert running(cluster, "web") == [second]
    assert "Traceback" not in operator.log()
