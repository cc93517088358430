"""Queries and presets, on a real Prometheus that scrapes what the real exporters would serve."""

import time

import pytest

from controller.api.telemetry import TelemetrySpec
from controller.telemetry.polling import Telemetry
from policies.model.snapshot import Readings, Temperatures
from tests.support.waiting import eventually, eventually_async
from tests.support.website import Website, exporter_config

NODES = {"n1", "n2", "n3"}

GAUGES = """\
kepler_platform_watts{node_name="n1",instance="10.0.0.1:28282",power_control_id="all"} 450
kepler_platform_watts{node_name="n1",instance="10.0.0.1:28282",power_control_id="cpu"} 85
kepler_platform_watts{node_name="n2",instance="10.0.0.2:28282"} NaN
kepler_platform_watts{node_name="elsewhere",instance="10.0.0.9:28282"} 999
kepler_platform_watts{node_name="n3",chassis_id="1",source_id="1",source_type="PowerSupply"} 245
kepler_platform_watts{node_name="n3",chassis_id="1",source_id="2",source_type="PowerSupply"} 245
kepler_platform_watts{node_name="n3",chassis_id="2",source_id="1",source_type="PowerSupply"} 245
kepler_node_cpu_watts{node_name="n3",zone="package"} 60
ipmi_dcmi_power_consumption_watts{instance="n1.lab.example:9290"} 210
ipmi_dcmi_power_consumption_watts{instance="n2"} 65535
ipmi_dcmi_power_consumption_watts{instance="n3"} 0
ipmi_temperature_celsius{instance="n1",id="1",name="Inlet Temp"} 24
ipmi_temperature_celsius{instance="n1",id="2",name="Exhaust Temp"} 91
ipmi_temperature_celsius{instance="n1",id="3",name="Temp"} 58
ipmi_temperature_celsius{instance="n2",id="1",name="01-Inlet Ambient"} 21
ipmi_temperature_celsius{instance="n2",id="2",name="32-P/S 1 Inlet"} 39
ipmi_temperature_celsius{instance="n2",id="3",name="02-CPU 1"} 40
ipmi_temperature_celsius{instance="n2",id="4",name="VRMCpu Temp"} 77
node_uname_info{instance="10.0.0.1:9100",nodename="n1"} 1
node_hwmon_chip_names{instance="10.0.0.1:9100",chip="c0",chip_name="coretemp"} 1
node_hwmon_chip_names{instance="10.0.0.1:9100",chip="d0",chip_name="nvme"} 1
node_hwmon_chip_names{instance="n2:9100",chip="c0",chip_name="k10temp"} 1
node_hwmon_chip_names{instance="n2:9100",chip="g0",chip_name="amdgpu"} 1
node_hwmon_temp_celsius{instance="10.0.0.1:9100",chip="c0",sensor="temp1"} 55
node_hwmon_temp_celsius{instance="10.0.0.1:9100",chip="c0",sensor="temp2"} 61
node_hwmon_temp_celsius{instance="10.0.0.1:9100",chip="d0",sensor="temp1"} 80
node_hwmon_temp_celsius{instance="n2:9100",chip="c0",sensor="temp1"} 47
node_hwmon_temp_celsius{instance="n2:9100",chip="g0",sensor="temp1"} 66
node_hwmon_power_average_watt{instance="n2:9100",chip="g0",sensor="power1"} 130
node_hwmon_power_watt{instance="n2:9100",chip="g0",sensor="power1"} 155
node_hwmon_chip_names{instance="n2:9100",chip="g1",chip_name="amdgpu"} 1
node_hwmon_power_watt{instance="n2:9100",chip="g1",sensor="power1"} 40
DCGM_FI_DEV_POWER_USAGE{hostname="n1",instance="10.1.0.4:9400",gpu="0"} 90
DCGM_FI_DEV_GPU_TEMP{Hostname="n3",gpu="0"} 70
DCGM_FI_DEV_GPU_TEMP{Hostname="n3",gpu="1"} 74
DCGM_FI_DEV_POWER_USAGE{Hostname="n3",gpu="0",GPU_I_ID="1"} 200
DCGM_FI_DEV_POWER_USAGE{Hostname="n3",gpu="0",GPU_I_ID="2"} 200
DCGM_FI_DEV_POWER_USAGE{Hostname="n3",gpu="1"} 50
pdu_watts{outlet="n2"} 123
inverter_watts{string="a"} 700
inverter_watts{string="b"} 300
battery_ratio 0.5
"""


