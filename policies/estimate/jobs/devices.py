"""What a job's GPUs draw on average, as a share of their profile's busy watts."""

import math

from policies.estimate.jobs.history import Ended, Submission
from policies.estimate.jobs.model import JobModel
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

SAMPLE_SECONDS = 60.0
# Meters lag, so a node is not sampled just after a job has started on it.
SETTLE_SECONDS = 60.0
SHARES = (0.01, 2.0)  # outside these, the meter or the profile is wrong
FORGET_SECONDS = 3600.0  # a job that has not been seen for this long has failed or been deleted


class JobDevices:
    def __init__(self) -> None:
        self.model = JobModel()
        self._sampled_at: dict[str | None, float] = {}
        # By pod: when it was last sampled, the weighted sum of its shares, and the weight.
        self._sums: dict[str, tuple[float, float, float]] = {}

    def observe(self, snapshot: Snapshot) -> None:
        now, name, cluster = snapshot.now, snapshot.envelope.name, snapshot.cluster
        metered = snapshot.readings.gpu_watts
        if not metered or abs(now - self._sampled_at.get(name, -math.inf)) < SAMPLE_SECONDS:
            return
        self._sampled_at[name] = now
        for node in metered.keys() & cluster.rows.keys():
            if pods := [pod for pod in cluster.pods_on(node) if pod.extended]:
                self._sample(cluster.node(node), pods, metered[node], now)
        self._sums = {key: at for key, at in self._sums.items() if now - at[0] < FORGET_SECONDS}

    def job_ended(self, pod: Pod, started_at: float, now: float, share: float | None) -> None:
        """Without a `share`, the samples of its run give it, if there are any."""
        _, total, weight = self._sums.pop(pod.key, (0.0, 0.0, 0.0))
        self.model.forget(pod)
        if share is None and weight:
            share = total / weight
        if share is not None and (units := _units(pod)):
            outcome = math.log(max(share, SHARES[0]))
            self.model.add(Ended(Submission.of(pod, units), started_at, now, outcome))

    def share(self, pod: Pod) -> float:
        if not (pod.is_batch and self.model.score.beats_declared and (units := _units(pod))):
            return 1.0
        distribution = self.model.cached(pod, units)
        return 1.0 if distribution is None else distribution.quantile(0.5) / units

    def _sample(self, node: Node, pods: list[Pod], watts: float, now: float) -> None:
        """The meter covers the whole node, so a sample counts for less the more it is shared."""
        if any(pod.throttled for pod in pods):
            return
        if any(now - (pod.started_at or 0.0) < SETTLE_SECONDS for pod in pods):
            return
        claims = dict.fromkeys((pod.key for pod in pods), 0.0)
        for device in node.profile.devices:
            watts -= node.extended.get(device.resource, 0.0) * device.idle_watts
            for pod in pods:
                units = pod.extended.get(device.resource, 0.0)
                claims[pod.key] += units * device.busy_watts
                watts += units * device.idle_watts
        claimed = sum(claims.values())
        if not claimed or not SHARES[0] <= (share := watts / claimed) <= SHARES[1]:
            return
        for key, claim in claims.items():
            _, total, weight = self._sums.get(key, (0.0, 0.0, 0.0))
            more = (claim / claimed) ** 2
            self._sums[key] = now, total + more * share, weight + more


def _units(pod: Pod) -> float:
    """Of all its extended resources. It is only compared with other jobs', and divided out."""
    return sum(pod.extended.values())
