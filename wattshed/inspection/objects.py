"""Pods and nodes read the way the operator reads them, without its watches."""

import asyncio
from collections.abc import Awaitable, Iterable
from http import HTTPStatus
from typing import TypeVar

from controller.cache.kinds import KINDS, POD_GROUPS, controller_of
from controller.cache.reader import Reader
from controller.kube.client import Api, ApiError
from controller.kube.resources import JOBS, NAMESPACES, PROFILES, WORKLOAD_POLICIES, Raw
from controller.nodepower.assignment import Assignments
from controller.nodepower.machine import read_machine
from controller.nodepower.profiles import Profiles
from controller.nodepower.steps.managed import ManagedNode
from controller.workloads.resizing import cluster_resizes
from policies.model.node import Node
from policies.model.reasons import Reason

T = TypeVar("T")

# What decides when a pod is due and whether it may be moved or resized, besides its Job.
GUARDING_KINDS = ("CronJob", "PodDisruptionBudget", "HorizontalPodAutoscaler")
MOST_JOBS_BY_NAME = 20  # for more, listing a namespace's is quicker


async def if_allowed(reading: Awaitable[T], otherwise: T) -> T:
    """A pod's owner may have no rights beyond one namespace, and still deserves an answer."""
    try:
        return await reading
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return otherwise
        raise


async def list_policies(api: Api) -> list[Raw] | None:
    """The WorkloadPolicies, or None if their CRD is not installed."""
    try:
        return await api.items(WORKLOAD_POLICIES.path())
    except ApiError as error:
        if error.not_found:
            return None
        raise


async def read_pods(api: Api, pods: list[Raw], operator_namespace: str) -> Reader:
    """A Reader that holds these pods, and the Jobs, policies and so on that bear on them."""
    reader = Reader(await cluster_resizes(api), operator_namespace=operator_namespace)
    policies = await if_allowed(list_policies(api), None)
    for raw in policies or ():
        reader.put(WORKLOAD_POLICIES.kind, raw)
    jobs: dict[str, set[str]] = {}
    for pod in pods:
        names = jobs.setdefault(pod["metadata"]["namespace"], set())
        if (owner := controller_of(pod)) and owner["kind"] == JOBS.kind:
            names.add(owner["name"])
    for namespace, names in jobs.items():
        if policies and (found := await if_allowed(api.find(NAMESPACES.path(namespace)), None)):
            reader.put(NAMESPACES.kind, found)
        for job in await if_allowed(_jobs(api, namespace, names), []):
            reader.put(JOBS.kind, job)
        for kind in (each for each in KINDS if each.name in GUARDING_KINDS):
            for raw in await if_allowed(api.items(kind.resource.path(f"{namespace}/")), []):
                reader.put(kind.name, raw)
    for pod in pods:
        reader.put("Pod", pod)
    await _read_pod_groups(api, reader)
    if policies is None:  # the caller cannot tell that a policy has gone, so gates count as meant
        reader.records |= {
            key: each._replace(gated_by=None) for key, each in reader.records.items()
        }
    return reader


async def read_assignments(api: Api) -> Assignments:
    profiles = Profiles()
    for raw in await api.items(PROFILES.path()):
        profiles.put(raw)
    return profiles.assignments


def powered_node(
    raw: Raw, reader: Reader, assignments: Assignments, storage: Reason | None = None
) -> Node:
    """With its profile and power state."""
    managed = ManagedNode(read_machine(raw), reader.node(raw), storage=storage)
    managed.assign(assignments.of(managed.node.name, managed.node.labels))
    return managed.described()


async def _read_pod_groups(api: Api, reader: Reader) -> None:
    named = {(each.group.kind, each.namespace) for each in reader.records.values() if each.group}
    for resource in POD_GROUPS:
        for namespace in {namespace for kind, namespace in named if kind == resource.kind}:
            listed = await if_allowed(api.find(resource.path(f"{namespace}/")), None)
            for raw in (listed or {}).get("items") or ():
                reader.put(resource.kind, raw)


async def _jobs(api: Api, namespace: str, names: Iterable[str]) -> list[Raw]:
    paths = [JOBS.path(f"{namespace}/{name}") for name in names]
    if len(paths) > MOST_JOBS_BY_NAME:
        return await api.items(JOBS.path(f"{namespace}/"))
    return [job for job in await asyncio.gather(*map(api.find, paths)) if job]
