"""The kinds of object that Wattshed reads or writes, and where each lives in the API."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

GROUP, VERSION = "wattshed.dev", "v1alpha1"

# An object as the API server sends it.
Raw = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    plural: str
    kind: str

    def path(self, key: str = "", subresource: str = "") -> str:
        """The path of `name` or `namespace/name`; of a namespace's list for `namespace/`."""
        namespace, _, name = key.rpartition("/")
        parts = ["", "apis" if "/" in self.api_version else "api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        parts += [quote(part, safe=":") for part in (name, subresource) if part]
        return "/".join(parts)


def key_of(raw: Raw) -> str:
    """`namespace/name`, or the name alone for an object that has no namespace."""
    metadata = raw["metadata"]
    name: str = metadata["name"]
    return f"{metadata['namespace']}/{name}" if "namespace" in metadata else name


PODS = Resource("v1", "pods", "Pod")
NODES = Resource("v1", "nodes", "Node")
NAMESPACES = Resource("v1", "namespaces", "Namespace")
EVENTS = Resource("v1", "events", "Event")
SECRETS = Resource("v1", "secrets", "Secret")
CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap")
JOBS = Resource("batch/v1", "jobs", "Job")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
ENVELOPES = Resource(f"{GROUP}/{VERSION}", "powerenvelopes", "PowerEnvelope")
PROFILES = Resource(f"{GROUP}/{VERSION}", "nodepowerprofiles", "NodePowerProfile")
WORKLOAD_POLICIES = Resource(f"{GROUP}/{VERSION}", "workloadpolicies", "WorkloadPolicy")
