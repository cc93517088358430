"""Small builders of storage objects, and of a pod's mounts."""

DRIVER = "disks.example"


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", **more):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        **more,
    }


def volume(name, *, where=None, labels=None, access="ReadWriteMany", **spec):
    """A CSI volume unless `spec` has `local`. `where` is a node label and its allowed values."""
    if "local" not in spec:
        spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
    if where:
        expression = {"key": where[0], "operator": "In", "values": where[1]}
        terms = [{"matchExpressions": [expression]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": [access], **spec},
    }


def claim(name, *, namespace="default", access="ReadWriteMany", **spec):
    resources = {"requests": {"storage": "1Gi"}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"accessModes": [access], "resources": resources, "storageClassName": "", **spec},
    }


def attach_limit(node, count):
    driver = {"name": DRIVER, "nodeID": node, "allocatable": {"count": count}}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": node},
        "spec": {"drivers": [driver]},
    }


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
