"""Passes magic packets on to a broadcast address. The chart runs it on a host's network.

A broadcast does not leave the pod network, and the operator's namespace admits no `hostNetwork`.
Usage: python -m controller.drivers.wake_relay HOST PORT BROADCAST_HOST BROADCAST_PORT
"""

import re
import signal
import socket
import sys

MAGIC_PACKET = re.compile(rb"\xff{6}(.{6})\1{15}", re.DOTALL)


def relay(listen: tuple[str, int], broadcast: tuple[str, int]) -> None:
    with _socket_for(listen[0]) as incoming, _socket_for(broadcast[0]) as outgoing:
        incoming.bind(listen)
        outgoing.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        while True:
            if packet := MAGIC_PACKET.fullmatch(incoming.recv(1024)):
                outgoing.sendto(packet[0], broadcast)
                print(f"waking {packet[1].hex(':')}", flush=True)


def _socket_for(host: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # process 1 has no default handler
    host, port, broadcast_host, broadcast_port = sys.argv[1:]
    relay((host, int(port)), (broadcast_host, int(broadcast_port)))
