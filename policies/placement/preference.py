"""What a pod's owner would like of its node, which comes before saving power among equals."""

from policies.model.arrays import Mask
from policies.model.cluster import Cluster
from policies.model.pod import Pod


def preferred(pod: Pod, cluster: Cluster, among: Mask) -> Mask:
    """Those of `among` that suit the pod's preferences best; never empty unless `among` is."""
    return among
