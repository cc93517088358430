"""Kueue's objects, with CRDs that check nothing. The tests play Kueue's part themselves."""

from tests.support import manifests

GROUP, VERSION = "kueue.x-k8s.io", "v1beta2"
SINCE = "2027-01-01T00:00:00Z"


def definitions():
    scopes = {"AdmissionCheck": "Cluster", "ResourceFlavor": "Cluster", "Workload": "Namespaced"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": VERSION, "served": True, "storage": True, "schema": schema}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.{GROUP}"},
            "spec": {
                "group": GROUP,
                "scope": scope,
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [version | {"subresources": {"status": {}}}],
            },
        }
        for kind, scope in scopes.items()
    ]


def check(name="wattshed", controller="wattshed.dev/plan"):
    return _object("AdmissionCheck", {"name": name}, {"controllerName": controller})


def flavor(spec):
    return _object("ResourceFlavor", {"name": "default"}, spec)


def workload(name, count=1, states=None, **pod):
    template = manifests.template(restartPolicy="Never", schedulerName="default-scheduler", **pod)
    spec = {"podSets": [{"name": "main", "count": count, "template": template}]}
    return _object("Workload", {"name": name, "namespace": "default"}, spec)


def reserved(name, count=1, states=None, **_):
    """The status of a Workload that has quota."""
    assignment = {"name": "main", "count": count, "flavors": {"cpu": "default"}}
    return {
        "conditions": [{"type": "QuotaReserved", "status": "True"}],
        "admission": {"clusterQueue": name, "podSetAssignments": [assignment]},
        "admissionChecks": [
            {"name": check, "state": state, "message": "", "lastTransitionTime": SINCE}
            for check, state in (states or {"wattshed": "Pending"}).items()
        ],
    }


def _object(kind, metadata, spec):
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": metadata, "spec": spec}
