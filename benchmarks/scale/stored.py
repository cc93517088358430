"""Nodes and pods filled out to what a live cluster stores, as reading them is the main cost."""

import hashlib
import time

from tests.support.manifests import timestamp

POD_CONDITIONS = (
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
)
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
IMAGES_ON_A_NODE = 30
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def stored_node(node):
    status = node["status"]
    (ready,) = status["conditions"]
    status["conditions"] += [ready | {"type": each, "status": "False"} for each in PRESSURES]
    status["images"] = [
        {"names": [f"registry.example/image-{n}@sha256:{_digest(n)}"], "sizeBytes": 10**8}
        for n in range(IMAGES_ON_A_NODE)
    ]
    identity = _digest(node["metadata"]["name"])[:32]
    status["nodeInfo"] = {"bootID": identity, "machineID": identity, "systemUUID": identity}
    return _with_metadata(node)


def stored_pod(pod, owner=None, node=None):
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    container["env"] = [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(5)]
    container["volumeMounts"] = [{"name": "token", "readOnly": True, "mountPath": TOKEN_PATH}]
    token = {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}
    spec["volumes"] = [{"name": "token", "projected": {"sources": [token], "defaultMode": 420}}]
    spec["tolerations"] = spec.get("tolerations", []) + [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        for key in ("not-ready", "unreachable")
    ]
    spec |= {"priority": 0, "restartPolicy": "Always", "serviceAccountName": "default"}
    pod["status"] = {"phase": "Pending", "qosClass": "Burstable"}
    if owner:
        pod["metadata"]["labels"]["pod-template-hash"] = revision = _digest(owner)[:10]
        replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{owner}-{revision}"}
        pod["metadata"]["ownerReferences"] = [replica_set | {"uid": revision, "controller": True}]
    if node:
        spec["nodeName"] = node
        pod["status"] |= _running(container)
    return _with_metadata(pod)


def _running(container):
    since = timestamp(round(time.time()) - 3600)
    reported = {name: container[name] for name in ("name", "image", "resources", "volumeMounts")}
    reported |= {
        "allocatedResources": container["resources"]["requests"],
        "containerID": f"containerd://{_digest('container')}",
        "imageID": f"{container['image']}@sha256:{_digest('image')}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    }
    conditions = [
        {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": since}
        for kind in POD_CONDITIONS
    ]
    status = {"phase": "Running", "startTime": since, "hostIP": "192.0.2.1", "podIP": "192.0.2.2"}
    return status | {"conditions": conditions, "containerStatuses": [reported]}


def _with_metadata(found):
    metadata, now = found["metadata"], timestamp(round(time.time()))
    managed = [
        {"manager": manager, "operation": "Update", "time": now, "fieldsV1": _fields(found[part])}
        for manager, part in (("kube-controller-manager", "spec"), ("kubelet", "status"))
    ]
    uid = f"{metadata['name']:0>36}"
    metadata |= {"uid": uid, "resourceVersion": "1", "creationTimestamp": now}
    metadata["managedFields"] = managed
    return found


def _fields(value):
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items() if key != "images"}
    if isinstance(value, list):
        return {f'k:{{"name":"{n}"}}': _fields(each) for n, each in enumerate(value)}
    return {}


def _digest(seed):
    return hashlib.sha256(str(seed).encode()).hexdigest()
