"""Power switches on loopback: a webhook, sushy-emulator, ipmi_sim, and a scripted HTTP server."""

import json
import shutil
import socket
import ssl
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import bcrypt
import pytest

from simulator.local.credentials import write_certificate, write_key
from simulator.local.kubelets.statuses import system_uuid
from simulator.local.processes import LOOPBACK, free_ports

USERNAME, PASSWORD = "operator", "s3cret-of-the-bmc"
SIMULATED_POWER = "wattshed.dev/simulated-power"
REFUSALS = {"deny": 403, "error": 500, "unsure": 500}


class ScriptedServer:
    """Answers with `answer(method, path, body)`: a document, or (status, bytes, headers)."""

    def __init__(self, answer, tls=None):
        self.current = threading.local()  # the headers of the request being answered
        self.requests = []  # (method, path, body, Authorization)
        self.closing = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")
                server.requests.append(
                    (self.command, self.path, body, self.headers["Authorization"])
                )
                server.current.authorization = self.headers["Authorization"]
                server.current.headers = self.headers
                reply = answer(self.command, self.path, body)
                if not isinstance(reply, tuple):
                    reply = (404 if reply is None else 200, json.dumps(reply).encode(), {})
                self.send_response(reply[0])
                for header in {"Content-Length": len(reply[1]), **reply[2]}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply[1])

            do_GET = do_PUT = do_POST = do_PATCH = handle_any

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._http.handle_error = lambda *_: None  # a client that hung up
        if tls:  # the files of a certificate and its key
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


class Pdu(ScriptedServer):
    """The Webhook protocol and a little of Redfish, wired to simulated machines.

    `faults[node]` is "hang", or what becomes of an order: "ignore" (accepted, with no effect),
    "deaf" (the same, unless it is forced), "deny" (403), "error" (500) or "unsure" (500, but
    carried out). While it is `down`, every answer is a 500.
    """

    def __init__(self, cluster):
        super().__init__(self._answer)
        self.power, self.uuids, self.faults = {}, {}, {}
        self.down = False
        self.before = lambda method, node: None
        self.driver = {"type": "Webhook", "url": f"{self.url}/power"}
        self._cluster, self._orders = cluster, []

    def redfish_driver(self, nodes, **more):
        """Needs a Secret named bmc."""
        self.uuids |= {node: system_uuid(node) for node in nodes}
        addresses = {node: f"{self.url}/redfish/v1/Systems/{node}" for node in nodes}
        return {"type": "Redfish", "secretRef": {"name": "bmc"}, "addresses": addresses, **more}

    def switch(self, node, power):
        self.power[node] = power
        self._cluster.annotate_node(node, SIMULATED_POWER, power)

    def orders(self, node):
        return [order for each, order in self._orders if each == node]

    def _answer(self, method, path, body):
        if self.down:
            return 500, b"", {}
        node = path.rpartition("/")[2]
        order = body and (body.get("power") or body["ResetType"])
        if order:
            self._orders.append((node, order))
        self.before(method, node)
        fault = self.faults.get(node)
        if fault == "hang":
            self.closing.wait()
        elif order and (fault in (None, "unsure") or (fault, order) == ("deaf", "ForceOff")):
            self.switch(node, "on" if order.lower() == "on" else "off")
        if order and fault in REFUSALS:
            return REFUSALS[fault], b"", {}
        power, system = self.power.get(node, "on"), self.uuids.get(node)
        if path.startswith("/power/"):
            return {"power": power, "uuid": system}
        actions = {"#ComputerSystem.Reset": {"target": f"/redfish/v1/Reset/{node}"}}
        return {"PowerState": power.title(), "UUID": system, "Actions": actions}


class SushyEmulator:
    """OpenStack's Redfish emulator, with TLS and passwords. It takes 1 to 11 s to switch."""

    def __init__(self, processes, folder, uuids):
        (port,) = free_ports(1)
        write_certificate(folder / "bmc.crt", write_key(folder / "bmc.key"))
        hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
        (folder / "passwords").write_text(f"{USERNAME}:{hashed}\n")
        systems = [
            {"uuid": each, "name": f"n{each}", "power_state": "On", "nics": []} for each in uuids
        ]
        settings = {
            "SUSHY_EMULATOR_FAKE_SYSTEMS": systems,
            "SUSHY_EMULATOR_AUTH_FILE": str(folder / "passwords"),
            "SUSHY_EMULATOR_STATE_DIR": str(folder / "state"),
        }
        config = folder / "sushy.conf"
        config.write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))
        command = [sys.executable, "-m", "sushy_tools.emulator.main", "--fake", "--config", config]
        command += ["--interface", LOOPBACK, "--port", str(port)]
        command += ["--ssl-certificate", folder / "bmc.crt", "--ssl-key", folder / "bmc.key"]
        self.child = processes.start("sushy-emulator", command)
        self.child.wait_until(lambda: _listens(port))
        self.url, self.ca = f"https://{LOOPBACK}:{port}", (folder / "bmc.crt").read_text()

    def address(self, system):
        return f"{self.url}/redfish/v1/Systems/{system}"


CHASSIS_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")" || exit 1
case "$1 $2" in
"get power") echo "power:$(cat power)" ;;
"set power") echo "$3" >power; echo "power $3" >>orders ;;
"set shutdown") [ -e deaf ] || echo 0 >power; echo shutdown >>orders ;;
esac
"""
LAN_CONFIG = """name "bmc"
set_working_mc 0x20
startlan 1
  addr {host} {port}
  priv_limit admin
  allowed_auths_admin md5
  guid {guid}
endlan
chassis_control "{script}"
user 2 true "{username}" "{password}" admin 10 md5
"""
COMMANDS = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
"""


class IpmiSim:
    """OpenIPMI's BMC simulator. With `deaf`, its operating system ignores a soft shutdown."""

    def __init__(self, processes, folder, system, deaf=False, host=LOOPBACK, chassis=None):
        if shutil.which("ipmi_sim") is None:
            pytest.skip("ipmi_sim is not installed (Debian: openipmi)")
        (port,) = free_ports(1)
        self._folder, self.address = folder, f"{host}:{port}"
        folder.mkdir(exist_ok=True)
        script = folder / "chassis"
        lan = LAN_CONFIG.format(
            host=host,
            port=port,
            guid=uuid.UUID(system).bytes_le.hex(),
            script=script,
            username=USERNAME,
            password=PASSWORD,
        )
        files = {"chassis": chassis or CHASSIS_SCRIPT, "lan": lan, "commands": COMMANDS}
        for name, text in {**files, "power": "1", "orders": ""}.items():
            (folder / name).write_text(text)
        script.chmod(0o700)
        if deaf:
            (folder / "deaf").touch()
        command = ["ipmi_sim", "-n", "-c", folder / "lan", "-f", folder / "commands", "-s", folder]
        processes.start("ipmi_sim", command).wait_until(lambda: answers_ping(host, port))

    def orders(self):
        return (self._folder / "orders").read_text().splitlines()


def udp_listener():
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind((LOOPBACK, 0))
    listener.settimeout(60)
    return listener


def address_of(listener):
    return "{}:{}".format(*listener.getsockname())


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def answers_ping(host, port, ping="0600ff06000011be80000000"):
    with udp_listener() as probe:
        probe.settimeout(0.2)
        probe.sendto(bytes.fromhex(ping), (host, port))
        try:
            return bool(probe.recv(64))
        except TimeoutError:
            return False
