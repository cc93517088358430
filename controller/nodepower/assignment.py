"""Which profile describes each node, and whether its driver may be trusted to switch it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from controller.api.base import Condition, condition
from controller.api.profile import NodePowerProfileSpec
from controller.nodepower.machine import Machine
from controller.nodepower.record import Step
from policies.model.node import NO_PROFILE, PowerProfile
from policies.model.reasons import Reason, Why
from policies.model.wording import some

NAMES_SHOWN = 3
NO_PROFILE_SELECTS = Why.NO_PROFILE()
DRIVER_HEALTHY, CANNOT_POWER_ON = "DriverHealthy", "CannotPowerOn"


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str | None = None
    spec: NodePowerProfileSpec | None = None
    profile: PowerProfile = NO_PROFILE
    stays_on: Reason | None = NO_PROFILE_SELECTS  # why it must not be powered off
    reachable: bool = False  # its driver has an address to call
    rivals: tuple[str, ...] = ()  # other profiles that select it just as closely


@dataclass(frozen=True, slots=True)
class ProfileReport:
    nodes: int
    switchable: int
    conditions: list[Condition]


class Assignments:
    """Built anew whenever a profile changes."""

    def __init__(self, specs: Mapping[str, NodePowerProfileSpec]) -> None:
        self.specs = dict(sorted(specs.items(), key=lambda item: (-_terms(item[1]), item[0])))
        self._curves = {name: spec.power_profile() for name, spec in specs.items()}
        self._users: dict[str | None, set[str]] = defaultdict(set)
        for spec in specs.values():
            if driver := spec.driver:
                for node in driver.addresses or ():
                    self._users[driver.endpoint(node)].add(node)
        self._users.pop(None, None)

    def of(self, node: str, labels: Mapping[str, str]) -> Assignment:
        names = [name for name, spec in self.specs.items() if spec.node_selector.matches(labels)]
        if not names:
            return Assignment()
        name, spec = names[0], self.specs[names[0]]
        rivals = tuple(other for other in names[1:] if _terms(self.specs[other]) == _terms(spec))
        problem = None if spec.driver else Why.NO_DRIVER(profile=name)
        if spec.driver and (fault := spec.driver.address_problem(node)):
            problem = Why.NO_ADDRESS(problem=fault, profile=name)
        stays_on = problem or self._shared(node, spec)
        if rivals and not stays_on:
            stays_on = Why.TWO_PROFILES(profile=name, other=rivals[0])
        return Assignment(name, spec, self._curves[name], stays_on, problem is None, rivals)

    def report(self, machines: Iterable[Machine]) -> dict[str, ProfileReport]:
        """What belongs in each profile's status."""
        members: dict[str | None, dict[str, Assignment]] = defaultdict(dict)
        contested: dict[str | None, list[str]] = defaultdict(list)
        failing: dict[str | None, list[Machine]] = defaultdict(list)
        uncappable: dict[str | None, dict[str, str]] = defaultdict(dict)
        for machine in sorted(machines, key=lambda each: each.name):
            node, assignment = machine.name, self.of(machine.name, machine.labels)
            if machine.record.driver_failing:
                failing[assignment.name].append(machine)
            if problem := (machine.cap and machine.cap.problem) or assignment.stays_on:
                uncappable[assignment.name][node] = problem
            members[assignment.name][node] = assignment
            if assignment.rivals:
                for name in (assignment.name, *assignment.rivals):
                    contested[name].append(node)
        return {
            name: ProfileReport(
                nodes=len(members[name]),
                switchable=sum(each.stays_on is None for each in members[name].values()),
                conditions=[
                    condition("Ready", True, "Valid"),
                    _switchable(spec, members[name]),
                    _overlapping(contested[name]),
                    _driver_healthy(failing[name]),
                    *([_cappable(uncappable[name])] if spec.power_cap else ()),
                ],
            )
            for name, spec in self.specs.items()
        }

    def _shared(self, node: str, spec: NodePowerProfileSpec) -> Reason | None:
        endpoint = spec.driver.endpoint(node) if spec.driver else None
        others = sorted(self._users.get(endpoint, set()) - {node})
        return Why.SHARED_ADDRESS(others=some(others, NAMES_SHOWN)) if others else None


def _terms(spec: NodePowerProfileSpec) -> int:
    return len(spec.node_selector.match_labels) + len(spec.node_selector.match_expressions)


def _switchable(spec: NodePowerProfileSpec, members: Mapping[str, Assignment]) -> Condition:
    if spec.driver is None:
        return condition("Switchable", False, "NoDriver", "its nodes are never powered off")
    if not members:
        return condition("Switchable", False, "NoNodes", "no node uses this profile")
    problems = [f"{node} {each.stays_on}" for node, each in members.items() if each.stays_on]
    if problems:
        return condition("Switchable", False, "NodesStayOn", some(problems, NAMES_SHOWN))
    return condition("Switchable", True, "Addressed")


def _driver_healthy(failing: list[Machine]) -> Condition:
    if not failing:
        return condition(DRIVER_HEALTHY, True, "NoFailures")
    off = [each for each in failing if each.record.step is Step.OFF]
    names, first = some([each.name for each in off or failing], NAMES_SHOWN), (off or failing)[0]
    message = f"the driver fails for {names} ({first.name}: {first.record.reason})"
    return condition(DRIVER_HEALTHY, False, CANNOT_POWER_ON if off else "CannotPowerOff", message)


def _cappable(problems: Mapping[str, str]) -> Condition:
    if not problems:
        return condition("Cappable", True, "NoFailures")
    first, problem = next(iter(problems.items()))
    message = f"{some(list(problems), NAMES_SHOWN)} cannot be capped ({first}: {problem})"
    return condition("Cappable", False, "CapsFail", message)


def _overlapping(nodes: list[str]) -> Condition:
    if not nodes:
        return condition("Overlapping", False, "NoOverlap")
    message = f"another profile selects {some(nodes, NAMES_SHOWN)} just as closely, so they stay on"
    return condition("Overlapping", True, "SameNodes", message)
