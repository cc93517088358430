"""The cluster as a test sees it: an admin's client, kubectl, and a quick way back to empty."""

import contextlib
import subprocess
from pathlib import Path

import yaml

from simulator.local.admin import Admin, Refused
from simulator.local.binaries import Binaries
from simulator.local.kubelets.kubelet import FAULT_ANNOTATION
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
OPERATOR_NAMESPACE = "wattshed-system"

# Owners come before what they own, so that nothing is created again behind the sweep.
SWEPT_KINDS = """
    MutatingAdmissionPolicyBinding MutatingAdmissionPolicy PowerEnvelope NodePowerProfile
    WorkloadPolicy ClusterRoleBinding
    HorizontalPodAutoscaler CronJob Job Deployment StatefulSet DaemonSet ReplicaSet
    ReplicationController Pod PodDisruptionBudget ResourceClaim PersistentVolumeClaim
    VolumeAttachment PersistentVolume StorageClass CSINode CSIDriver CSIStorageCapacity Node Lease
    Service Secret ConfigMap LimitRange ResourceQuota PriorityClass RuntimeClass RoleBinding Role
    ServiceAccount Event Namespace
""".split()  # noqa: SIM905


def condition(found, kind):
    """An object's condition of that type. Raises KeyError if it has none."""
    return {each["type"]: each for each in found["status"]["conditions"]}[kind]


class Cluster(Admin):
    def __init__(self, kubeconfig, control_plane=None):
        super().__init__(kubeconfig)
        self.kubeconfig = kubeconfig
        self.control_plane = control_plane
        self._kept = set()

    def add(self, *manifests):
        for manifest in manifests:
            self.create(manifest)

    def pod(self, name, namespace="default"):
        return self.get("Pod", name, namespace)

    def node(self, name):
        return self.get("Node", name)

    def phase(self, pod, namespace="default"):
        return self.pod(pod, namespace)["status"]["phase"]

    def is_ready(self, node):
        return condition(self.node(node), "Ready")["status"] == "True"

    def annotate_node(self, name, key, value):
        self.patch("Node", name, {"metadata": {"annotations": {key: value}}})

    def set_fault(self, node, fault):
        """Tell its simulated kubelet of "boot", "silence" or "resize"; None mends it."""
        self.annotate_node(node, FAULT_ANNOTATION, fault)

    def node_of(self, pod, namespace="default"):
        return self.pod(pod, namespace)["spec"].get("nodeName")

    def job_pods(self, job, namespace="default"):
        return self.list("Pod", namespace, f"job-name={job}")

    def events(self, name):
        """The Events about the objects of that name, oldest first."""
        events = self.request("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name}")
        return sorted(events["items"], key=lambda event: int(event["metadata"]["resourceVersion"]))

    def kubectl(self, *arguments, stdin=None, check=True):
        """The finished process. With `check`, a failure fails the test with kubectl's message."""
        cache = self.kubeconfig.parent / "kubectl-cache"
        command = [Binaries().path("kubectl"), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--cache-dir={cache}", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=ROOT)
        assert not (check and done.returncode), done.stderr
        return done

    def install(self, root=ROOT):
        """Apply the CRDs and the operator's permissions, and keep them through every reset."""
        paths = [*root.glob("deploy/crds/*.yaml"), *root.glob("deploy/base/namespace.yaml")]
        for name in ("rbac", "view", "webhook"):
            paths += root.glob(f"deploy/base/{name}.yaml")
        for path in paths:
            for manifest in yaml.safe_load_all(path.read_text()):
                if manifest["kind"] != "Kustomization":
                    self.apply(manifest)
        for definition in self.list("CustomResourceDefinition"):
            kind = definition["spec"]["names"]["kind"]
            eventually(lambda kind=kind: self.answers(self.path(kind)))
        self.keep_present_objects()

    def keep_present_objects(self):
        self._kinds = [kind for kind in SWEPT_KINDS if self.serves(kind)]
        self._kept = {each["metadata"]["uid"] for kind in self._kinds for each in self.list(kind)}

    def operator_token(self):
        path = self.path("ServiceAccount", "wattshed", OPERATOR_NAMESPACE)
        answer = self.request("POST", f"{path}/token", {"spec": {"expirationSeconds": 86400}})
        return answer["status"]["token"]

    def reset(self):
        """Delete all that a test made. Sweeps again until no controller has added anything."""
        eventually(lambda: sum(self._sweep(kind) for kind in self._kinds) == 0)

    def _sweep(self, kind):
        doomed = [each["metadata"] for each in self.list(kind) if self._is_doomed(kind, each)]
        for metadata in doomed:
            with contextlib.suppress(Refused):  # gone already, or left for the next sweep
                self._remove(kind, metadata)
        return 0 if kind == "Event" else len(doomed)

    def _is_doomed(self, kind, found):
        metadata = found["metadata"]
        automatic = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
        return not (
            metadata["uid"] in self._kept
            or (kind, metadata["name"]) in automatic
            or (kind == "Lease" and metadata["name"].startswith("apiserver-"))
        )

    def _remove(self, kind, metadata):
        name, namespace = metadata["name"], metadata.get("namespace")
        self.delete(kind, name, namespace, grace_seconds=0)
        if metadata.get("finalizers"):
            self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
        if kind == "Namespace":  # it is empty by now, and its controller would take five seconds
            emptied = self.get(kind, name) | {"spec": {"finalizers": []}}
            self.request("PUT", f"{self.path(kind, name)}/finalize", emptied)
