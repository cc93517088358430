"""BMCs as they come: odd, slow, self-signed and easily locked."""

import asyncio
import hashlib
import ssl
from types import SimpleNamespace

import pytest

from controller.api.driver import DriverSpec
from controller.drivers import client
from controller.drivers.base import CallRefused, DriverError
from controller.drivers.client import DriverClient, Drivers
from controller.drivers.redfish.driver import Redfish
from controller.drivers.redfish.sensors import find_sensors, temperatures_in, watts_in
from policies.model.snapshot import Temperatures
from simulator.local.credentials import write_certificate, write_key
from tests.support.bmcs import PASSWORD, USERNAME, IpmiSim
from tests.support.vendors import MAKES, VendorBmc


def spec_of(address, kind="Redfish", nodes="a", **more):
    raw = {"type": kind, "secretRef": {"name": "bmc"}, "addresses": dict.fromkeys(nodes, address)}
    return DriverSpec.model_validate(raw | more)


def redfish(url, **more):
    return Redfish(spec_of(url, **more), "a", USERNAME, PASSWORD)


def drivers_with(secret):
    async def read(name):
        return secret

    async def value(name, key):
        return secret[key]

    return Drivers(None, SimpleNamespace(read=read, value=value))


async def read(drivers, spec, node="a"):
    async with DriverClient(drivers, spec, node).reading() as driver:
        return await driver.read()


@pytest.mark.parametrize(
    ("make", "shutdown"),
    [
        ("iDRAC 8", "PushPowerButton"),
        ("iDRAC 9", "GracefulShutdown"),
        ("iLO 4", "PushPowerButton"),
        ("early iLO 5", "PushPowerButton"),
        ("Supermicro X12", "GracefulShutdown"),
        ("Supermicro X13", "GracefulShutdown"),
    ],
)
async def test_each_make_shuts_down_gracefully_and_powers_on(make, shutdown):
    with VendorBmc(make) as bmc:
        driver = redfish(bmc.url)
        assert (await driver.check()).powered
        await driver.shut_down()
        assert not (await driver.read()).powered
        await driver.power_on()
        assert (await driver.read()).powered
    assert bmc.resets == [shutdown, "On"]


@pytest.mark.parametrize("make", MAKES)
async def test_each_make_gives_its_watts_and_temperatures(make):
    with VendorBmc(make) as bmc:
        driver = redfish(bmc.url)
        links = await find_sensors(driver)
        assert watts_in(await driver.get(links.power)) == 182
        assert temperatures_in(await driver.get(links.thermal)) == Temperatures(21, 58)


async def test_a_repeated_shutdown_does_not_press_the_button_of_a_machine_that_is_off():
    with VendorBmc("iLO 4") as bmc:
        driver = redfish(bmc.url)
        await driver.shut_down()
        await driver.shut_down()
    assert (bmc.resets, bmc.power) == (["PushPowerButton"], "Off")


async def test_a_make_without_a_graceful_shutdown_is_never_forced_instead():
    with VendorBmc("Supermicro X10") as bmc:
        for call in (redfish(bmc.url).check, redfish(bmc.url).shut_down):
            with pytest.raises(CallRefused, match="does not offer GracefulShutdown"):
                await call()
    assert bmc.resets == []


async def test_the_timeout_is_for_each_request():
    with VendorBmc("iLO 4") as bmc:
        bmc.seconds = 0.9  # for each of four requests
        await redfish(bmc.url, requestTimeout="3s").shut_down()
        assert bmc.power == "Off"
        with pytest.raises(DriverError, match=r"no answer within 0\.1 s"):
            await redfish(bmc.url, requestTimeout="0.1s").read()


async def test_a_pinned_certificate_needs_neither_a_signature_nor_the_right_name(tmp_path):
    certificate, key = tmp_path / "bmc.crt", tmp_path / "bmc.key"
    write_certificate(certificate, write_key(key))
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).digest()
    pin = digest.hex(":").upper()
    with VendorBmc("iDRAC 9", tls=(certificate, key)) as bmc:
        url = bmc.url.replace("127.0.0.1", "localhost")  # which the certificate does not name
        with pytest.raises(CallRefused, match=r"is not trusted .*mismatch"):
            await redfish(url, ca=certificate.read_text()).read()
        with pytest.raises(CallRefused, match=f"not the pinned one, but {pin}"):
            await redfish(url, fingerprints={"a": "0" * 64}, insecureSkipVerify=True).read()
        assert bmc.requests == []
        for spelling in (pin, digest.hex()):
            assert (await redfish(url, fingerprints={"a": spelling}).read()).powered


async def test_a_pin_is_not_passed_over_for_a_plain_address():
    with VendorBmc("iDRAC 9") as bmc, pytest.raises(CallRefused, match="must begin with https"):
        await redfish(bmc.url, fingerprints={"a": "0" * 64}).read()
    assert bmc.requests == []


async def test_a_wrong_password_is_tried_once_by_all_callers_until_the_secret_changes():
    secret = {"username": USERNAME, "password": "old"}
    drivers = drivers_with(secret)
    with VendorBmc("iDRAC 9") as bmc:
        spec = spec_of(bmc.url, nodes="abcd")
        calls = [read(drivers, spec, node) for node in "abcd" * 2]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert all("401" in str(each) and "when the Secret changes" in str(each) for each in errors)
        secret["password"] = PASSWORD
        assert (await read(drivers, spec)).powered
    assert bmc.failed_logins == 1


async def test_a_refused_login_is_tried_again_after_the_back_off(monkeypatch):
    monkeypatch.setattr(client, "LOGIN_BACK_OFF_SECONDS", 0)
    drivers = drivers_with({"username": USERNAME, "password": PASSWORD})
    with VendorBmc("iDRAC 9") as bmc:
        bmc.password = "changed"
        with pytest.raises(CallRefused, match="401"):
            await read(drivers, spec_of(bmc.url))
        bmc.password = PASSWORD
        assert (await read(drivers, spec_of(bmc.url))).powered


@pytest.mark.parametrize("wrong", ["username", "password"])
async def test_ipmi_does_not_repeat_a_refused_login(processes, tmp_path, monkeypatch, wrong):
    bmc = IpmiSim(processes, tmp_path, "00112233-4455-6677-8899-aabbccddeeff")
    drivers = drivers_with({"username": USERNAME, "password": PASSWORD, wrong: "other"})
    for _ in range(2):
        with pytest.raises(CallRefused, match=r"cannot log in .* when the Secret changes"):
            await read(drivers, spec_of(bmc.address, "IPMI"))
        monkeypatch.setattr(asyncio, "create_subprocess_exec", None)  # no second session
