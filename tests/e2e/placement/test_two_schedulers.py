"""Two schedulers can pick the same room. The kubelet then rejects one pod, and that must be all."""

from collections import Counter

from tests.support import manifests
from tests.support.waiting import consistently, eventually

NODES, EACH = 3, 8


def test_a_race_with_kube_scheduler_settles_without_a_storm_of_failed_pods(
    cluster, kubelets, kube_scheduler, operator
):
    def phases():
        return Counter(pod["status"].get("phase") for pod in cluster.list("Pod"))

    # Both sets of pods wait, so that each node's room comes free to both schedulers at once.
    cluster.add(
        manifests.deployment("ours", replicas=EACH),
        manifests.deployment("theirs", replicas=EACH, schedulerName="default-scheduler"),
    )
    eventually(lambda: phases()["Pending"] == 2 * EACH)
    cluster.add(*(manifests.node(f"n{index}", cpu=4) for index in range(NODES)))

    room = 4 * NODES
    eventually(lambda: (phases()["Running"], phases()["Pending"]) == (room, 2 * EACH - room))
    consistently(lambda: phases()["Running"] == room and phases()["Failed"] <= room, seconds=3)
