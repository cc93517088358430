from controller.cache.pod.annotations import DECLARATIONS
from controller.cache.pod.notes import GATE
from tests.support import manifests
from tests.support.waiting import eventually

DUE = {"due": "8h"}


def test_the_admission_policy_gates_annotated_pods_and_no_others(cluster):
    def gates(owners=(), **more):
        pod = manifests.pod("p", **{"schedulerName": "default-scheduler"} | more)
        pod["metadata"]["ownerReferences"] = list(owners)
        path = cluster.path("Pod", namespace=pod["metadata"]["namespace"])
        admitted = cluster.request("POST", f"{path}?dryRun=All", pod)
        return sorted(gate["name"] for gate in admitted["spec"].get("schedulingGates", []))

    cluster.kubectl("apply", "-k", "deploy/admission")
    eventually(lambda: gates(wattshed=DUE))
    for name in set(DECLARATIONS) - {"run-now"}:
        assert gates(wattshed={name: "x"}) == [GATE], name
    assert gates(wattshed=DUE, schedulingGates=[{"name": "a.example/b"}]) == ["a.example/b", GATE]
    assert gates(wattshed=DUE, schedulingGates=[{"name": GATE}]) == [GATE]

    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    assert gates() == gates(annotations={"a": "b"}) == []
    assert gates(wattshed=DUE, schedulerName="wattshed") == []
    assert gates(wattshed=DUE, nodeName="n") == []
    assert gates(wattshed=DUE, namespace="kube-system") == []
    assert gates(wattshed=DUE, owners=[daemon_set]) == []

    # The next test to use this control plane must not find its pods gated.
    cluster.kubectl("delete", "-k", "deploy/admission")
    eventually(lambda: not gates(wattshed=DUE))
