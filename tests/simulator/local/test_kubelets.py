import pytest

from simulator.local.kubelets.kubelet import POWER_ANNOTATION
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.usefixtures("kubelets")


def resize(cluster, pod, **resources):
    patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
    cluster.patch("Pod", pod, patch, subresource="resize")


def in_force(cluster, pod):
    return cluster.pod(pod)["status"]["containerStatuses"][0]["resources"]


def test_a_job_runs_for_its_true_duration_not_the_declared_one(cluster, kubelets):
    job = manifests.job("a", nodeName="n", wattshed={"duration": "1h"}, truth={"duration": "1s"})
    cluster.add(manifests.node("n"), job)

    eventually(lambda: cluster.get("Job", "a")["status"]["succeeded"] == 1)
    (run,) = kubelets.runs("a")
    assert run.ended_at - run.started_at == pytest.approx(1.0, abs=0.001)


def test_a_pod_that_does_not_fit_is_failed_and_a_deleted_one_makes_room(cluster):
    cluster.add(manifests.node("n", cpu=4), manifests.pod("first", cpu=3, nodeName="n"))
    eventually(lambda: cluster.phase("first") == "Running")
    cluster.add(manifests.pod("second", cpu=2, nodeName="n"))
    assert eventually(lambda: cluster.pod("second")["status"]["reason"]) == "OutOfcpu"

    cluster.delete("Pod", "first")
    eventually(lambda: len(cluster.list("Pod")) == 1)
    cluster.add(manifests.pod("third", cpu=4, nodeName="n"))
    eventually(lambda: cluster.phase("third") == "Running")


def test_a_running_pod_that_another_marks_unready_is_reported_ready_again(cluster):
    cluster.add(manifests.node("n"), manifests.pod("a", nodeName="n"))
    eventually(lambda: condition(cluster.pod("a"), "Ready")["status"] == "True")
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    marked = cluster.patch("Pod", "a", unready, subresource="status")
    assert condition(marked, "Ready")["status"] == "False"
    eventually(lambda: condition(cluster.pod("a"), "Ready")["status"] == "True")


def test_a_resize_is_deferred_until_there_is_room(cluster):
    cluster.add(manifests.node("n", cpu=4))
    cluster.add(*(manifests.pod(name, cpu=2, nodeName="n") for name in "ab"))
    eventually(lambda: cluster.phase("a") == cluster.phase("b") == "Running")

    resize(cluster, "a", requests={"cpu": "3"})
    eventually(lambda: condition(cluster.pod("a"), "PodResizePending")["reason"] == "Deferred")
    assert in_force(cluster, "a")["requests"]["cpu"] == "2"

    resize(cluster, "b", requests={"cpu": "1"})
    eventually(lambda: in_force(cluster, "a")["requests"]["cpu"] == "3")
    with pytest.raises(KeyError):
        condition(cluster.pod("a"), "PodResizePending")


def test_a_limit_holds_down_the_cores_in_use(cluster, kubelets):
    cluster.add(manifests.node("n"), manifests.pod("a", cpu=1, nodeName="n", truth={"cpu": 3}))
    eventually(lambda: cluster.phase("a") == "Running")
    assert kubelets.runs("a")[0].cores == 3

    resize(cluster, "a", limits={"cpu": "1500m"})
    eventually(lambda: kubelets.runs("a")[0].cores == 1.5)


def test_a_graceful_shutdown_fails_every_pod_and_is_heard_to_the_end(cluster, kubelets):
    """As the real kubelet of hack/rack does."""
    agent = manifests.deployment("agent", "100m", nodeName="n") | {"kind": "DaemonSet"}
    del agent["spec"]["replicas"]
    cluster.add(manifests.profile(boot_seconds=1, shutdown_seconds=600), manifests.node("n"))
    cluster.add(manifests.pod("web", nodeName="n"), agent)
    eventually(lambda: len(kubelets.runs()) == 2)

    cluster.annotate_node("n", POWER_ANNOTATION, "off")
    eventually(lambda: cluster.pod("web")["status"]["reason"] == "Terminated")
    assert cluster.phase("web") == "Failed" and not cluster.is_ready("n")
    assert condition(cluster.pod("web"), "DisruptionTarget")["reason"] == "TerminationByKubelet"
    cluster.add(manifests.pod("late", nodeName="n"))
    eventually(lambda: cluster.pod("late")["status"]["reason"] == "NodeShutdown")
    eventually(lambda: cluster.list("Pod", "default", "app=agent") == [])
    lease = cluster.get("Lease", "n", "kube-node-lease")
    eventually(lambda: cluster.get("Lease", "n", "kube-node-lease") != lease)

    cluster.patch("NodePowerProfile", "server", {"spec": {"shutdown": {"seconds": 1}}})
    cluster.annotate_node("n", POWER_ANNOTATION, "on")
    eventually(lambda: len(kubelets.runs("agent")) == 2)
    assert cluster.phase("web") == "Failed" and len(kubelets.runs("web")) == 1


def test_a_node_comes_back_from_an_abrupt_power_cycle_with_a_new_boot_id(cluster, kubelets):
    cluster.add(manifests.node("n"), manifests.pod("web", nodeName="n"))
    cluster.add(manifests.pod("once", nodeName="n", restartPolicy="Never"))
    eventually(lambda: cluster.phase("once") == cluster.phase("web") == "Running")
    before = cluster.node("n")["status"]["nodeInfo"]

    cluster.set_fault("n", "abrupt")
    cluster.annotate_node("n", POWER_ANNOTATION, "off")
    eventually(lambda: kubelets.machines["n"].state == "off")
    consistently(lambda: cluster.is_ready("n") and cluster.phase("web") == "Running", seconds=1)
    cluster.annotate_node("n", POWER_ANNOTATION, "on")

    eventually(lambda: cluster.phase("once") == "Failed" and len(kubelets.runs("web")) == 2)
    eventually(lambda: condition(cluster.pod("web"), "Ready")["status"] == "True")
    after = cluster.node("n")["status"]["nodeInfo"]
    assert after["systemUUID"] == before["systemUUID"]
    assert after["bootID"] != before["bootID"]


def test_a_boot_that_hangs_leaves_the_node_not_ready(cluster):
    cluster.add(manifests.node("n", annotations={POWER_ANNOTATION: "off"}))
    eventually(lambda: not cluster.is_ready("n"))
    cluster.set_fault("n", "boot")
    cluster.annotate_node("n", POWER_ANNOTATION, "on")
    consistently(lambda: not cluster.is_ready("n"), seconds=1)

    cluster.set_fault("n", None)
    eventually(lambda: cluster.is_ready("n"))
