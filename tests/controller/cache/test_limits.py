"""However large an object is, reading it is linear, and it does not slow what follows."""

import pytest

from controller.cache import limits
from controller.cache.pod.notes import GATE
from controller.cache.selectors import PREFERRED, REQUIRED
from policies.model.cluster import Cluster
from policies.scheduling.filters.fit import feasible
from policies.scheduling.preference import preferred
from tests.controller.cache.objects import container, pod, reader_of
from tests.support import manifests, storage
from tests.support.work import calls

HOST = "kubernetes.io/hostname"
LARGE = 2500
FOREIGN = {"schedulerName": "default-scheduler"}


def names(count):
    return [f"n{index}" for index in range(count)]


def absent(count):
    return {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in names(count)]}


def none_of(count):
    return {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": names(count)}]}


def terms(count):
    lacking = ({"key": key, "operator": "DoesNotExist"} for key in names(count))
    return [{"topologyKey": HOST, "labelSelector": {"matchExpressions": [one]}} for one in lacking]


def avoiding(**term):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, **term}]}}}


def on_nodes(*selectors):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(selectors)}}}}


def spread(term):
    return term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def devices(count):
    wanted = {f"example.com/{name}": "1" for name in names(count)}
    return {"containers": [container("main") | {"resources": {"requests": wanted}}]}


PARTS = {
    "affinity terms": lambda n: {"affinity": {"podAffinity": {REQUIRED: terms(n)}}},
    "anti-affinity terms": lambda n: {"affinity": {"podAntiAffinity": {REQUIRED: terms(n)}}},
    "preferred terms": lambda n: {
        "affinity": {
            "podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": one} for one in terms(n)]}
        }
    },
    "expressions": lambda n: avoiding(labelSelector=absent(n)),
    "values": lambda n: avoiding(labelSelector=none_of(n)),
    "namespaces": lambda n: avoiding(labelSelector={}, namespaces=names(n)),
    "namespace expressions": lambda n: avoiding(labelSelector={}, namespaceSelector=absent(n)),
    "spread": lambda n: {"topologySpreadConstraints": [*map(spread, terms(n))]},
    "node terms": lambda n: on_nodes(*(term["labelSelector"] for term in terms(n))),
    "node expressions": lambda n: on_nodes(absent(n)),
    "node values": lambda n: on_nodes(none_of(5 * n)),
    "node selector": lambda n: {"nodeSelector": dict.fromkeys(names(n), "x")},
    "tolerations": lambda n: {"tolerations": [{"key": key} for key in names(n)]},
    "ports": lambda n: {
        "containers": [container("main", ports=[{"hostPort": 1 + port} for port in range(n)])]
    },
    "claims": lambda n: {"volumes": storage.mounts(*names(n))},
    "monitors": lambda n: {"volumes": [{"name": "v", "rbd": {"monitors": names(n), "image": "i"}}]},
    "resources": devices,
}


def cluster_of(*objects):
    reader = reader_of(*objects)
    cluster = Cluster(reader.node(manifests.node(name)) for name in "ab")
    for key in reader.records:
        cluster.put_pod(reader.pod(key))
    return cluster


def homes(cluster, name):
    waiting = cluster.pods[f"default/{name}"]
    fits = preferred(waiting, cluster, feasible(waiting, cluster, cluster.available))
    return [node.name for node, fit in zip(cluster.nodes, fits, strict=True) if fit]


@pytest.mark.parametrize("part", PARTS)
def test_a_pending_pod_over_a_limit_is_refused_at_a_cost_that_does_not_grow(part):
    def cost(size):
        cluster = cluster_of(pod(**PARTS[part](size)))
        assert "Wattshed reads at most" in cluster.pods["default/p"].constraints.unsupported
        assert homes(cluster, "p") == []
        return calls(lambda: homes(cluster, "p"))

    assert cost(2 * LARGE) == cost(LARGE)


@pytest.mark.parametrize("part", PARTS)
def test_a_bound_pod_over_a_limit_keeps_its_room_and_does_not_slow_other_pods(part):
    def cost(**spec):
        cluster = cluster_of(pod("big", nodeName="a", **FOREIGN, **spec), pod(cpu="4"))
        assert cluster.requested["pods"].tolist() == [1, 0]
        assert "b" in homes(cluster, "p")
        return calls(lambda: homes(cluster, "p"))

    assert cost(**PARTS[part](LARGE)) <= cost() + 5


UNLIMITED = {
    "labels": lambda n: {"labels": dict.fromkeys(names(n), "x")},
    "containers": lambda n: {"containers": [container(name, "1m") for name in names(n)]},
    "containers with a device each": lambda n: {
        "containers": [
            container(name) | {"resources": {"requests": {f"example.com/{name}": "1"}}}
            for name in names(n)
        ]
    },
    "scratch volumes": lambda n: {"volumes": [{"name": each, "emptyDir": {}} for each in names(n)]},
}


@pytest.mark.parametrize("part", PARTS | UNLIMITED)
def test_reading_a_bound_pod_is_linear_in_its_size(part):
    def cost(size):
        raw = pod(nodeName="a", **(PARTS | UNLIMITED)[part](size))
        return calls(lambda: cluster_of(raw))

    assert cost(2 * LARGE) <= 2.1 * cost(LARGE)


def test_a_pod_at_the_limit_has_its_rules_kept():
    rules = PARTS["anti-affinity terms"](limits.MAX_POD_TERMS)
    assert homes(cluster_of(pod(**rules), pod("other", nodeName="a")), "p") == ["b"]


def test_a_bound_pod_keeps_every_host_port_and_is_never_moved():
    wants_one = PARTS["ports"](1)
    big = pod("big", nodeName="a", owner="ReplicaSet/r", **PARTS["ports"](LARGE))
    cluster = cluster_of(big, pod(**wants_one))
    assert homes(cluster, "p") == ["b"]
    assert cluster.pods["default/big"].pinned == "is too large for Wattshed to place again"


def test_a_gated_pod_over_a_limit_can_still_be_released_to_its_own_scheduler():
    gated = pod(schedulingGates=[{"name": GATE}], **FOREIGN, **PARTS["affinity terms"](33))
    assert homes(cluster_of(gated), "p") == ["a", "b"]


def test_a_gated_pod_over_a_limit_is_still_timed_with_its_devices():
    spec = PARTS["affinity terms"](33) | devices(1)
    reader = reader_of(pod(schedulingGates=[{"name": GATE}], **FOREIGN, **spec))
    assert reader.pod("default/p").extended == {"example.com/n0": 1}


def test_the_warning_names_the_part_its_size_and_the_limit():
    assert reader_of().put("Pod", pod(**PARTS["affinity terms"](5000))).warning == (
        "it has 5,000 pod affinity terms, and Wattshed reads at most 32, so it is not scheduled"
    )
    assert reader_of().put("Pod", pod()).warning is None


def test_a_budget_with_a_selector_over_the_limit_covers_its_whole_namespace():
    reader = reader_of(pod(labels={"n0": "x"}))
    metadata = {"name": "wide", "namespace": "default"}
    budget = {"metadata": metadata, "spec": {"selector": absent(LARGE)}}
    assert "2,500 label expressions" in reader.put("PodDisruptionBudget", budget).warning
    assert reader.pod("default/p").budgets == ("default/wide",)
