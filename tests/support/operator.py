"""The operator as a process of its own, holding only the permissions that deploy/ grants."""

from prometheus_client.parser import text_string_to_metric_families

from simulator.local.operator import LocalOperator
from tests.support.prometheus import fetch


class Operator(LocalOperator):
    def log(self):
        return self.child.log()

    def stop(self):
        self.child.stop()

    def kill(self):
        self.child.kill()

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
