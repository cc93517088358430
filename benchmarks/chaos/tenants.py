"""A team whose unedited pods come through the webhook, a tenant with odd pods, and their faults."""

import json
from itertools import count

from benchmarks.chaos.workload import MAIN, UNEDITED
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE

TEAM, ODD = "team", "odd"
EVERY_CHANGES = 5
DEFAULTS = {"due": "40s", "duration": "5s", "minCpuPercent": 25}
POLICY = manifests.workload_policy(namespaces={"tenant": "true"}, defaults=DEFAULTS)
BOMB = "[&a [x, x, x, x], &b [*a, *a, *a, *a], &c [*b, *b, *b, *b], [*c, *c, *c, *c]]"
FORGED = {"wattshed.dev/ungated": json.dumps({"node": "node-1", "at": 1e18})}
# What is special about each. Most of them run to an end, and all are deleted when the fault ends.
ODD_PODS = {
    "unreadable": {"wattshed": {"due": "8", "min-cpu": "NaN", "class": "\u202e", "gang": "yes?"}},
    "bomb": {"wattshed": {"phases": BOMB, "duration": "1e308s"}},
    "wordy": {"wattshed": {"phases": "[" * 100_000}},
    "greedy": {"wattshed": {"phases": "[{duration: 89d, cpu: 4096}]", "due": "1s"}},
    "remote": {"wattshed": {"not-before": "365d", "due": "9999-12-31T23:59:59Z"}},
    "forged": {"wattshed": {"progress": "-1e18", "original-cpu": "{}"}, "annotations": FORGED},
    "tolerant": {"tolerations": [{"key": f"k{n}", "operator": "Exists"} for n in range(300)]},
    "weightless": {"cpu": None, "memory": None, "wattshed": {"min-cpu": "1m"}},
    "enormous": {"cpu": "900"},
    "lonely": {
        "labels": {
            "pod-group.scheduling.sigs.k8s.io/name": "lonely",
            "pod-group.scheduling.sigs.k8s.io/min-available": "999999999999",
        }
    },
    "claimant": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]},
}


class Team:
    def __init__(self, cluster, random):
        self._cluster, self._random, self._changes = cluster, random, count()
        cluster.add(*(manifests.namespace(name, {"tenant": "true"}) for name in (TEAM, ODD)))
        cluster.add(POLICY, manifests.deployment("shop", "1", namespace=TEAM, **UNEDITED))

    def change(self):
        number, turn = divmod(next(self._changes), EVERY_CHANGES)
        if not turn:
            truth = {"duration": f"{self._random.randint(2, 6)}s"}
            more = {"truth": truth, "job_spec": {"ttlSecondsAfterFinished": 2}, **UNEDITED}
            self._cluster.add(manifests.job(f"team-{number}", "1", namespace=TEAM, **more))

    def is_gated(self):
        """Whether a new pod would get the gate."""
        pod = manifests.pod("trial", namespace=TEAM, restartPolicy="Never", **UNEDITED)
        path = self._cluster.path("Pod", namespace=TEAM)
        return "schedulingGates" in self._cluster.request("POST", f"{path}?dryRun=All", pod)["spec"]


def add_odd_pods(stage, random):
    """The API server admits them all, so a refusal would be the webhook's, and ends the run."""
    kinds, suffix = random.sample(list(ODD_PODS), 5), f"{random.getrandbits(16):x}"
    for kind in kinds:
        more = {"cpu": "250m", "restartPolicy": "Never", **random.choice([MAIN, UNEDITED])}
        stage.cluster.add(manifests.pod(f"{kind}-{suffix}", namespace=ODD, **more | ODD_PODS[kind]))
    yield ", ".join(kinds)
    stage.cluster.request("DELETE", stage.cluster.path("Pod", namespace=ODD))


def wreck_webhook(stage, random):
    """The leader has to put it back."""
    if random.random() < 0.5:
        stage.cluster.patch("Secret", "wattshed-webhook", {"data": None}, OPERATOR_NAMESPACE)
        yield "by emptying its Secret"
    else:
        stage.cluster.patch("MutatingWebhookConfiguration", "wattshed", {"webhooks": None})
        yield "by emptying its configuration"


def delete_workload_policy(stage, random):
    stage.cluster.delete("WorkloadPolicy", "policy")
    yield "policy"
    stage.cluster.add(POLICY)


def forbid_small_pods(stage, random):
    """The API server then refuses to throttle the team's pods."""
    limits = [{"type": "Container", "min": {"cpu": "1"}}]
    metadata = {"name": "least", "namespace": TEAM}
    stage.cluster.add(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    )
    yield "by a LimitRange"
    stage.cluster.delete("LimitRange", "least", TEAM)


TENANTS_FAULTS = (add_odd_pods, wreck_webhook, delete_workload_policy, forbid_small_pods)
