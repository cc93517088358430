"""The operator's processes, started again when they end, as a Deployment's would be."""

import os
import re
import struct
from pathlib import Path

from simulator.local.operator import SOURCE
from simulator.local.processes import LOOPBACK, free_ports
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.operator import Operator

TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+(.*)")


class Replicas:
    def __init__(self, cluster, kubeconfig, count, lease_seconds):
        self.started = []
        self._cluster, self._kubeconfig, self._count = cluster, kubeconfig, count
        self._lease_seconds = lease_seconds
        self._clock_file = cluster.control_plane.folder / "clock"
        self._clock_file.touch()
        self.set_clock(0)
        self.replenish()
        for replica in self.started:
            replica.wait_until_ready()

    def running(self):
        return [each for each in self.started if each.child.process.poll() is None]

    def replenish(self):
        path = os.pathsep.join([str(Path(__file__).with_name("clock")), str(SOURCE)])
        env = {"PYTHONPATH": path, "CHAOS_CLOCK_FILE": str(self._clock_file)}
        processes = self._cluster.control_plane.processes
        for _ in range(self._count - len(self.running())):
            webhook = f"{LOOPBACK}:{free_ports(1)[0]}"
            flags = f"--lease-seconds={self._lease_seconds}", f"--webhook-address={webhook}"
            self.started.append(Operator(processes, self._kubeconfig, *flags, env=env))

    def stop(self):
        for each in self.running():
            each.stop()

    def leader(self):
        """None during an election."""
        holder = self._cluster.get("Lease", "wattshed", OPERATOR_NAMESPACE)["spec"]
        announcement = f"leading as {holder.get('holderIdentity')}\n"
        return next((each for each in self.running() if announcement in each.log()), None)

    def set_clock(self, offset_seconds):
        with self._clock_file.open("r+b") as file:
            file.write(struct.pack("d", offset_seconds))

    def exceptions(self):
        """The last line of each traceback in their logs."""
        return sorted({line for each in self.started for line in TRACEBACK.findall(each.log())})
