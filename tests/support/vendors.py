"""A Redfish service on loopback, with the habits of one make of BMC. Its readings are invented."""

import time
from base64 import b64encode
from dataclasses import dataclass

from tests.support.bmcs import PASSWORD, USERNAME, ScriptedServer


@dataclass(frozen=True)
class Make:
    system: str
    reset_types: tuple[str, ...] | None  # None: listed only in a separate ActionInfo
    sensors: tuple[tuple[str, str | None], ...]  # name and context: inlet, CPU, and a hotter other
    slash: str = ""  # ends every path; without it the answer is a 308
    old_links: bool = False


DELL = (
    ("System Board Inlet Temp", "SystemBoard"),
    ("CPU1 Temp", "CPU"),
    ("Exhaust", "SystemBoard"),
)
HPE = (("01-Inlet Ambient", "Intake"), ("02-CPU 1", "CPU"), ("12-P/S 1 Inlet", "PowerSupply"))
SUPERMICRO = (("Inlet Temp", "Intake"), ("CPU Temp", "CPU"), ("VRMCpu Temp", "VoltageRegulator"))
BUTTON_ONLY = ("On", "ForceOff", "ForceRestart", "Nmi", "PushPowerButton")
MAKES = {
    "iDRAC 8": Make("System.Embedded.1", ("On", "GracefulRestart", "PushPowerButton"), DELL),
    "iDRAC 9": Make("System.Embedded.1", (*BUTTON_ONLY, "GracefulShutdown"), DELL),
    "iLO 4": Make("1", BUTTON_ONLY, HPE, slash="/", old_links=True),
    "early iLO 5": Make("1", BUTTON_ONLY, HPE, slash="/"),
    "Supermicro X10": Make("1", ("On", "ForceOff", "GracefulRestart", "ForceOn"), SUPERMICRO),
    "Supermicro X12": Make("1", ("On", "ForceOff", "GracefulShutdownGracefulRestart"), SUPERMICRO),
    "Supermicro X13": Make("1", None, SUPERMICRO),
}


class VendorBmc(ScriptedServer):
    """Locks its account at the third failed login, as an iDRAC does."""

    def __init__(self, make, uuid=None, switched=lambda power: None, tls=None):
        super().__init__(self._answer, tls)
        self.password, self.failed_logins, self.seconds = PASSWORD, 0, 0
        self.power, self.resets = "On", []
        self._make, self._uuid, self._switched = MAKES[make], uuid, switched

    def _answer(self, method, path, body):
        time.sleep(self.seconds)
        if self._make.slash and not path.endswith("/"):
            return 308, b"", {"Location": f"{path}/"}
        expected = "Basic " + b64encode(f"{USERNAME}:{self.password}".encode()).decode()
        if self.current.authorization != expected or self.failed_logins >= 3:
            self.failed_logins += 1
            return 401, b"", {}
        page = self._pages().get(path.removeprefix("/redfish/v1/").removesuffix(self._make.slash))
        return self._reset(body["ResetType"]) if method == "POST" and page == {} else page

    def _reset(self, reset_type):
        self.resets.append(reset_type)
        turns_on = reset_type == "On" or (reset_type, self.power) == ("PushPowerButton", "Off")
        if turns_on == (self.power == "On"):
            return 409, b"", {}
        self.power = "On" if turns_on else "Off"
        self._switched(self.power.lower())
        return 204, b"", {}

    def _pages(self):
        make = self._make
        system, chassis = f"Systems/{make.system}", f"Chassis/{make.system}"
        target = f"{system}/Actions/ComputerSystem.Reset"

        def link(path, key="@odata.id"):
            return {key: f"/redfish/v1/{path}{make.slash}"}

        reset = link(target, "target")
        if make.reset_types:
            reset["ResetType@Redfish.AllowableValues"] = make.reset_types
        else:
            reset |= link(f"{system}/ResetActionInfo", "@Redfish.ActionInfo")
        links, key = ("links", "href") if make.old_links else ("Links", "@odata.id")
        temperatures = [
            {"Name": name, "PhysicalContext": context, "ReadingCelsius": celsius}
            for (name, context), celsius in zip(make.sensors, (21, 58, 70), strict=True)
        ]
        return {
            "Systems": {"Members": [link(system)]},
            system: {
                "PowerState": self.power,
                "UUID": self._uuid,
                "Actions": {"#ComputerSystem.Reset": reset},
                links: {"Chassis": [link(chassis, key)]},
            },
            target: {},
            chassis: {"Power": link(f"{chassis}/Power"), "Thermal": link(f"{chassis}/Thermal")},
            f"{chassis}/Power": {"PowerControl": [{"PowerConsumedWatts": 182}]},
            f"{chassis}/Thermal": {"Temperatures": temperatures},
        }