def counter(series, rate, now, reset_at=None, gap=()):
    """Half an hour of samples, 10 s apart. `reset_at` and `gap` are in seconds ago."""
    lines = []
    for ago in range(1800, -1, -10):
        began = reset_at if reset_at is not None and ago < reset_at else 5000
        if ago not in gap:
            lines.append(f"{series} {(began - ago) * rate} {(now - ago) * 1000}\n")
    return "".join(lines)


def counters(now):
    def cpu(pod, container, job="kubelet"):
        labels = f'namespace="shop",pod="{pod}",container="{container}",job="{job}"'
        return f"container_cpu_usage_seconds_total{{{labels}}}"

    def joules(node, mode, source="acpi"):
        labels = f'instance="{node}",mode="{mode}",source="{source}"'
        return f"kepler_node_platform_joules_total{{{labels}}}"

    return "".join(
        [
            counter(cpu("web", ""), 0.75, now),
            counter(cpu("web", "app"), 0.5, now, reset_at=60),
            counter(cpu("web", "proxy"), 0.25, now),
            counter(cpu("web", "proxy", job="twice"), 0.25, now),
            counter(cpu("db", "db"), 2, now, gap=range(600, 1210)),
            counter(joules("n1", "idle"), 100, now),
            counter(joules("n1", "dynamic"), 40, now, reset_at=60),
            counter(joules("n2", "idle", "trained_power_model"), 300, now),
            f"pushed_watts 5000 {(now - 200) * 1000}\n",
        ]
    )


def telemetry_of(server, **queries):
    prometheus = {"url": server.url, "interval": "1s", **queries}
    return TelemetrySpec.model_validate({"metricsApi": False, "prometheus": prometheus})


@pytest.fixture
async def telemetry():
    async with Telemetry(None, None, lambda envelope: NODES) as telemetry:
        yield telemetry


async def measured(telemetry, server, **queries):
    telemetry.configure({"site": telemetry_of(server, **queries)})
    await eventually_async(lambda: len(telemetry.health("site")) == len(queries))
    return telemetry.readings("site")


async def test_presets_and_queries_give_the_exporters_figures(start_prometheus, telemetry):
    now = int(time.time())
    with Website(GAUGES + counters(now)) as exporter:
        server = start_prometheus(config=exporter_config(exporter))
        eventually(lambda: server.query("battery_ratio"))
        await check_node_watts(telemetry, server)
        await check_temperatures_and_gpus(telemetry, server)
        await check_site_figures(telemetry, server)
        await check_pod_use_and_its_history(telemetry, server, now)
        await check_mistakes_are_explained(telemetry, server)


async def check_node_watts(telemetry, server):
    for query, expected in [
        ({"preset": "Kepler"}, {"n1": 450, "n3": 490}),
        ({"preset": "KeplerLegacy"}, {"n1": 140}),
        ({"preset": "IpmiExporter"}, {"n1": 210}),
        ({"query": "pdu_watts", "nodeLabel": "outlet"}, {"n2": 123}),
    ]:
        readings = await measured(telemetry, server, nodeWatts=query)
        assert readings.node_watts == pytest.approx(expected, rel=0.05), query


