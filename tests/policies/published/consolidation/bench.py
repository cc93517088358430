"""A site whose policy is stepped by hand, with predictions that the test dictates."""

from dataclasses import replace

import numpy as np

from policies.cycle import Cycle
from policies.model.estimator import Estimator
from tests.policies.sites import service, site


class Told(Estimator):
    """Predicts the given cores for each pod key, at every quantile."""

    def __init__(self, cores):
        self.cores = cores

    def peak_cpu(self, pod, now, quantile):
        return self.cores.get(pod.key, pod.cpu)

    def mean_cpu(self, pod, quantile):
        return self.cores.get(pod.key, pod.cpu)

    def cpu_ahead(self, pod, edges, quantile):
        return np.full(len(edges) - 1, self.cores.get(pod.key, pod.cpu))


def consenting(key, cpu, node="n0", **fields):
    return service(key, cpu, **{"node": node, "min_cpu": 0.1} | fields)


class Bench:
    def __init__(self, policy, pods, nodes=1, predicted=None, **envelope):
        self.cycle, self.predicted = Cycle(policy), dict(predicted or {})
        self.snapshot = replace(site(pods, nodes, **envelope), estimator=Told(self.predicted))
        self.cluster = self.snapshot.cluster
        self.kept_on = {}

    def reconcile(self, now, **fields):
        return self._step(self.cycle.reconcile, now, fields)

    def place(self, now, **fields):
        return self._step(self.cycle.place, now, fields)

    def request(self, key):
        return self.cluster.pods[key].cpu_request

    def _step(self, step, now, fields):
        transaction = step(replace(self.snapshot, now=now, **fields))
        if transaction.error:
            raise transaction.error
        self.kept_on = transaction.kept_on
        return transaction.actions
