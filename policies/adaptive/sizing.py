"""The requests that `adaptive` gives consenting pods."""

from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.resize.requests import ExpectedUse

USUAL = 0.5
# Where use is measured, pods are placed by that, and ask for only this share of it. Otherwise pods
# that never consent would fill nodes with requests and leave their cores idle. Jobs ask for the
# smaller share, so that services come first should a node run short.
JOB_SHARE, SERVICE_SHARE = 0.5, 0.6
_PEAK = ExpectedUse()


def usual_use(pod: Pod, snapshot: Snapshot) -> float:
    """Pods do not peak together, so each asks for its usual use and the node keeps the margin.

    A Guaranteed pod's limit falls with its request, so it keeps its peak.
    """
    if pod.guaranteed or pod.min_cpu is None or pod.keeps_request:
        return _PEAK(pod, snapshot)
    share = (JOB_SHARE if pod.is_batch else SERVICE_SHARE) if snapshot.cluster.measures_use else 1.0
    cores = round(share * snapshot.estimator.mean_cpu(pod, USUAL), 2)
    return min(max(cores, pod.min_cpu, 0.01), pod.cpu)
