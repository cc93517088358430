"""Pods' CPU use from the metrics.k8s.io API, which metrics-server provides."""

import time

from controller.cache.quantities import quantity
from controller.kube.client import Api
from controller.kube.resources import Raw, Resource, key_of
from controller.kube.times import epoch_seconds
from controller.telemetry.samples import MAX_CORES

POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods", "PodMetrics")
# metrics-server scrapes every 15 to 60 s.
INTERVAL_SECONDS = 15.0
MAX_AGE_SECONDS = 180.0


async def pod_cpu(api: Api) -> dict[str, float]:
    oldest = time.time() - MAX_AGE_SECONDS
    cores = {}
    for item in await api.items(POD_METRICS.path()):
        if (use := _use(item, oldest)) is not None:
            cores[key_of(item)] = use
    return cores


def _use(item: Raw, oldest: float) -> float | None:
    """None if it is old or unreadable: such a pod counts as it declared, never as idle."""
    try:
        if epoch_seconds(item["timestamp"]) < oldest or not item["containers"]:
            return None
        use = sum(quantity(each["usage"]["cpu"]) for each in item["containers"])
    except (KeyError, TypeError, ValueError):
        return None
    return use if 0 <= use <= MAX_CORES else None
