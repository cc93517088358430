"""The requests that `adaptive` gives consenting pods."""

from policies.consolidation.sizing import ExpectedUse
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

USUAL = 0.5
# Jobs are placed by their measured use. Asking for less lets them use the idle cores of nodes that
# services have filled with requests, and puts services first should a node run short.
JOB_SHARE = 0.5
SERVICE_SHARE = 0.6
_PEAK = ExpectedUse()


def usual_use(pod: Pod, snapshot: Snapshot) -> float:
    """Pods do not peak together, so each asks for its usual use and the node keeps the margin.

    A Guaranteed pod's limit falls with its request, so it keeps its peak.
    """
    if pod.guaranteed or pod.min_cpu is None or pod.keeps_request:
        return _PEAK(pod, snapshot)
    share = (JOB_SHARE if pod.is_batch else SERVICE_SHARE) if snapshot.cluster.measures_use else 1.0
    cores = round(share * snapshot.knowledge.mean_cpu(pod, USUAL), 2)
    return min(max(cores, pod.min_cpu, 0.01), pod.cpu)
