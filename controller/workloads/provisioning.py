"""The WaitForFirstConsumer handshake: name the node on each claim, then wait for its volume."""

import asyncio
from collections.abc import Sequence

from controller.cache.kinds import CLAIMS, VOLUMES
from controller.cache.nodes import read_node
from controller.cache.related.storage import SELECTED_NODE, read_claim, read_volume
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import NODES, PODS
from policies.model.constraints import NODE_NAME

PROVISION_SECONDS = 600.0  # as long as kube-scheduler waits
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 2.0


async def provision(api: Api, pod: str, claims: Sequence[str], node: str) -> None:
    """Return once the pod may be bound to the node; raise if it must be placed afresh."""
    for claim in claims:
        await _select(api, claim, node)
    try:
        async with asyncio.timeout(PROVISION_SECONDS):
            volumes = [await _volume_of(api, pod, claim, node) for claim in claims]
    except TimeoutError:
        minutes = PROVISION_SECONDS / 60
        raise UserError(f"its claims got no volume on {node} in {minutes:g} minutes") from None
    # Minutes may have passed, and a provisioner may put a volume where it likes.
    present = read_node(await api.get(NODES.path(node)))
    if present.unavailable:
        raise UserError(f"{node} {present.unavailable}")
    labels = {**present.labels, NODE_NAME: node}
    for name in volumes:
        for terms in read_volume(await api.get(VOLUMES.path(name))).affinity:
            if not any(term.matches(labels) for term in terms):
                raise UserError(f"its volume {name} cannot be reached from {node}")


async def _select(api: Api, key: str, node: str) -> None:
    raw = await api.get(CLAIMS.path(key))
    claim = read_claim(raw)
    if claim.bound or claim.selected_node == node:
        return
    if claim.selected_node:
        raise UserError(f"its claim {key} is being provisioned for {claim.selected_node}")
    version = raw["metadata"]["resourceVersion"]
    metadata = {"resourceVersion": version, "annotations": {SELECTED_NODE: node}}
    await api.patch(CLAIMS.path(key), {"metadata": metadata})


async def _volume_of(api: Api, pod: str, key: str, node: str) -> str:
    pause = FIRST_PAUSE_SECONDS
    while True:
        claim = read_claim(await api.get(CLAIMS.path(key)))
        if claim.bound and claim.volume:
            return claim.volume
        if claim.selected_node != node:  # which is how a provisioner asks for another try
            raise UserError(f"no volume could be provisioned for its claim {key} on {node}")
        await api.get(PODS.path(pod))  # raises once the pod is gone
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
