"""From simulated sensors through Prometheus to what the operator does about heat."""

import pytest

from simulator.local.admin import Refused
from simulator.local.sensors import Sensors
from simulator.scenario.model import Room
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import consistently, eventually
from tests.support.website import exporter_config

GPU = "nvidia.com/gpu"


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_a_hot_node_is_throttled_and_spared_and_a_gpu_node_sleeps_until_it_is_needed(
    cluster, kubelets, operator, start_prometheus
):
    def cpu_limit():
        return cluster.pod("hot")["spec"]["containers"][0]["resources"]["limits"]["cpu"]

    def chip(node):
        return prometheus.value(f'ipmi_temperature_celsius{{instance="{node}",name="CPU1 Temp"}}')

    def temperature():
        return condition(cluster.get("PowerEnvelope", "site"), "WithinTemperature")

    def set_spec(**spec):
        cluster.patch("PowerEnvelope", "site", {"spec": spec})

    with Sensors(kubelets, Room(noise_celsius=0), speed=200) as sensors:
        prometheus = start_prometheus(config=exporter_config(sensors))
        ipmi, dcgm = {"preset": "IpmiExporter"}, {"preset": "Dcgm"}
        queries = {"url": prometheus.url, "interval": "1s", "inletCelsius": ipmi}
        queries |= {"cpuCelsius": ipmi, "gpuCelsius": dcgm, "gpuWatts": dcgm}
        devices = [{"resource": GPU, "idleWatts": 40, "busyWatts": 300}]
        cluster.add(
            manifests.node("a", cpu="8"),
            manifests.node("gpu", cpu="8", extended={GPU: "2"}),
            manifests.profile(watts=(40, 200), devices=devices),
            manifests.envelope(
                policy="thermal",
                nodePower={"idleAfter": "1s", "maxDrainingPercent": 100},
                telemetry={"prometheus": queries},
            ),
        )
        consent = {"min-cpu": "500m"}
        eventually(lambda: kubelets.machines["gpu"].state == "off")
        cluster.add(manifests.pod("hot", cpu=7, limits={"cpu": "7"}, wattshed=consent))
        eventually(lambda: cluster.phase("hot") == "Running" and chip("a") > 65)
        assert cpu_limit() == "7"

        set_spec(thermal={"maxCelsius": 55})
        eventually(lambda: cpu_limit() != "7")
        eventually(lambda: chip("a") < 65)
        eventually(lambda: "over the ceiling of 55 °C" in str(cluster.events("hot")))

        # One cut is given time to show before the next.
        set_spec(thermal={"maxCelsius": 40})
        eventually(lambda: "over 40 °C: a;" in temperature()["message"])
        throttled = cpu_limit()
        assert throttled != "500m"
        consistently(lambda: cpu_limit() == throttled, seconds=3)

        # The throttle has made room on `a`, but it has no degrees to spare.
        cluster.add(manifests.pod("next", cpu=1))
        eventually(lambda: cluster.phase("next") == "Running")
        assert cluster.node_of("next") == "gpu"
        eventually(lambda: prometheus.value("DCGM_FI_DEV_POWER_USAGE") == 80)

        set_spec(mode="Observe")
        eventually(lambda: cpu_limit() == "7")
        set_spec(telemetry=None)
        eventually(lambda: temperature()["reason"] == "NoSensors")
    assert "Traceback" not in operator.log()


def test_the_api_server_refuses_a_switch_that_costs_more_than_staying_on(cluster):
    with pytest.raises(Refused, match="switchCost must be less than nodeCost"):
        cluster.create(manifests.envelope(thermal={"switchCost": 90}))
