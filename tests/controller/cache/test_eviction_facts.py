"""What the reader makes of jobs, replicas and disruption budgets, for a drain to go by."""

import pytest

from controller.cache.reader import Reader
from policies.framework.disruption import why_protected
from policies.model.cluster import Cluster
from policies.model.reasons import Why
from tests.controller.cache.objects import CREATED, pod, reader_of, stored
from tests.support import manifests
from tests.support.power import budget

REVISION = {"app": "web", "pod-template-hash": "abc"}


def placed(name="p", owner="ReplicaSet/web-abc", ready=True, phase="Running", **more):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    more = {"labels": REVISION, "nodeName": "a", "schedulerName": "default-scheduler"} | more
    return pod(name, owner=owner, status=status, **more)


def deleted(raw):
    return raw | {"metadata": raw["metadata"] | {"deletionTimestamp": manifests.timestamp(CREATED)}}


def why_stays(reader, name="p"):
    cluster = Cluster()
    reader.feed(cluster)
    for each in filter(None, map(reader.pod, reader.records)):
        cluster.put_pod(each)
    reason = why_protected([cluster.pods[f"default/{name}"]], cluster)
    return reason and reason.why


@pytest.mark.parametrize("owner", ["PyTorchJob/train", "EphemeralRunner/ci", "Workflow/etl"])
@pytest.mark.parametrize("restart", ["Never", "OnFailure"])
def test_a_pod_that_runs_to_an_end_is_evicted_only_if_it_says_so(owner, restart):
    def why(**more):
        return why_stays(reader_of(placed(owner=owner, restartPolicy=restart, **more)))

    assert why() is Why.NOT_INTERRUPTIBLE
    safe = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    assert why(annotations=safe) is Why.NOT_INTERRUPTIBLE
    assert why(wattshed={"interruptible": "true"}) is None


def pdb(name="web", allowed=0, healthy=1, desired=2, observed=1, **spec):
    counts = {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed}
    raw = stored(budget(name, "web", **spec), observedGeneration=observed, **counts)
    raw["metadata"]["generation"] = 1
    return raw


ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
UNREADY, PENDING = {"ready": False}, {"ready": False, "phase": "Pending"}
REFUSED = Why.DISRUPTION_BUDGET
BUDGETS = {
    "spent": ({}, [pdb()], REFUSED),
    "open": ({}, [pdb(allowed=1)], None),
    "open, by a status that lags": ({}, [pdb(allowed=1, observed=0)], REFUSED),
    "with no selector": ({}, [pdb(selector=None)], None),
    "with an empty selector": ({}, [pdb(selector={})], REFUSED),
    "two": ({}, [pdb(allowed=1), pdb("too", allowed=1)], Why.TWO_BUDGETS),
    "pending under two": (PENDING, [pdb(), pdb("too")], None),
    "unready, of a disrupted service": (UNREADY, [pdb()], REFUSED),
    "unready, of a healthy service": (UNREADY, [pdb(healthy=2)], None),
    "unready, where none is desired": (UNREADY, [pdb(healthy=0, desired=0)], REFUSED),
    "unready, always allowed": (UNREADY, [pdb(observed=0, **ALWAYS)], None),
    "unready under two": (UNREADY, [pdb(**ALWAYS), pdb("too", **ALWAYS)], Why.TWO_BUDGETS),
    "ready, though unready ones are allowed": ({}, [pdb(**ALWAYS)], REFUSED),
}


@pytest.mark.parametrize(("state", "budgets", "why"), BUDGETS.values(), ids=BUDGETS)
def test_a_budget_is_read_as_the_api_server_reads_it(state, budgets, why):
    assert why_stays(reader_of(placed(**state), *budgets)) is why


def test_a_budgets_health_touches_only_the_pods_that_are_not_ready():
    reader = reader_of(placed("well"), placed("ill", ready=False), pdb())
    assert reader.put("PodDisruptionBudget", pdb(healthy=2)).pods == {"default/ill"}


def test_a_deployment_is_short_of_a_replica_until_it_is_replaced_or_scaled_down():
    web = stored(manifests.deployment("web", replicas=3))
    reader = reader_of(web, placed("p"), placed("q"))
    assert why_stays(reader) is Why.REPLICA_MISSING
    reader.put("Pod", pod("r", owner="ReplicaSet/web-abc", labels=REVISION, schedulerName="other"))
    assert why_stays(reader) is Why.REPLICA_MISSING
    reader.put("Pod", placed("r"))
    assert why_stays(reader) is None
    reader.put("Pod", deleted(placed("r")))
    assert why_stays(reader) is Why.REPLICA_MISSING
    reader.put("Deployment", stored(manifests.deployment("web", replicas=2)))
    assert why_stays(reader) is None


def test_any_other_owner_is_given_time_to_replace_a_pod_that_has_gone():
    reader = Reader(clock=lambda: CREATED)
    first, second = (placed(name, owner="StrimziPodSet/kafka") for name in "pq")
    for raw in (first, second):
        reader.put("Pod", raw)
    assert why_stays(reader) is None
    reader.put("Pod", deleted(second))
    reader.expire(CREATED + 3600)
    assert why_stays(reader) is Why.REPLICA_MISSING
    reader.remove("Pod", "default/q")
    reader.expire(CREATED + 119)
    assert why_stays(reader) is Why.REPLICA_MISSING
    reader.expire(CREATED + 120)
    assert why_stays(reader) is None
