"""Trying every node's driver and Secret, without switching anything."""

import asyncio
from collections.abc import Container

from controller.api.driver import DriverType
from controller.drivers.base import PowerCap
from controller.drivers.client import DriverClient, Drivers
from controller.errors import UserError
from controller.health import Health
from controller.kube.client import Api
from controller.kube.resources import NODES, PROFILES
from controller.kube.secrets import Secrets
from controller.nodepower.assignment import Assignment
from controller.nodepower.cap_record import CAP_ANNOTATION
from controller.nodepower.identity import why_not_this_machine
from controller.nodepower.machine import Machine, read_machine, twin_of
from controller.nodepower.profiles import Profiles
from controller.nodepower.record import Step
from policies.model.reasons import Why

AT_ONCE = 16
POWER_WORDS = {True: "power is on", False: "power is off", None: "the shutdown pod is admitted"}


async def check_drivers(
    api: Api, secrets: Secrets, only: Container[str] | None = None
) -> list[Health]:
    """One line for each invalid profile, and one for each node whose profile has a driver."""
    profiles = Profiles()
    for raw in await api.items(PROFILES.path()):
        profiles.put(raw)
    machines = [read_machine(raw) for raw in await api.items(NODES.path())]
    drivers, slots = Drivers(api, secrets), asyncio.Semaphore(AT_ONCE)

    async def check(machine: Machine, assignment: Assignment) -> Health:
        source = f"node/{machine.name}"
        try:
            async with slots:
                return Health(source, True, await _check(drivers, machine, assignment, machines))
        except UserError as error:
            return Health(source, False, str(error))

    assigned = [
        (each, profiles.assignments.of(each.name, each.labels))
        for each in machines
        if only is None or each.name in only
    ]
    checks = [check(each, its) for each, its in assigned if its.spec and its.spec.driver]
    invalid = [
        Health(f"nodepowerprofile/{name}", False, problem)
        for name, problem in profiles.problems.items()
    ]
    return [*invalid, *await asyncio.gather(*checks)]


async def _check(
    drivers: Drivers, machine: Machine, assignment: Assignment, machines: list[Machine]
) -> str:
    """What was found. Raises whatever would keep the node from being switched."""
    assert assignment.spec and assignment.spec.driver
    driver = assignment.spec.driver
    if machine.stays_on and not assignment.reachable:
        return f"needs no address, as it {machine.stays_on}"
    if assignment.stays_on:
        raise UserError(f"it {assignment.stays_on}")
    client = DriverClient(drivers, driver, machine.name, machine.boot_id)
    async with client.reading() as switch:
        status = await switch.check()
    if reason := why_not_this_machine(driver, status, machine, twin_of(machine, machines)):
        raise UserError(reason)
    if status.powered is False and machine.ready and machine.record.step is Step.ON:
        raise UserError("its driver says that it is off while it is running; check the address")
    compared = status.system_uuid is not None and not driver.skip_identity_check
    proof = "provider ID" if driver.type is DriverType.METAL3 else "system UUID"
    identity = f"the {proof} matches" if compared else "its identity is not checked"
    found = f"{driver.type}: {POWER_WORDS[status.powered]}; {identity}"
    if assignment.spec.power_cap is None:
        return found
    return f"{found}; {_check_cap(await client.read_cap(), machine, assignment)}"


def _check_cap(present: PowerCap, machine: Machine, assignment: Assignment) -> str:
    """Some BMCs refuse only a write, so what the operator has found counts too."""
    if machine.cap is None:
        raise UserError(f"it {Why.UNREADABLE_RECORD(key=CAP_ANNOTATION)}")
    if machine.cap.problem:
        raise UserError(Why.CANNOT_CAP(error=machine.cap.problem))
    least = max(assignment.profile.min_cap_watts or 0.0, present.min_watts or 0.0)
    whose = "Wattshed's" if machine.cap.wrote(present.watts) else "its own"
    state = f"it has {whose} cap of {present.watts:g} W" if present.watts else "it has no cap"
    return f"{state}, and may be capped down to {least:g} W"
