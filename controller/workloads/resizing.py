"""Resizing a pod in place, with its original size noted first so that a crash loses nothing."""

from collections.abc import Mapping, Sequence

from controller.cache.nodes import read_node
from controller.cache.pod.annotations import MAX_CORES
from controller.cache.pod.notes import Original
from controller.cache.pod.record import PodRecord
from controller.cache.pod.resources import Container, size_of
from controller.kube.client import STRATEGIC, Api
from controller.kube.resources import NODES, PODS, Raw
from controller.workloads.conditions import write_notes
from controller.workloads.shares import shares


async def cluster_resizes(api: Api) -> bool:
    """Whether the API server has the resize subresource."""
    served = await api.get("/api/v1")
    return any(resource["name"] == "pods/resize" for resource in served["resources"])


async def resize(
    api: Api, record: PodRecord, request: float, limit: float, notes: Mapping[str, str]
) -> bool:
    """Set a pod's CPU totals, and say whether anything changed. `record` must be fresh."""
    resources, no_limit = record.resources, await _no_limit(api, record)
    containers = shares(resources, request, limit, no_limit)
    if tuple(containers) == resources.containers:
        return False
    original = Original(
        containers={each.name: (each.request, each.limit) for each in resources.original},
        no_limit=no_limit,
        sizes=(size_of(resources.containers), size_of(containers)),
    )
    await write_notes(api, record, {**original.written(), **notes})
    spec = {
        "containers": _sized([each for each in containers if not each.sidecar]),
        "initContainers": _sized([each for each in containers if each.sidecar]),
    }
    patch = {
        "metadata": {"uid": record.uid},
        "spec": {group: sizes for group, sizes in spec.items() if sizes},
    }
    await api.patch(PODS.path(record.key, "resize"), patch, STRATEGIC)
    return True


async def _no_limit(api: Api, record: PodRecord) -> int:
    """The limit that stands for none: all of its node, or more than any node has."""
    most = MAX_CORES * 1000
    if record.node is None or all(each.limit for each in record.resources.original):
        return most
    node = await api.find(NODES.path(record.node))
    return min(round(read_node(node).cpu * 1000), most) if node else most


def _sized(containers: Sequence[Container]) -> list[Raw]:
    patches = []
    for each in containers:
        if each.limit is not None:
            # The request is always given, or Kubernetes would default it to the new limit.
            sizes = {"requests": {"cpu": f"{each.request}m"}, "limits": {"cpu": f"{each.limit}m"}}
            patches.append({"name": each.name, "resources": sizes})
        elif each.request:
            sizes = {"requests": {"cpu": f"{each.request}m"}}
            patches.append({"name": each.name, "resources": sizes})
    return patches
