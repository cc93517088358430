"""Small builders of Kubernetes objects.

`wattshed={"due": "1h"}` gives the annotation `wattshed.dev/due`, and `truth={"duration": "3s"}`
tells the simulated kubelet what the pod really does. Other keywords go into the spec.
"""

from datetime import UTC, datetime

API_VERSION = "wattshed.dev/v1alpha1"
IMAGE = "registry.k8s.io/pause:3.10"


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def node(name, cpu="4", memory="16Gi", *, labels=None, annotations=None, extended=None, **spec):
    """A Ready node. Without the `kubelets` fixture it falls silent and is tainted after 50 s."""
    resources = {"cpu": str(cpu), "memory": memory, "pods": "110", **(extended or {})}
    now = timestamp(int(datetime.now(UTC).timestamp()))
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations or {}},
        "spec": spec,
        "status": {"capacity": resources, "allocatable": dict(resources), "conditions": [ready]},
    }


def template(
    cpu="1",
    memory="64Mi",
    *,
    limits=None,
    labels=None,
    annotations=None,
    wattshed=None,
    truth=None,
    **spec,
):
    ours = {f"wattshed.dev/{key}": str(value) for key, value in (wattshed or {}).items()}
    ours |= {f"simulation.wattshed.dev/{key}": str(value) for key, value in (truth or {}).items()}
    requests = {key: str(value) for key, value in {"cpu": cpu, "memory": memory}.items() if value}
    resources = {"requests": requests, "limits": limits or {}}
    container = {"name": "main", "image": IMAGE, "resources": resources}
    return {
        "metadata": {"labels": labels or {}, "annotations": {**ours, **(annotations or {})}},
        "spec": {"schedulerName": "wattshed", "containers": [container], **spec},
    }


def pod(name, cpu="1", memory="64Mi", *, namespace="default", **more):
    built = template(cpu, memory, **more)
    built["metadata"] |= {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", **built}


def job(name, cpu="1", memory="64Mi", *, namespace="default", job_spec=None, **more):
    pods = template(cpu, memory, **{"restartPolicy": "Never", **more})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": pods, **(job_spec or {})},
    }


def deployment(name, cpu="1", memory="64Mi", *, replicas=1, namespace="default", **more):
    """Its pods carry the label `app=<name>`."""
    pods = template(cpu, memory, **more)
    pods["metadata"]["labels"] = {"app": name, **pods["metadata"]["labels"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": pods,
        },
    }


def namespace(name, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def forecast(points):
    """From (Unix time, watts) pairs."""
    return [{"time": timestamp(time), "watts": watts} for time, watts in points]


def envelope(name="site", points=(), **spec):
    if points:
        spec = {"renewable": {"forecast": forecast(points)}, **spec}
    return {
        "apiVersion": API_VERSION,
        "kind": "PowerEnvelope",
        "metadata": {"name": name},
        "spec": spec,
    }


def workload_policy(name="policy", *, namespaces=None, pods=None, defaults=None, **spec):
    """`namespaces` and `pods` are the labels that it selects."""
    spec |= {
        "namespaceSelector": {"matchLabels": namespaces or {}},
        "podSelector": {"matchLabels": pods or {}},
        "defaults": defaults or {},
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "WorkloadPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def profile(name="server", watts=(100, 200), *, boot_seconds=2, shutdown_seconds=1, **spec):
    """With the `Simulated` driver, unless `driver` names another or is None."""
    spec = {
        "watts": list(watts),
        "offWatts": 5,
        "boot": {"seconds": boot_seconds, "watts": 150},
        "shutdown": {"seconds": shutdown_seconds, "watts": 100},
        "driver": {"type": "Simulated"},
        **spec,
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "NodePowerProfile",
        "metadata": {"name": name},
        "spec": {key: value for key, value in spec.items() if value is not None},
    }
