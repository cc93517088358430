"""A node's CPU as a linear function of what is predicted for its pods."""

from collections.abc import Sequence
from typing import NamedTuple

from policies.estimate.nodes.examples import Regression
from policies.model.arrays import Floats
from policies.model.estimator import Estimator
from policies.model.pod import Pod


class Summed(NamedTuple):
    service_cores: float
    job_cores: float
    pods: float


def summed(pods: Sequence[Pod], estimator: Estimator) -> Summed:
    services = sum(estimator.mean_cpu(pod, 0.5) for pod in pods if not pod.is_batch)
    jobs = sum(estimator.mean_cpu(pod, 0.5) for pod in pods if pod.is_batch)
    return Summed(services, jobs, len(pods))


class NodeCpu(Regression):
    """The figure to beat is the plain sum, which at a cold start is what the pods declared."""

    _weights = (0.0, 0.0, 0.0)  # on top of the plain sum

    def add(self, pods: Summed, cores: float) -> None:
        plain = pods.service_cores + pods.job_cores
        self.score.record(abs(self._corrected(pods) - cores), abs(plain - cores))
        self.keep(*pods, cores - plain)

    def predict(self, pods: Summed) -> float:
        if self.score.beats_declared:
            return self._corrected(pods)
        return pods.service_cores + pods.job_cores

    def _corrected(self, pods: Summed) -> float:
        correction = sum(weight * value for weight, value in zip(self._weights, pods, strict=True))
        return max(pods.service_cores + pods.job_cores + correction, 0.0)

    def _fit(self, features: Floats, outcomes: Floats) -> None:
        from sklearn.linear_model import ridge_regression  # a second to import

        self._weights = tuple(
            ridge_regression(features, outcomes, 10.0, solver="cholesky").tolist()
        )
