"""A real cluster as the operator would read it at this moment."""

from controller.cache.kinds import KINDS
from controller.cache.reader import Reader
from policies.model.cluster import Cluster


def read(cluster, reader=None):
    reader = reader or Reader()
    for kind in KINDS:
        if not kind.optional:
            for raw in cluster.list(kind.name):
                reader.put(kind.name, raw)
    return reader


def modelled(cluster, reader):
    model = Cluster(map(reader.node, cluster.list("Node")))
    for pod in filter(None, map(reader.pod, reader.records)):
        model.put_pod(pod)
    reader.feed(model)
    return model
