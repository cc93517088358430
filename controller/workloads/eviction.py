"""Evicting a pod, which unlike deleting it is subject to its disruption budget."""

from controller.kube.client import Api
from controller.kube.resources import PODS


async def evict(api: Api, key: str, uid: str, query: str = "") -> None:
    """With the uid, it cannot reach a new pod that has taken the same name."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": key.partition("/")[2]},
        "deleteOptions": {"preconditions": {"uid": uid}},
    }
    await api.create(PODS.path(key, "eviction") + query, eviction)
