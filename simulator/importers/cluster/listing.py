"""A live cluster as a scenario: its nodes, today's services, and the jobs that it remembers.

It only reads, and Wattshed need not be installed.
"""

import math
import time
from collections import Counter, defaultdict
from dataclasses import replace

from pydantic import ValidationError

from controller.api.base import first_problem
from controller.api.profile import NodePowerProfileSpec
from controller.cache.nodes import read_node
from controller.cache.reader import Reader
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import JOBS, NODES, PODS, PROFILES, Raw
from controller.nodepower.assignment import Assignments
from controller.nodepower.fields import with_power_fields
from controller.nodepower.machine import read_machine
from policies.model.pod import Pod
from policies.model.wording import count
from simulator.importers.assumptions import Consent, Window, consent_notes, example_profile
from simulator.importers.cluster.pods import devices, finished_jobs, read_pods, running_services
from simulator.importers.cluster.usage import UsageSource, measured_usage
from simulator.importers.imported import Imported
from simulator.scenario.model import GIB, NodeGroup, Scenario

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


async def import_cluster(
    api: Api, history: UsageSource | None, window: Window, consent: Consent
) -> Imported:
    """The scenario covers the window's span, up to the next whole minute."""
    nodes, raw_jobs, raw_pods = [await api.items(kind.path()) for kind in (NODES, JOBS, PODS)]
    span_s = window.end_s
    start = math.ceil(time.time() / 60) * 60 - span_s
    skipped: Counter[str] = Counter()
    reader = read_pods(raw_jobs, raw_pods, skipped)
    workers = [raw for raw in nodes if _is_worker(raw, skipped)]
    if not workers:
        raise UserError("the cluster has no nodes that take ordinary pods")
    groups, node_notes = _node_groups(workers, await _profiles(api), reader)

    pods = running_services(reader, {raw["metadata"]["name"] for raw in workers}, skipped)
    services, usage, notes = await measured_usage(pods, history, start, span_s)
    services = tuple(map(consent.service, services))
    jobs = tuple(map(consent.job, finished_jobs(reader, start, window, skipped)))
    scenario = Scenario(span_s / 3600, groups, jobs, services, usage, start=start)
    notes += ["Taints, affinity and disruption budgets are not simulated."]
    return Imported(scenario, skipped, notes + consent_notes(jobs, services), node_notes)


async def _profiles(api: Api) -> list[Raw]:
    try:
        return await api.items(PROFILES.path())
    except ApiError as error:
        if error.not_found:
            return []
        raise


def _is_worker(raw: Raw, skipped: Counter[str]) -> bool:
    node = read_node(raw)
    if any(taint.key == CONTROL_PLANE for taint in node.taints):
        skipped["for control-plane nodes"] += 1
    elif node.cpu <= 0:
        skipped["for nodes that report no CPU"] += 1
    else:
        return True
    return False


def _node_groups(
    nodes: list[Raw], profiles: list[Raw], reader: Reader
) -> tuple[tuple[NodeGroup, ...], list[str]]:
    """Nodes of one size and profile form a group. Their daemons' requests come off their room."""
    assignments = Assignments({raw["metadata"]["name"]: _profile(raw) for raw in profiles})
    daemons: dict[str | None, list[Pod]] = defaultdict(list)
    for key, record in reader.records.items():
        if record.daemon and record.outcome is None:
            daemons[record.node].append(reader.describe(key))

    groups: dict[str, NodeGroup] = {}
    undescribed = 0
    for raw in nodes:
        node = read_node(raw)
        assignment, own = assignments.of(node.name, node.labels), daemons[node.name]
        undescribed += assignment.spec is None
        group = NodeGroup(
            name=assignment.name or "node",
            count=0,
            cpu=max(round(node.cpu - sum(pod.cpu for pod in own), 3), 0.001),
            memory_gib=_gib(node.memory_bytes - sum(pod.memory_bytes for pod in own)),
            profile=assignment.profile if assignment.spec else example_profile(node.cpu),
            extended=devices(with_power_fields(node, read_machine(raw)).extended),
            max_pods=max(node.max_pods - len(own), 1),
        )
        known = groups.get(repr(group), group)
        groups[repr(group)] = replace(known, count=known.count + 1)

    notes = []
    if undescribed:
        lacking = f"{count(undescribed, 'node')} without a NodePowerProfile"
        notes.append(f"The watts of {lacking} are examples: put in your own.")
    return _named_apart(list(groups.values())), notes


def _gib(memory_bytes: float) -> float:
    """Rounded, since equal machines report a few kilobytes more or less."""
    return max(round(memory_bytes / GIB, 1), 0.0)


def _named_apart(groups: list[NodeGroup]) -> tuple[NodeGroup, ...]:
    shared = Counter(group.name for group in groups)
    return tuple(
        group if shared[group.name] == 1 else replace(group, name=f"{group.name}_{index}")
        for index, group in enumerate(groups)
    )


def _profile(raw: Raw) -> NodePowerProfileSpec:
    try:
        return NodePowerProfileSpec.model_validate(raw.get("spec"), extra="ignore")
    except ValidationError as error:
        name = raw["metadata"]["name"]
        raise UserError(f"NodePowerProfile {name}: {first_problem(error)}") from error
