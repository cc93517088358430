"""Webhooks and Redfish services that answer oddly, and the sensors that sushy-emulator lacks."""

import asyncio

import pytest

from controller.api.driver import DriverSpec
from controller.drivers.base import CallRefused, DriverError
from controller.drivers.client import Drivers
from controller.drivers.redfish.driver import Redfish
from controller.drivers.redfish.sensors import temperatures_in, watts_in
from controller.drivers.webhook import Webhook, webhook_token
from controller.kube.client import connect
from controller.kube.secrets import Secrets
from controller.nodepower import polling
from policies.model.snapshot import Readings, Temperatures
from tests.support.bmcs import ScriptedServer
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.power import secret
from tests.support.waiting import eventually_async

SYSTEM, CHASSIS = "/redfish/v1/Systems/1", "/redfish/v1/Chassis/1"


def webhook_spec(url, **more):
    return DriverSpec.model_validate({"type": "Webhook", "url": url, **more})


def redfish_spec(url, **more):
    raw = {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": {"a": url}, **more}
    return DriverSpec.model_validate(raw)


def link(path):
    return {"@odata.id": path}


def service(reset=None, **chassis):
    reset = reset or {"target": f"{SYSTEM}/Actions/Reset"}
    return {
        "/redfish/v1/Systems": {"Members": [link(SYSTEM)]},
        SYSTEM: {
            "PowerState": "PoweringOff",
            "Actions": {"#ComputerSystem.Reset": reset},
            "Links": {"Chassis": [link(CHASSIS)]},
        },
        f"{SYSTEM}/Actions/Reset": {},
        CHASSIS: chassis,
    }


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"power": "maybe"}, 'must answer {"power": "on"} or "off"'),
        ((200, b"<html>Bearer hush</html>", {}), "did not answer with a JSON object"),
        ((200, b" " * 5 * 2**20, {}), "the limit of 4 MiB"),
        ((500, b"Bearer hush", {}), "answered 500"),
        ((307, b"", {"Location": "http://127.0.0.1:1/elsewhere"}), "answered 307"),
    ],
    ids=["state", "html", "large", "error", "redirect"],
)
async def test_an_odd_reply_is_an_error_that_does_not_quote_it(reply, message):
    with ScriptedServer(lambda *_: reply) as server, pytest.raises(DriverError) as caught:
        await Webhook(webhook_spec(server.url), "a", "hush").read()
    assert message in str(caught.value)
    assert "hush" not in str(caught.value)
    assert len(server.requests) == 1


async def test_a_token_that_is_meant_for_another_address_is_not_sent(cluster):
    cluster.add(secret("forecast", token="hush", sendTo="https://forecast.invalid"))
    spec = webhook_spec("https://pdu.invalid", secretRef={"name": "forecast"})
    async with connect(cluster.kubeconfig) as api:
        with pytest.raises(CallRefused, match="has a sendTo other than"):
            await webhook_token(Secrets(api, OPERATOR_NAMESPACE), spec, "forecast")


async def test_redfish_asks_for_a_graceful_shutdown_and_follows_no_link_to_another_server():
    with ScriptedServer(lambda *_: {}) as other:
        pages = service({"target": f"{other.url}{SYSTEM}/Actions/Reset"})
        with ScriptedServer(lambda method, path, body: pages.get(path)) as bmc:
            driver = Redfish(redfish_spec(f"{bmc.url}/redfish/v1/"), "a", "u", "p")
            assert (await driver.read()).powered  # not off until it says Off
            await driver.shut_down()
    order = ("POST", f"{SYSTEM}/Actions/Reset", {"ResetType": "GracefulShutdown"}, "Basic dTpw")
    assert bmc.requests[-1] == order
    assert other.requests == []


OLDER = service(Power=link("/redfish/p"), Thermal=link("/redfish/t")) | {
    "/redfish/p": {"PowerControl": [{"PowerConsumedWatts": 310}]},
    "/redfish/t": {
        "Temperatures": [
            {
                "Name": "System Board Inlet Temp",
                "PhysicalContext": "SystemBoard",
                "ReadingCelsius": 22,
            },
            {"Name": "CPU1", "PhysicalContext": "CPU", "ReadingCelsius": 55},
            {"Name": "CPU2", "PhysicalContext": "CPU", "ReadingCelsius": 61},
            {"Name": "CPU3", "ReadingCelsius": 99, "Status": {"State": "Absent"}},
            {"Name": "CPU1 VR", "PhysicalContext": "CPU", "ReadingCelsius": 80},
            {"Name": "PSU1 Inlet", "ReadingCelsius": 40},
            {"Name": "Slot 2", "PhysicalContext": "GPU", "ReadingCelsius": 70},
            {"Name": "GPU3", "ReadingCelsius": 255},
        ]
    },
}
NEWER = service(EnvironmentMetrics=link("/redfish/e"), ThermalSubsystem=link("/redfish/s")) | {
    "/redfish/e": {"PowerWatts": {"Reading": 310}},
    "/redfish/s": {"ThermalMetrics": link("/redfish/m")},
    "/redfish/m": {
        "TemperatureSummaryCelsius": {"Intake": {"Reading": 22}, "Exhaust": {"Reading": 45}},
        "TemperatureReadingsCelsius": [
            {"DeviceName": "CPUSubsystem", "Reading": 61},
            {"DataSourceUri": f"{CHASSIS}/Sensors/GPU0Temp", "Reading": 70},
            {"DeviceName": "MemorySubsystem", "Reading": 90},
        ],
        "PowerWatts": {"Reading": 25},  # the fans'
    },
}


@pytest.mark.parametrize("pages", [OLDER, NEWER], ids=["older schema", "newer schema"])
async def test_sensors_are_polled_and_dropped_when_the_bmc_fails(cluster, monkeypatch, pages):
    monkeypatch.setattr(polling, "SHORTEST_SECONDS", 0.05)
    cluster.add(secret("bmc", username="u", password="p"))
    pages = dict(pages)
    with ScriptedServer(lambda method, path, body: pages.get(path)) as bmc:
        wanted = {"a": redfish_spec(bmc.url, readEvery="0")}
        async with connect(cluster.kubeconfig) as api:
            sensors = polling.SensorPolling(
                Drivers(api, Secrets(api, OPERATOR_NAMESPACE)), lambda: wanted
            )
            task = asyncio.create_task(sensors.run())
            expected = Readings(node_watts={"a": 310}, temperatures={"a": Temperatures(22, 61, 70)})
            await eventually_async(lambda: sensors.readings == expected and len(bmc.requests) > 9)
            assert [request[1] for request in bmc.requests].count(CHASSIS) == 1
            pages.clear()
            await eventually_async(lambda: sensors.readings == Readings())
            task.cancel()


@pytest.mark.parametrize("junk", [None, "hot", True, [], {}, [None], [{"Name": 3}], -300, 1e9])
def test_junk_in_place_of_a_reading_gives_none(junk):
    for power in ({"PowerControl": junk}, {"PowerWatts": {"Reading": junk}}):
        assert watts_in(power) is None
    sensor = {"Name": "CPU", "ReadingCelsius": junk, "Status": junk}
    for thermal in ({"Temperatures": junk}, {"Temperatures": [sensor]}):
        assert temperatures_in(thermal) == Temperatures()
