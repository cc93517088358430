"""Giving every node back with no operator running, by the same table that took it."""

import asyncio
import time
from collections.abc import Callable

from controller.cache.nodes import working_labels
from controller.drivers.simulated import SIMULATED_POWER
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.events import Events
from controller.kube.resources import NODES, PROFILES, Raw, key_of
from controller.kube.secrets import Secrets
from controller.nodepower.cap_record import CAP_ANNOTATION
from controller.nodepower.control import PowerControl
from controller.nodepower.fields import why_unavailable
from controller.nodepower.machine import UNREADABLE, read_machine
from controller.nodepower.marks import WAKE_ANNOTATION
from controller.nodepower.record import RECORD_ANNOTATION, UNTOUCHED, Step
from controller.nodepower.steps.managed import ManagedNode
from controller.nodepower.steps.table import Cause
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.node import Node
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot

POLL_SECONDS = 0.5
EVENTS_SECONDS = 5.0
ATTEMPTS = 5


class NodesLeft(UserError):
    """Some nodes could not be brought back. `done` has a line for each of the others."""

    def __init__(self, done: list[str], problems: list[str]) -> None:
        super().__init__("; ".join(problems))
        self.done, self.problems = done, problems


async def restore_nodes(
    api: Api, secrets: Secrets, progress: Callable[[str], object] = lambda line: None
) -> list[str]:
    """Power on, uncordon and uncap what Wattshed took, wait for it, and remove its annotations.

    Returns a line for each node. Raises NodesLeft, after doing all it can, if any stays down.
    """
    events = Events(api)
    # A view that is always stale, so that nothing here can ever be drained or powered off.
    blind = Snapshot(time.time(), Cluster(), Envelope(None), stale=True)
    control = PowerControl(
        api,
        events,
        secrets,
        changed=lambda node: None,
        snapshot_of=lambda name: blind,
        enforced=lambda name: False,
    )
    for raw in await api.items(NODES.path()):
        _put(control, raw)
    await control.steering.write()
    taken = [each for each in control.nodes.values() if each.step is not Step.ON]
    unwritable = await _unwritable(api, taken)
    taken = [each for each in taken if each.node.name not in unwritable]
    capped = [each for each in control.nodes.values() if each.cap_record.taken]
    if taken or capped:
        await _find_drivers(api, control, progress)
    await control.caps.put_back()
    if taken:
        for managed in taken:
            control.release(managed.node.name)
            progress(f"node {managed.node.name} is {managed.step}; bringing it back")
        await _bring_back(api, control, events, list(taken))
        await control.caps.put_back()  # some BMCs take no setting while their machine is off
    for name, managed in control.nodes.items():
        marked = managed.machine.record != UNTOUCHED or managed.machine.marks.wake
        if marked and name not in unwritable:
            try:
                await _forget(api, name)
            except ApiError as error:
                unwritable[name] = f"keeps Wattshed's annotations: {error}"
    taken = [each for each in taken if each.node.name in control.nodes]
    done = [_outcome(each) for each in taken if each.step is Step.ON or each.machine.hands_off]
    left = [
        _outcome(each) for each in taken if not (each.step is Step.ON or each.machine.hands_off)
    ]
    left += [
        f"node {name} {UNREADABLE}; power it on, uncordon it and remove the annotation yourself"
        for name, managed in control.nodes.items()
        if managed.machine.stays_on == UNREADABLE
    ]
    uncapped, still_capped = _cap_outcomes(capped, control)
    done, left = done + uncapped, left + still_capped
    left += [f"node {name} {problem}" for name, problem in unwritable.items()]
    if left:
        raise NodesLeft(done, left)
    return done


def _cap_outcomes(capped: list[ManagedNode], control: PowerControl) -> tuple[list[str], list[str]]:
    """A line for each cap that was put back or left alone, and one for each that is left."""
    done, left = [], []
    for managed in capped:
        name, record = managed.node.name, managed.cap_record
        if not record.taken:
            own = f"its own of {record.own_watts:g} W" if record.own_watts else "none"
            done.append(f"node {name} has its earlier power cap: {own}")
        elif managed.machine.hands_off:
            done.append(f"node {name} {managed.machine.hands_off}, so it keeps Wattshed's cap")
        else:
            left.append(f"node {name} is still capped: {record.problem}")
    unreadable = Why.UNREADABLE_RECORD(key=CAP_ANNOTATION)
    return done, left + [
        f"node {name} {unreadable}; lift its cap and remove the annotation yourself"
        for name, managed in control.nodes.items()
        if managed.machine.cap is None
    ]


