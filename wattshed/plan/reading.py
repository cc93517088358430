"""One reading of the whole cluster, for a rehearsal to start from."""

import base64
import time
from dataclasses import dataclass
from http import HTTPStatus

from controller.api.decisions import read_decisions
from controller.cache.kinds import KINDS
from controller.cache.reader import Reader
from controller.kube.client import Api, ApiError
from controller.kube.resources import CONFIG_MAPS, NODES
from controller.scheduler import model_store as memory
from controller.telemetry.probes import metrics_api_probe
from controller.workloads.resizing import cluster_resizes
from policies.estimate.learned import Learned
from policies.model.cluster import Cluster
from policies.model.estimator import Estimator
from wattshed.inspection.envelopes import StoredEnvelope, list_envelopes
from wattshed.inspection.objects import powered_node, read_assignments


@dataclass(frozen=True)
class ClusterReading:
    now: float
    cluster: Cluster  # its nodes are in no envelope yet
    envelopes: list[StoredEnvelope]
    planned_by: dict[str, str]  # by waiting pod, the envelope whose plan has it
    learned: Estimator


async def read_cluster(api: Api, namespace: str) -> ClusterReading:
    envelopes, assignments = await list_envelopes(api), await read_assignments(api)
    reader = await _read_pods(api, namespace)
    cluster = Cluster(
        powered_node(raw, reader, assignments) for raw in await api.items(NODES.path())
    )
    reader.feed(cluster)
    for pod in filter(None, map(reader.pod, reader.records)):
        cluster.put_pod(pod)
    usage = metrics_api_probe(api)
    await usage.poll()
    cluster.record_use(usage.figures)
    planned_by = {
        start.pod: each.name
        for each in envelopes
        if (decisions := await read_decisions(api, namespace, each.name))
        for start in decisions.starts
    }
    return ClusterReading(
        time.time(), cluster, envelopes, planned_by, await _learned(api, namespace)
    )


async def _read_pods(api: Api, namespace: str) -> Reader:
    reader = Reader(await cluster_resizes(api), operator_namespace=namespace)
    for kind in KINDS:
        try:
            async for page in api.pages(kind.resource.path()):
                for raw in page["items"] or ():
                    reader.put(kind.name, raw)
        except ApiError as error:
            # A kind that is not served is forbidden too, unless some role happens to name it.
            if not (kind.optional and (error.not_found or error.status == HTTPStatus.FORBIDDEN)):
                raise
    return reader


async def _learned(api: Api, namespace: str) -> Estimator:
    """Like the operator, it goes by what pods declare if the stored models cannot be read."""
    stored = await api.find(CONFIG_MAPS.path(f"{namespace}/{memory.NAME}")) or {}
    try:
        return Learned.restored(base64.b64decode(stored["binaryData"][memory.KEY]))
    except (KeyError, ValueError):
        return Estimator()
