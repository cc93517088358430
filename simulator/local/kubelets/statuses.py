"""What a kubelet writes to the API, as strategic merge patches."""

import uuid

from controller.kube.resources import Raw
from controller.kube.times import micro_timestamp, timestamp
from simulator.local.kubelets.machine import Run

LEASE_SECONDS = 40
RESIZE_PENDING = "PodResizePending"


def node_ready(name: str, boot_id: str, now: float) -> Raw:
    status = _node_condition("True", "KubeletReady", "kubelet is posting ready status", now)
    identity = {"bootID": boot_id, "systemUUID": system_uuid(name), "kubeletVersion": "simulated"}
    return status | {"nodeInfo": identity}


def node_shutting_down(now: float) -> Raw:
    return _node_condition("False", "KubeletNotReady", "node is shutting down", now)


def system_uuid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def lease(node: Raw, now: float) -> Raw:
    name = node["metadata"]["name"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": micro_timestamp(now),
        },
    }


def pod_resize_failing(run: Run, resizing: bool) -> Raw:
    status = pod_status(run, None)
    failing = _condition("PodResizeInProgress", True, run.started_at) | {"reason": "Error"}
    status["conditions"].append(
        failing if resizing else {"type": failing["type"], "$patch": "delete"}
    )
    return status


def pod_without_resources(run: Run) -> Raw:
    """As from a kubelet that cannot resize, whose pods the API server then refuses to."""
    status = pod_status(run, None)
    for container in status["containerStatuses"]:
        container["resources"] = None
    return status


def pod_rejected(resource: str) -> Raw:
    message = f"Pod was rejected: Node didn't have enough resource: {resource}"
    return {"phase": "Failed", "reason": f"OutOf{resource}", "message": message}


def pod_rejected_by_shutdown() -> Raw:
    message = "Pod was rejected: Pod was rejected as the node is shutting down."
    return {"phase": "Failed", "reason": "NodeShutdown", "message": message}


def pod_shut_down(run: Run) -> Raw:
    message = "Pod was terminated in response to imminent node shutdown."
    status: Raw = pod_status(run, None) | {"reason": "Terminated", "message": message}
    disrupted = _condition("DisruptionTarget", True, run.ended_at or run.started_at)
    status["conditions"].append(disrupted | {"reason": "TerminationByKubelet", "message": message})
    return status


def pod_status(run: Run, resize_pending: str | None) -> Raw:
    running = run.ended_at is None
    conditions = [_condition("Initialized", True, run.started_at)]
    for kind in ("Ready", "ContainersReady"):
        conditions.append(_condition(kind, running, run.ended_at or run.started_at))
    if resize_pending:
        pending = _condition(RESIZE_PENDING, True, run.started_at)
        conditions.append(pending | {"reason": resize_pending})
    else:
        conditions.append({"type": RESIZE_PENDING, "$patch": "delete"})
    return {
        "phase": "Running" if running else "Failed" if run.exit_code else "Succeeded",
        "startTime": timestamp(run.started_at),
        "conditions": conditions,
        "containerStatuses": [_container(each, run) for each in run.spec["containers"]],
    }


def _container(container: Raw, run: Run) -> Raw:
    times = {"startedAt": timestamp(run.started_at)}
    state: Raw = {"running": times}
    if run.ended_at is not None:
        ending = {"exitCode": run.exit_code, "reason": "Error" if run.exit_code else "Completed"}
        state = {"terminated": {**times, **ending, "finishedAt": timestamp(run.ended_at)}}
    return {
        "name": container["name"],
        "image": container["image"],
        "ready": run.ended_at is None,
        "started": run.ended_at is None,
        "restartCount": 0,
        "state": state,
        "resources": container["resources"],
        "allocatedResources": container["resources"].get("requests", {}),
    }


def _node_condition(status: str, reason: str, message: str, now: float) -> Raw:
    times = {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": timestamp(now)}
    ready = {"type": "Ready", "status": status, "reason": reason, "message": message}
    return {"conditions": [ready | times]}


def _condition(kind: str, holds: bool, since: float) -> Raw:
    return {"type": kind, "status": str(holds), "lastTransitionTime": timestamp(since)}