def _put(control: PowerControl, raw: Raw) -> None:
    control.put_node(raw, Node(key_of(raw), 0, 0, labels=working_labels(raw)))


async def _unwritable(api: Api, taken: list[ManagedNode]) -> dict[str, str]:
    """What is left wrong with each Node that may not be changed. Its steps would never end."""
    problems = {}
    for managed in taken:
        trial = {"metadata": {"annotations": {RECORD_ANNOTATION: None}}}
        try:
            await api.patch(f"{NODES.path(managed.node.name)}?dryRun=All", trial)
        except ApiError as error:
            problems[managed.node.name] = f"is still {managed.step}: {error}"
    return problems


async def _find_drivers(api: Api, control: PowerControl, say: Callable[[str], object]) -> None:
    """Either source may be gone after an uninstall. Nodes that then have no driver are named."""
    try:
        for profile in await api.items(PROFILES.path()):
            control.put_profile(profile)
    except ApiError as error:
        say(f"cannot read the NodePowerProfiles: {error}")
    try:
        await control.recall_profiles()
    except ApiError as error:
        say(f"cannot read the operator's copy of the NodePowerProfiles: {error}")


async def _bring_back(
    api: Api, control: PowerControl, events: Events, taken: list[ManagedNode]
) -> None:
    tasks = [asyncio.create_task(control.switch()), asyncio.create_task(events.run())]
    try:
        while not all(map(_finished, taken)):
            await asyncio.sleep(POLL_SECONDS)
            for managed in [each for each in taken if each.step not in (Step.ON, Step.OFF)]:
                if raw := await api.find(NODES.path(managed.node.name)):
                    _put(control, raw)
                else:
                    control.remove_node(managed.node.name)
                    taken.remove(managed)
        tasks.append(asyncio.create_task(events.flush()))
        await asyncio.wait(tasks[-1:], timeout=EVENTS_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _finished(managed: ManagedNode) -> bool:
    machine, record = managed.machine, managed.machine.record
    if record.step is Step.ON or machine.hands_off:
        return True
    if record.step is Step.OFF and (managed.spec.driver is None or why_unavailable(machine)):
        return not managed.request
    if record.step in (Step.STOPPING, Step.FORCING) and managed.spec.driver is None:
        return True
    tried_for = time.time() - (managed.released_at or 0)
    if record.step is Step.STUCK:  # it gets the time to find out whether it is off by now
        return tried_for > EVENTS_SECONDS
    failed_now = record.cause == Cause.BOOT_FAILED and record.since >= (managed.released_at or 0)
    return record.step is Step.OFF and failed_now


def _outcome(managed: ManagedNode) -> str:
    machine, record = managed.machine, managed.machine.record
    if machine.hands_off:
        return f"node {machine.name} {machine.hands_off}, so it was left alone"
    if record.step is Step.ON:
        cordon = "keeps a cordon that is not Wattshed's" if machine.cordoned else "uncordoned"
        return f"node {machine.name} is on and {cordon}"
    if record.step is Step.STUCK:
        return f"node {machine.name} is uncordoned but not Ready: {record.reason}"
    if record.step is not Step.OFF:
        return f"node {machine.name} was shutting down, and {managed.assignment.stays_on}"
    reason = managed.described().unavailable
    return f"node {machine.name} {reason or f'is still off: {record.reason}'}"


async def _forget(api: Api, name: str) -> None:
    """A node that is still off keeps its record, so that the next attempt finds it."""
    for attempt in reversed(range(ATTEMPTS)):
        raw = await api.find(NODES.path(name))
        machine = raw and read_machine(raw)
        if not machine or machine.hands_off or machine.record.step not in (Step.ON, Step.STUCK):
            return
        metadata = {
            "resourceVersion": machine.resource_version,
            "annotations": {RECORD_ANNOTATION: None, SIMULATED_POWER: None, WAKE_ANNOTATION: None},
            "labels": machine.marks.label_patch(Step.ON),
        }
        own = machine.record.cordoned and machine.record.step is Step.STUCK
        try:
            spec = {"unschedulable": None} if own else {}
            await api.patch(NODES.path(name), {"metadata": metadata, "spec": spec})
            return
        except ApiError as error:
            if not error.conflict or not attempt:
                raise
