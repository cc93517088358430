"""The operator on networks other than a plain IPv4 pod network."""

import asyncio
import re
import socket
import sys

import yaml

from controller.operator.endpoints import serving
from simulator.local.processes import LOOPBACK, free_ports
from tests.support.bmcs import udp_listener
from tests.support.cluster import ROOT


async def test_the_probes_are_served_on_both_address_families(monkeypatch):
    deployment = yaml.safe_load((ROOT / "deploy/base/deployment.yaml").read_text())
    flag = deployment["spec"]["template"]["spec"]["containers"][0]["args"][1]
    assert f'"{flag}"' in (ROOT / "Dockerfile").read_text()
    (port,) = free_ports(1)
    asked, resolve = [], socket.getaddrinfo

    def on_loopback(host, *_):
        asked.extend(
            each[4][0] for each in resolve(host, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        )
        return resolve(LOOPBACK, port, type=socket.SOCK_STREAM)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    async with serving(re.sub(r".*=|\d+$", "", flag) + str(port), lambda: None):
        _, writer = await asyncio.open_connection(LOOPBACK, port)
        writer.close()
    assert sorted(asked) == ["0.0.0.0", "::"]


def test_the_relay_passes_on_magic_packets_and_nothing_else(processes):
    magic = b"\xff" * 6 + bytes.fromhex("52540a123456") * 16
    (port,) = free_ports(1)
    with udp_listener() as segment, udp_listener() as operator:
        arguments = map(str, (LOOPBACK, port, *segment.getsockname()))
        command = [sys.executable, "-m", "controller.drivers.wake_relay", *arguments]
        relay = processes.start("relay", command)

        def relayed():
            for packet in (b"hello", magic[:-1], magic + b"!", magic):
                operator.sendto(packet, (LOOPBACK, port))
            return relay.log().count("waking 52:54:0a:12:34:56") >= 2

        relay.wait_until(relayed)
        assert [segment.recv(1024) for _ in range(2)] == [magic, magic]
