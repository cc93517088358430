"""Services that grow and shrink, and jobs of every kind, so that nodes keep going off and on."""

from itertools import count

from benchmarks.chaos.observer.facts import HOPELESS, REPLICAS
from tests.support import manifests
from tests.support.power import budget, daemon_set
from tests.support.waiting import eventually

MAIN = {"nodeSelector": {"pool": "main"}}
GATED = {
    "nodeSelector": {"pool": "gated"},
    "schedulerName": "default-scheduler",
    "schedulingGates": [{"name": "wattshed.dev/plan"}],
}
UNEDITED = {"nodeSelector": {"pool": "gated"}, "schedulerName": "default-scheduler"}
IGNORE_DISRUPTION = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
}
# Each service's cores, most replicas, and what is special about it.
SERVICES = {
    "web": ("750m", 8, {"truth": {"stop-after": "1s"}}),
    "api": ("1500m", 4, {"wattshed": {"min-cpu": "250m"}}),
    "pinned": ("500m", 2, {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
    "disk": ("500m", 2, {"volumes": [{"name": "scratch", "emptyDir": {}}]}),
}
TRAINER = {
    "apiVersion": "kubeflow.org/v1",
    "kind": "PyTorchJob",
    "name": "trainer",
    "uid": "trainer",
    "controller": True,
}
WEB_MIN_AVAILABLE = 2
WAVE_CHANGES = 15
# This DaemonSet tolerates every taint, so it has pods on the nodes that are off.
EVERYWHERE = "everywhere"


class Workload:
    def __init__(self, cluster, random):
        self._cluster, self._random, self._numbers = cluster, random, count()
        self._changes = count()
        for name, (cpu, most, more) in SERVICES.items():
            cluster.add(manifests.deployment(name, cpu, replicas=most // 2, **MAIN, **more))
        cluster.add(
            budget("web", "web", minAvailable=WEB_MIN_AVAILABLE),
            daemon_set("agent", None, memory=None, schedulerName="default-scheduler"),
            daemon_set(
                EVERYWHERE,
                None,
                memory=None,
                schedulerName="default-scheduler",
                tolerations=[{"operator": "Exists"}],
            ),
        )

        for name, where in (("trio", MAIN), ("unedited", UNEDITED)):  # with no budget
            fixed = {"replicas": 3, "annotations": {REPLICAS: "3"}}
            cluster.add(manifests.deployment(name, "100m", **fixed, **where))
        self._add_hopeless_pod()

    def _add_hopeless_pod(self):
        """It has no real scheduler, which could bind it while a daemon's pod was being replaced."""
        cluster, elsewhere = self._cluster, UNEDITED | {"schedulerName": "nobody"}
        cluster.add(daemon_set("logs", "500m", **UNEDITED))
        eventually(lambda: cluster.list("Pod", "default", "app=logs"))
        cluster.add(manifests.pod(HOPELESS, "3750m", **elsewhere))
        turned_away = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        cluster.patch(
            "Pod", HOPELESS, {"status": {"conditions": [turned_away]}}, subresource="status"
        )

    def change(self):
        """Jobs come in waves. The lulls leave services on half-empty nodes, to be drained."""
        wave = [self.scale, self.submit_job, self.submit_job, self.submit_job, self.submit_pod]
        lull = next(self._changes) // WAVE_CHANGES % 2
        self._random.choice([self.scale] if lull else wave)()

    def scale(self):
        name = self._random.choice(list(SERVICES))
        least = WEB_MIN_AVAILABLE + 1 if name == "web" else 0
        replicas = self._random.randint(least, SERVICES[name][1])
        self._cluster.patch("Deployment", name, {"spec": {"replicas": replicas}})

    def submit_job(self):
        random = self._random
        kind = random.choice(["plain", "pausable", "elastic", "gated"])
        notes = {"duration": f"{random.randint(2, 10)}s", "due": f"{random.randint(15, 60)}s"}
        job_spec = {"ttlSecondsAfterFinished": 2}
        if kind == "pausable":
            notes["interruptible"], job_spec["podFailurePolicy"] = "true", IGNORE_DISRUPTION
        if kind == "elastic":
            notes["min-cpu"] = "250m"
        name, where = f"{kind}-{next(self._numbers)}", GATED if kind == "gated" else MAIN
        cores = random.randint(1, 3)
        self._cluster.add(manifests.job(name, cores, wattshed=notes, job_spec=job_spec, **where))

    def submit_pod(self, cpu="1"):
        more = {"truth": {"duration": f"{self._random.randint(1, 6)}s"}, "restartPolicy": "Never"}
        name = f"bare-{next(self._numbers)}"
        where = self._random.choice([MAIN, UNEDITED])
        pod = manifests.pod(name, cpu, labels={"app": "bare"}, **more, **where)
        if where is UNEDITED:  # a training run, whose owner is no Job
            pod["metadata"]["ownerReferences"] = [TRAINER]
        self._cluster.add(pod)

    def clear_finished_pods(self):
        finished = "labelSelector=app=bare&fieldSelector=status.phase=Succeeded"
        self._cluster.request("DELETE", f"{self._cluster.path('Pod')}?{finished}")
