"""The operator as a process of its own, holding only the permissions that deploy/ grants."""

import sys

from prometheus_client.parser import text_string_to_metric_families

from simulator.local.processes import LOOPBACK, free_ports
from tests.support.cluster import ROOT
from tests.support.prometheus import answers, fetch


class Operator:
    def __init__(self, processes, kubeconfig, *flags, env=None):
        (port,) = free_ports(1)
        self.address = f"{LOOPBACK}:{port}"
        command = [sys.executable, "-m", "wattshed", "run", "--kubeconfig", kubeconfig]
        command += ["--metrics-address", self.address, *flags]
        self.child = processes.start("operator", command, {"PYTHONPATH": str(ROOT), **(env or {})})
        self.log, self.stop, self.kill = self.child.log, self.child.stop, self.child.kill

    def wait_until_ready(self):
        self.child.wait_until(lambda: answers(f"http://{self.address}/readyz"))

    def get(self, path):
        return fetch(f"http://{self.address}{path}")

    def metric(self, name, **labels):
        """The sum of the samples with those labels. Raises LookupError while there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise LookupError(f"no sample of {name} with {labels}")
        return sum(values)
