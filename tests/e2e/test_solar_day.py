"""The main job, from a forecast going in to Prometheus showing the result."""

import time

import yaml

from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import eventually

SUN_WATTS = 2000


def sun_from(sunrise):
    return [(time.time() - 60, 0), (sunrise, SUN_WATTS), (sunrise + 900, SUN_WATTS)]


def apply(cluster, manifest):
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump(manifest))


def test_a_job_waits_for_the_sun_on_a_node_that_sleeps_meanwhile(
    cluster, kubelets, operator, start_prometheus
):
    prometheus = start_prometheus(operator.address)
    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    node_power = {"idleAfter": "2s"}
    apply(cluster, manifests.envelope(points=sun_from(time.time() + 600), nodePower=node_power))

    def status():
        return cluster.get("PowerEnvelope", "site")["status"]

    eventually(lambda: status()["observedGeneration"] == 1)

    # A service starts in the dark.
    cluster.add(manifests.pod("web", cpu=3))
    busy = eventually(lambda: cluster.node_of("web"))
    idle = {"a": "b", "b": "a"}[busy]
    assert not [event for event in cluster.events("web") if event["reason"].startswith("Waiting")]

    # A job does not, and the node that it will need goes off.
    cluster.add(manifests.job("render", cpu=3, wattshed={"due": "30m", "duration": "3s"}))
    pod = eventually(lambda: cluster.job_pods("render"))[0]["metadata"]["name"]

    def waiting():
        return condition(cluster.pod(pod), "PodScheduled")

    eventually(lambda: waiting()["reason"] == "WaitingForGreenPower")
    first_reason = waiting()["message"]
    assert "held until" in first_reason and "; due " in first_reason
    eventually(lambda: kubelets.machines[idle].state == "off")
    eventually(lambda: status()["nodes"]["off"] == 1 and status()["pods"]["held"] == 1)
    eventually(lambda: prometheus.value('wattshed_green_share_ratio{envelope="site"}') == 0)
    assert status()["powerWatts"] == 175 + 5  # three of four cores on 100 to 200 W, and a BMC
    assert status()["plannedDemand"]

    # The forecast changes: the start moves, the node is woken for it, and the job runs.
    sunrise = round(time.time()) + 12
    apply(cluster, manifests.envelope(points=sun_from(sunrise), nodePower=node_power))
    eventually(lambda: waiting().get("message") != first_reason)
    eventually(lambda: cluster.phase(pod) == "Succeeded")
    (run,) = kubelets.runs("render")
    assert run.node == idle
    assert sunrise <= run.started_at < sunrise + 300

    eventually(lambda: prometheus.value('wattshed_green_share_ratio{envelope="site"}') == 1)
    eventually(lambda: prometheus.value('wattshed_batch_jobs_total{outcome="on_time"}') == 1)
    assert prometheus.value('wattshed_energy_joules_total{source="grid"}') > 0
    assert prometheus.value("wattshed_service_qos_ratio{envelope='site'}") == 1
    reasons = [event["reason"] for event in cluster.events(pod)]
    assert reasons[0] == "WaitingForGreenPower" and reasons[-1] == "Scheduled"
    assert "Traceback" not in operator.log() and "forbidden" not in operator.log()
