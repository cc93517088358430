"""BMCs on loopback that cap power: Redfish in both forms, a webhook, and IPMI with DCMI.

Each has `watts` (the cap in force, or None), `writes`, `seconds` (how slow it is) and `fault`:
"unlicensed", "ignore" (accepts a cap and drops it), "stubborn" (keeps its exception action) or
"busy". `armed` lists the caps that were ever in force together with a power-off.
"""

import json
import struct
import sys
import time

from simulator.local.processes import LOOPBACK, free_ports
from tests.support.bmcs import PASSWORD, USERNAME, ScriptedServer, answers_ping

SYSTEM, CHASSIS = "/redfish/v1/Systems/1", "/redfish/v1/Chassis/1"
POWER, CONTROLS = f"{CHASSIS}/Power", f"{CHASSIS}/Controls"
LOWEST, HIGHEST = 150, 900


def link(path):
    return {"@odata.id": path}


def refusal(status, message_id):
    error = {"error": {"@Message.ExtendedInfo": [{"MessageId": message_id}]}}
    return status, json.dumps(error).encode(), {}


class CappingBmc(ScriptedServer):
    """One machine. `form` is "Power", "Controls", "both" or "Webhook". It insists on ETags."""

    def __init__(self, form, uuid=None, changed=lambda watts: None):
        super().__init__(self._answer)
        self.limit = {"LimitInWatts": None, "LimitException": "NoAction"}
        self.control = {"SetPoint": 700, "ControlMode": "Disabled"}
        self.fault, self.seconds, self.systems, self.restless = None, 0, 1, False
        self.writes, self.armed = [], []
        self._form, self._uuid, self._changed, self._version = form, uuid, changed, 0

    def driver(self, node):
        """For Redfish it needs a Secret named bmc."""
        if self._form == "Webhook":
            return {"type": "Webhook", "url": f"{self.url}/power"}
        return {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": {node: self.url}}

    @property
    def watts(self):
        if self._form in ("Controls", "both"):
            return None if self.control["ControlMode"] == "Disabled" else self.control["SetPoint"]
        return self.limit["LimitInWatts"] or None

    def _answer(self, method, path, body):
        time.sleep(self.seconds)
        if self.fault == "busy":
            return 503, b"", {}
        page, etag = self._pages(path).get(path), f'W/"{self._version}"'
        self._version += self.restless
        if method == "GET" or page is None:
            return page and (200, json.dumps(page).encode(), {"ETag": etag})
        if method == "PATCH" and self.current.headers["If-Match"] not in (etag, "*"):
            return (412 if self.current.headers["If-Match"] else 428), b"", {}
        if self.fault == "unlicensed":
            return refusal(400, "iLO.2.15.LicenseKeyRequired")
        return self._write(path, body)

    def _write(self, path, body):
        self.writes.append(body)
        if path == POWER:
            body = dict(body["PowerControl"][0]["PowerLimit"])
        elif "watts" in body:
            body = {"LimitInWatts": body["watts"]}
        if not LOWEST <= (body.get("LimitInWatts") or body.get("SetPoint") or LOWEST) <= HIGHEST:
            return refusal(400, "Base.1.12.PropertyValueOutOfRange")
        if self.fault == "stubborn":
            body.pop("LimitException", None)
        if self.fault != "ignore":
            (self.control if path.startswith(CONTROLS) else self.limit).update(body)
            self._version += 1
            self._changed(self.watts)
        if self.watts and self.limit["LimitException"] == "HardPowerOff":
            self.armed.append(self.watts)
        return 204, b"", {}

    def _pages(self, path):
        if self._form == "Webhook":
            power = {"power": "on", "uuid": self._uuid}
            return {path: {"watts": self.watts} if path.endswith("/cap") else power}
        chassis = {"Links": {"ComputerSystems": [link(SYSTEM)] * self.systems}}
        chassis |= {} if self._form == "Controls" else {"Power": link(POWER)}
        chassis |= {} if self._form == "Power" else {"Controls": link(CONTROLS)}
        gpu, whole = f"{CONTROLS}/Accelerator0PowerLimit", f"{CONTROLS}/NodePowerLimit"
        return {
            "/redfish/v1/Systems": {"Members": [link(SYSTEM)]},
            SYSTEM: {
                "PowerState": "On",
                "UUID": self._uuid,
                "Actions": {"#ComputerSystem.Reset": {"target": f"{SYSTEM}/Reset"}},
                "Links": {"Chassis": [link(CHASSIS)]},
            },
            CHASSIS: chassis,
            POWER: {"PowerControl": [{"PowerCapacityWatts": HIGHEST, "PowerLimit": self.limit}]},
            CONTROLS: {"Members": [link(gpu), link(whole)]},
            gpu: {"ControlType": "Power", "PhysicalContext": "Accelerator", "SetPoint": 400},
            whole: {"ControlType": "Power", "PhysicalContext": "Chassis", **self.control}
            | {"AllowableMin": LOWEST, "AllowableMax": HIGHEST},
        }


class DcmiBmc:
    """Runs in a process of its own, as pyghmi's server must. `state` and `set` go through a file.

    It starts as AMI's firmware does, with a dormant limit of 500 W that powers off.
    """

    def __init__(self, processes, folder):
        (self.port,) = free_ports(1)
        self.address, self._file = f"{LOOPBACK}:{self.port}", folder / "dcmi.json"
        limit = {"active": False, "action": 1, "limit": 500, "correction": 1000, "period": 5}
        _save(self._file, {**limit, "fault": None, "seconds": 0, "writes": 0, "armed": []})
        command = [sys.executable, "-m", __name__, str(self.port), self._file]
        processes.start("dcmi", command).wait_until(lambda: answers_ping(LOOPBACK, self.port, ASK))

    @property
    def state(self):
        return json.loads(self._file.read_text())

    @property
    def watts(self):
        state = self.state
        return state["limit"] if state["active"] else None

    def set(self, **values):
        _save(self._file, self.state | values)


# Get Channel Authentication Capabilities, which needs no session.
ASK = "0600ff07000000000000000000092018c88100388e04b5"
FIELDS, LAYOUT = ("action", "limit", "correction", "period"), "<BHIxxH"


def _save(file, state):
    file.with_suffix(".new").write_text(json.dumps(state))
    file.with_suffix(".new").replace(file)


def _dcmi(state, command, data):
    """The completion code, and the data after the group's byte."""
    if code := {"unlicensed": 0x6F, "absent": 0xC1, "busy": 0xC0}.get(state["fault"]):
        return code, b""
    if command == 3:
        limit = struct.pack(LAYOUT, *(state[field] for field in FIELDS))
        return (0 if state["active"] else 0x80), bytes(2) + limit
    if command == 4:
        new = dict(zip(FIELDS, struct.unpack(LAYOUT, data[4:]), strict=True))
        if not LOWEST <= new["limit"] <= HIGHEST:
            return 0x84, b""
        if state["fault"] == "stubborn":
            del new["action"]
    elif command == 5:
        new = {"active": bool(data[1])}
    else:
        return 0xC1, b""
    state["writes"] += 1
    if state["fault"] != "ignore":
        state.update(new)
    if state["active"] and state["action"] == 1:
        state["armed"].append(state["limit"])
    return 0, b""


def _serve(port, file):
    from pyghmi.ipmi.bmc import Bmc
    from pyghmi.ipmi.private.serversession import ServerSession

    agree = ServerSession.create_open_session_response

    def only_sha1(session, request):
        """The server knows no other, yet agrees to the SHA-256 that its own client offers first."""
        response = agree(session, request)
        response[1] = 0 if request[12] == 1 else 0x11  # no matching cipher suite
        return response

    ServerSession.create_open_session_response = only_sha1

    class Server(Bmc):
        def get_power_state(self):
            return "on"

        def handle_raw_request(self, request, session):
            if request["netfn"] != 0x2C or request["data"][0] != 0xDC:
                return super().handle_raw_request(request, session)
            state = json.loads(file.read_text())
            time.sleep(state["seconds"])
            code, data = _dcmi(state, request["command"], bytes(request["data"]))
            if request["command"] != 3:
                _save(file, state)
            return session.send_ipmi_response(data=b"\xdc" + data, code=code)

    Server({USERNAME: PASSWORD}, port=port, address=LOOPBACK).listen()


if __name__ == "__main__":
    from pathlib import Path

    _serve(int(sys.argv[1]), Path(sys.argv[2]))
