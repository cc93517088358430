"""From labelled samples to figures by pod, by node or for the site, without the impossible."""

import re
from collections.abc import Collection, Iterable, Sequence

from controller.outbound import RemoteError
from controller.telemetry.prometheus import Labels, Sample

SITE = ""  # the key of a figure that belongs to no pod or node
MAX_CORES = 10_000.0
MAX_SITE_FIGURE = 1e12
# Sensors that are absent or broken report figures such as 0, -128, 255 or 65535.
NODE_WATTS = (0.1, 60_000.0)
CELSIUS = (0.1, 126.0)


def for_site(samples: Sequence[Sample]) -> dict[str, float]:
    if len(samples) > 1:
        raise RemoteError(f"the query gives {len(samples)} series; make it one with sum() or max()")
    if not samples or samples[0][1] > MAX_SITE_FIGURE:
        return {}
    # An inverter at night reports its own small draw as negative output.
    return {SITE: max(samples[0][1], 0.0)}


def pod_key(labels: Labels) -> str:
    if "namespace" not in labels or "pod" not in labels:
        raise RemoteError("the query's series need the labels namespace and pod")
    return f"{labels['namespace']}/{labels['pod']}"


def by_pod(samples: Iterable[Sample]) -> dict[str, float]:
    """A pod with several series, such as one for each container, uses their sum."""
    cores: dict[str, float] = {}
    for labels, value in samples:
        if 0 <= value <= MAX_CORES:
            key = pod_key(labels)
            cores[key] = cores.get(key, 0.0) + value
    return cores


def by_node(
    samples: Sequence[Sample],
    names: Sequence[str],
    nodes: Collection[str],
    bounds: tuple[float, float],
) -> dict[str, float]:
    """A node with several series, such as one from each Prometheus replica, gets the largest."""
    plausible = [(labels, value) for labels, value in samples if bounds[0] <= value <= bounds[1]]
    figures: dict[str, float] = {}
    for labels, value in plausible:
        if node := _node_of(labels, names, nodes):
            figures[node] = max(figures.get(node, value), value)
    if plausible and nodes and not figures:
        raise RemoteError("no series names a node of this envelope; set nodeLabel, or relabel")
    return figures


def _node_of(labels: Labels, names: Sequence[str], nodes: Collection[str]) -> str | None:
    for name in names:
        host = re.sub(r":\d+$", "", labels.get(name, "")).lower()
        for candidate in (host, host.partition(".")[0]):
            if candidate in nodes:
                return candidate
    return None
