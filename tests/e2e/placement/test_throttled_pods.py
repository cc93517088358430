"""Every kind of pod through a shortage, with the operator killed in the middle of it."""

import time

import pytest

from simulator.local.kubelets.fleet import Fleet
from tests.controller.cache.objects import container
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.operator import Operator
from tests.support.waiting import eventually

CONSENT = {"min-cpu": "250m"}
SIDECAR = container("proxy", "100m", "1", restartPolicy="Always")
KINDS = {
    "guaranteed": {"containers": [container("a", "2", "2", fixed_memory=True)]},
    "burstable": {"containers": [container("a", "1", "3")]},
    "no-limit": {"containers": [container("a", "2")]},
    "several": {
        "containers": [container("a", "1", "2"), container("b", "500m", "1")],
        "initContainers": [SIDECAR],
    },
}
AUTOSCALED = ("under-hpa", "under-vpa")
VPA = "autoscaling.k8s.io"
VPA_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": f"verticalpodautoscalers.{VPA}",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": VPA,
        "scope": "Namespaced",
        "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def add_autoscalers(cluster):
    def target(name):
        return {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}

    horizontal = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    spec = {"scaleTargetRef": target("under-hpa"), "maxReplicas": 1}  # on CPU, by default
    cluster.add(horizontal | {"metadata": {"name": "h"}, "spec": spec}, VPA_DEFINITION)
    vertical = {"apiVersion": f"{VPA}/v1", "kind": "VerticalPodAutoscaler"}
    vertical |= {"metadata": {"name": "v"}, "spec": {"targetRef": target("under-vpa")}}
    path = f"/apis/{VPA}/v1/namespaces/default/verticalpodautoscalers"
    eventually(lambda: cluster.request("POST", path, vertical))


def running(cluster, app):
    pods = cluster.list("Pod", "default", f"app={app}")
    return [pod for pod in pods if pod["status"]["phase"] == "Running"]


def sizes(cluster, app, resource="cpu"):
    """Each container's request and limit, as its kubelet has them; it reports no sidecars."""
    pod = running(cluster, app)[0]
    every = [*pod["status"]["containerStatuses"], *pod["spec"].get("initContainers", [])]
    return [
        tuple(each["resources"].get(side, {}).get(resource) for side in ("requests", "limits"))
        for each in every
    ]


def millicores(limits):
    return sum(int(each[:-1]) if each.endswith("m") else int(each) * 1000 for _, each in limits)


def supply(cluster, watts):
    points = [(time.time() - 60, watts), (time.time() + 7200, watts)]
    cluster.apply(manifests.envelope(points=points, grid={"limitWatts": 0}))


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_pods_give_up_only_what_they_may_and_get_it_all_back(
    cluster, kubelets, start_operator, request
):
    add_autoscalers(cluster)
    definition = VPA_DEFINITION["kind"], VPA_DEFINITION["metadata"]["name"]
    request.addfinalizer(lambda: cluster.delete(*definition))
    cluster.add(manifests.node("n", cpu=16), manifests.profile(watts=(100, 260)))
    specs = KINDS | dict.fromkeys(AUTOSCALED, KINDS["burstable"])
    specs["best-effort"] = {"containers": [container("a", memory=None)]}
    for name, spec in specs.items():
        cluster.add(manifests.deployment(name, wattshed=CONSENT, **spec))
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    strict = {"backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}}
    pausable = {"interruptible": "true", "duration": "1h"}
    cluster.add(manifests.job("j", labels={"app": "j"}, wattshed=pausable, job_spec=strict))
    supply(cluster, 500)
    operator = start_operator()
    (first,) = eventually(lambda: running(cluster, "j"))
    declared = eventually(lambda: {name: sizes(cluster, name) for name in specs})
    memory = {name: sizes(cluster, name, "memory") for name in specs}

    supply(cluster, 100)  # the idle node alone
    for name in KINDS:
        eventually(lambda name=name: all(limit for _, limit in sizes(cluster, name)))
        eventually(lambda name=name: millicores(sizes(cluster, name)) == 250)
    eventually(lambda: not running(cluster, "j"))
    assert {name: sizes(cluster, name, "memory") for name in specs} == memory
    assert [sizes(cluster, name)[0][0] for name in AUTOSCALED] == ["1", "1"]
    assert sizes(cluster, "best-effort") == [(None, None)]
    best_effort = running(cluster, "best-effort")[0]["metadata"]["name"]
    assert any("BestEffort" in each["message"] for each in cluster.events(best_effort))
    assert "failed" not in operator.log()

    operator.kill()
    for lease in cluster.list("Lease", "wattshed-system"):  # so as not to wait until it expires
        cluster.delete("Lease", lease["metadata"]["name"], "wattshed-system")
    supply(cluster, 500)
    start_operator()
    declared["no-limit"] = [("2", "16")]  # a limit cannot be removed
    eventually(lambda: {name: sizes(cluster, name) for name in specs} == declared)
    (second,) = eventually(lambda: running(cluster, "j"))
    job = cluster.get("Job", "j")
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    assert first["metadata"]["uid"] in job["metadata"]["annotations"]["wattshed.dev/progress"]
    assert not job["status"].get("failed")


def test_a_cluster_that_cannot_resize_runs_its_pods_whole_and_says_so(start_cluster, processes):
    cluster = start_cluster(apiserver_flags=["--feature-gates=InPlacePodVerticalScaling=false"])
    kubeconfig = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    operator = Operator(processes, kubeconfig)
    with Fleet(cluster.kubeconfig):
        cluster.add(manifests.node("n"), manifests.profile(), manifests.pod("p", wattshed=CONSENT))
        supply(cluster, 110)
        eventually(lambda: cluster.phase("p") == "Running")
        eventually(lambda: any("cannot resize" in each["message"] for each in cluster.events("p")))
        eventually(lambda: within_envelope(cluster)["reason"] == "CannotShed")
    assert cluster.pod("p")["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1"
    assert "failed" not in operator.log()


def within_envelope(cluster):
    return condition(cluster.get("PowerEnvelope", "site"), "WithinEnvelope")
