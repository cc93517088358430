"""Another scheduler gives away the room that Wattshed has just bound a pod into."""

from simulator.local.kubelets.fleet import Fleet
from tests.support import manifests
from tests.support.waiting import consistently, eventually


def test_losing_the_room_to_another_scheduler_costs_one_pod_and_no_more(cluster, operator):
    def replicas():
        pods = cluster.list("Pod", "default", "app=web")
        return sorted((pod["status"]["phase"], pod["spec"].get("nodeName", "")) for pod in pods)

    cluster.add(manifests.node("a"), manifests.node("b"), manifests.deployment("web", cpu=3))
    contested = eventually(lambda: replicas()[0][1])
    other = {"a": "b", "b": "a"}[contested]

    # The kubelets start only now, and admit the rival first.
    cluster.add(
        manifests.pod("rival", cpu=3, schedulerName="default-scheduler", nodeName=contested)
    )
    with Fleet(cluster.kubeconfig):
        settled = [("Failed", contested), ("Running", other)]
        eventually(lambda: replicas() == settled)
        consistently(lambda: replicas() == settled, 2)
        assert cluster.phase("rival") == "Running"
