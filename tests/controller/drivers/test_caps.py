"""Power caps over each protocol: set, read back, put back, and never with a power-off."""

import json
import shutil
import subprocess
from copy import deepcopy

import pytest

from controller.api.driver import DriverSpec
from controller.drivers.base import (
    CallRefused,
    CapUnsupported,
    DriverError,
    LoginRefused,
    PowersOff,
)
from controller.drivers.ipmi import Ipmi
from controller.drivers.redfish.driver import Redfish
from controller.drivers.webhook import Webhook
from tests.support.bmcs import PASSWORD, USERNAME, ScriptedServer
from tests.support.capping import CappingBmc, DcmiBmc, refusal
from tests.support.vendors import VendorBmc

FORMS = ("Power", "Controls", "both", "Webhook")


def driver_of(bmc):
    spec = DriverSpec.model_validate(bmc.driver("a"))
    return Webhook(spec, "a") if spec.url else Redfish(spec, "a", USERNAME, PASSWORD)


def redfish(url):
    raw = {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": {"a": url}}
    return Redfish(DriverSpec.model_validate(raw), "a", USERNAME, PASSWORD)


async def recorded(driver):
    return json.loads(json.dumps((await driver.read_cap()).setting))


@pytest.mark.parametrize("earlier", [None, 600])
@pytest.mark.parametrize("form", FORMS)
async def test_a_cap_is_read_back_and_another_process_puts_the_earlier_one_back(form, earlier):
    with CappingBmc(form) as bmc:
        if earlier:
            bmc.limit["LimitInWatts"] = earlier
            bmc.control = {"SetPoint": earlier, "ControlMode": "Automatic"}
        before, driver = deepcopy((bmc.limit, bmc.control)), driver_of(bmc)
        assert (await driver.read_cap()).watts == earlier
        setting = await recorded(driver)
        await driver.write_cap(220)
        cap = await driver.read_cap()
        assert (cap.watts, bmc.watts, len(bmc.writes)) == (220, 220, 1)
        ranges = {"Power": (None, 900), "Webhook": (None, None)}
        assert (cap.min_watts, cap.max_watts) == ranges.get(form, (150, 900))
        bmc.restless = True  # no ETag stays true until the PATCH
        await driver_of(bmc).write_cap(setting)
        assert (bmc.limit, bmc.control) == before


async def test_a_bmc_that_says_zero_for_no_cap_is_told_zero():
    with CappingBmc("Power") as bmc:
        bmc.limit["LimitInWatts"] = 0
        setting = await recorded(driver_of(bmc))
        await driver_of(bmc).write_cap(220)
        await driver_of(bmc).write_cap(setting)
    assert bmc.limit["LimitInWatts"] == 0


@pytest.mark.parametrize("form", FORMS)
async def test_a_lasting_refusal_is_told_from_a_passing_one(form):
    with CappingBmc(form) as bmc:
        driver = driver_of(bmc)
        for fault, watts, kind, message in (
            ("unlicensed", 220, CapUnsupported, "needs a licence"),
            ("busy", 220, DriverError, "answered 503"),
            (None, 20, CallRefused, "answered 400"),
        ):
            bmc.fault = fault
            with pytest.raises(DriverError, match=message) as caught:
                await driver.write_cap(watts)
            assert caught.type is kind
        bmc.fault = "ignore"
        await driver.write_cap(220)
        assert (await driver.read_cap()).watts is None


async def test_what_has_no_cap_of_its_own_is_unsupported():
    with VendorBmc("iLO 4") as bmc, pytest.raises(CapUnsupported, match="has no PowerLimit"):
        await redfish(bmc.url).read_cap()
    with CappingBmc("Power") as bmc, pytest.raises(CapUnsupported, match="several systems"):
        bmc.systems = 4
        await driver_of(bmc).write_cap(220)
    assert bmc.writes == []
    for reply in (None, {"power": "on"}, {"watts": "220"}):
        with ScriptedServer(lambda *_, reply=reply: reply) as pdu, pytest.raises(CapUnsupported):
            await Webhook(DriverSpec(type="Webhook", url=pdu.url), "a").read_cap()


async def test_redfish_never_has_a_cap_in_force_that_powers_off():
    dormant = {"LimitInWatts": None, "LimitException": "HardPowerOff"}
    with CappingBmc("Power") as bmc:
        bmc.limit, driver = dict(dormant), driver_of(bmc)
        setting = await recorded(driver)
        await driver.write_cap(220)
        assert bmc.limit == {"LimitInWatts": 220, "LimitException": "LogEventOnly"}
        bmc.fault = "ignore"  # the cap stays, so the power-off must not come back
        await driver.write_cap(setting)
        assert "HardPowerOff" not in str(bmc.writes)
        bmc.fault = None
        await driver.write_cap(setting)
        assert (bmc.limit, bmc.armed) == (dormant, [])
    for form, watts, fault in (
        ("Power", None, "stubborn"),
        ("Power", 620, None),
        ("both", None, None),
    ):
        with CappingBmc(form) as bmc, pytest.raises(CapUnsupported, match="power the machine off"):
            bmc.limit, bmc.fault = dormant | {"LimitInWatts": watts}, fault
            await driver_of(bmc).write_cap(220)
        assert (bmc.watts, bmc.armed) == (watts, [])


async def test_a_403_for_the_system_is_a_refused_login_unless_it_is_for_a_licence():
    for message_id, kind in (("AccessDenied", LoginRefused), ("OemLicenseNotPassed", CallRefused)):
        reply = refusal(403, message_id)
        with ScriptedServer(lambda *_, r=reply: r) as bmc, pytest.raises(CallRefused) as caught:
            await redfish(bmc.url).read()
        assert caught.type is kind


@pytest.mark.slow
async def test_dcmi_caps_without_a_power_off_and_puts_everything_back(processes, tmp_path):
    bmc = DcmiBmc(processes, tmp_path)
    driver, before = Ipmi(bmc.address, USERNAME, PASSWORD, 60), bmc.state
    setting = await recorded(driver)
    await driver.write_cap(220)
    assert (bmc.watts, bmc.state["action"], bmc.state["correction"]) == (220, 0x11, 1000)
    cap = await driver.read_cap()
    assert cap.watts == 220
    await driver.write_cap(setting)
    assert bmc.state | {"writes": 0} == before
    await driver.write_cap(cap.setting)
    assert bmc.watts == 220

    for state, watts, kind, message in (
        ({"fault": "stubborn"}, 220, CapUnsupported, "power the machine off"),
        ({"active": True}, 220, PowersOff, "power the machine off"),
        ({"fault": "unlicensed"}, 220, CapUnsupported, "needs a licence"),
        ({"fault": "busy"}, 220, DriverError, "Busy"),
        ({}, 20, CallRefused, "watts as out of its range"),
    ):
        bmc.set(**before | state)
        with pytest.raises(DriverError, match=message) as caught:
            await driver.write_cap(watts)
        assert caught.type is kind
        assert bmc.state | {"writes": 0} == before | state

    bmc.set(seconds=2)
    with pytest.raises(DriverError, match="no answer within 1 s"):
        await Ipmi(bmc.address, USERNAME, PASSWORD, 1).read_cap()


@pytest.mark.slow
async def test_ipmitool_and_the_driver_agree_on_the_limit(processes, tmp_path):
    if shutil.which("ipmitool") is None:
        pytest.skip("ipmitool is not installed (Debian: ipmitool)")
    bmc = DcmiBmc(processes, tmp_path)
    driver = Ipmi(bmc.address, USERNAME, PASSWORD, 60)

    def power(*words):
        login = f"-I lanplus -C 3 -H 127.0.0.1 -p {bmc.port} -U {USERNAME} -P {PASSWORD}"
        command = ["ipmitool", *login.split(), "dcmi", "power", *words]
        return " ".join(subprocess.check_output(command, text=True).split())

    assert "No Active Power Limit Exception actions: Hard Power Off" in power("get_limit")
    await driver.write_cap(300)
    assert (
        "Power Limit Active Exception actions: Log Event to SEL Power Limit: 300 Watts "
        "Correction time: 1000 milliseconds Sampling period: 5 seconds"
    ) in power("get_limit")
    power("set_limit", "limit", "410")
    assert (await driver.read_cap()).watts == 410
    power("deactivate")
    assert (await driver.read_cap()).watts is None