async def check_temperatures_and_gpus(telemetry, server):
    ipmi, dcgm, hwmon = ({"preset": name} for name in ("IpmiExporter", "Dcgm", "NodeExporter"))
    readings = await measured(
        telemetry, server, inletCelsius=ipmi, cpuCelsius=ipmi, gpuCelsius=dcgm, gpuWatts=dcgm
    )
    assert readings.gpu_watts == {"n1": 90, "n3": 250}
    assert readings.temperatures == {
        "n1": Temperatures(inlet=24, cpu=58),
        "n2": Temperatures(inlet=21, cpu=40),
        "n3": Temperatures(gpu=74),
    }
    readings = await measured(telemetry, server, cpuCelsius=hwmon, gpuCelsius=hwmon, gpuWatts=hwmon)
    assert readings.gpu_watts == {"n2": 130 + 40}
    assert readings.temperatures == {"n1": Temperatures(cpu=61), "n2": Temperatures(cpu=47, gpu=66)}


async def check_site_figures(telemetry, server):
    readings = await measured(
        telemetry,
        server,
        renewableWatts={"query": "sum(inverter_watts)"},
        batteryWattHours={"query": "scalar(battery_ratio) * 8000"},
    )
    assert readings == Readings(renewable_watts=1000, battery_wh=4000)
    assert telemetry.condition("site").status == "True"
    assert (await measured(telemetry, server, renewableWatts={"query": "-4"})).renewable_watts == 0


async def check_pod_use_and_its_history(telemetry, server, now):
    await measured(telemetry, server, podCpu={"preset": "CAdvisor"})
    assert telemetry.pod_cpu() == pytest.approx({"shop/web": 0.75, "shop/db": 2}, rel=0.05)
    assert telemetry.pod_cpu() is telemetry.pod_cpu()

    spec = telemetry_of(server, podCpu={"preset": "CAdvisor"}).prometheus
    history = [moment async for moment in telemetry.history(spec, now - 2700, now, 300)]
    assert [now - time for time, _ in history] == [1500, 1200, 900, 600, 300, 0]
    assert [now - time for time, use in history if "shop/db" not in use] == [900, 600]
    assert [use["shop/web"] for _, use in history] == pytest.approx([0.75] * 6, rel=0.02)


async def check_mistakes_are_explained(telemetry, server):
    for name, query, message in [
        ("renewableWatts", "pushed_watts", "no fresh, plausible value"),
        ("renewableWatts", "0/0", "no fresh, plausible value"),
        ("renewableWatts", "1/0", "no fresh, plausible value"),
        ("renewableWatts", "inverter_watts", "gives 2 series"),
        ("renewableWatts", "sum(", "parse error"),
        ("renewableWatts", "inverter_watts[1m]", "instant vector"),
        ("nodeWatts", "pdu_watts", "set nodeLabel"),
        ("podCpu", "pdu_watts", "labels namespace and pod"),
    ]:
        assert await measured(telemetry, server, **{name: {"query": query}}) == Readings()
        condition = telemetry.condition("site")
        assert (condition.status, telemetry.pod_cpu()) == ("False", {})
        assert message in condition.message


async def test_supply_is_followed_through_a_gap_and_an_outage(start_prometheus, telemetry):
    def watts():
        return telemetry.readings("site").renewable_watts

    with Website("solar_watts 900\n") as exporter:
        server = start_prometheus(config=exporter_config(exporter))
        spec = telemetry_of(server, maxAge="6s", renewableWatts={"query": "solar_watts"})
        telemetry.configure({"site": spec})
        await eventually_async(lambda: watts() == 900)
        exporter.answer("", status=500)
        await eventually_async(lambda: watts() is None)
        exporter.answer("solar_watts 100\n")
        await eventually_async(lambda: watts() == 100)

        server.child.kill()
        await eventually_async(lambda: "cannot connect" in telemetry.condition("site").message)
        await eventually_async(lambda: watts() is None)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<html>private</html>", "HTTP 200 without a query result"),
        ({"status": "success", "data": {"resultType": "vector", "result": [7]}}, "not a Prom"),
        ("0" * 33 * 2**20, "limit of 32 MiB"),
    ],
    ids=["html", "shape", "size"],
)
async def test_an_odd_reply_is_refused_and_not_repeated(telemetry, body, message):
    with Website(body) as server:
        spec = telemetry_of(server, renewableWatts={"query": "x"})
        (health,) = await telemetry.check("site", spec)
    assert not health.ok
    assert message in health.message
    assert "private" not in health.message
