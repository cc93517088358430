"""The requests that `adaptive` gives consenting pods."""

from policies.adaptive.parameters import PARAMETERS
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.resize.requests import ExpectedUse

_PEAK = ExpectedUse()


def usual_use(pod: Pod, snapshot: Snapshot) -> float:
    """Pods do not peak together, so each asks for its usual use and the node keeps the margin.

    A Guaranteed pod's limit falls with its request, so it keeps its peak.
    """
    if pod.guaranteed or pod.min_cpu is None or pod.keeps_request:
        return _PEAK(pod, snapshot)
    share = PARAMETERS.request_share if snapshot.cluster.measures_use else 1.0
    cores = round(share * snapshot.estimator.mean_cpu(pod, 0.5), 2)
    return min(max(cores, pod.min_cpu, 0.01), pod.cpu)
