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
        return self.scrape()(name, **labels)

    def scrape(self):
        """Like `metric`, for several figures of one moment."""
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = [sample for family in families for sample in family.samples]

        def total(name, **labels):
            values = [
                sample.value
                for sample in samples
                if sample.name == name and labels.items() <= sample.labels.items()
            ]
            if not values:
                raise LookupError(f"no sample of {name} with {labels}")
            return sum(values)

        return total
