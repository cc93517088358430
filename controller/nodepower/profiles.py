"""The cluster's NodePowerProfiles, and their status."""

import logging
import time
from collections.abc import Iterable

from pydantic import ValidationError

from controller.api.base import condition, first_problem, stamped
from controller.api.profile import NodePowerProfileSpec, NodePowerProfileStatus
from controller.kube.client import Api, ApiError
from controller.kube.resources import PROFILES, Raw
from controller.kube.times import timestamp
from controller.nodepower.assignment import Assignments, ProfileReport
from controller.nodepower.machine import Machine

log = logging.getLogger(__name__)


class Profiles:
    def __init__(self) -> None:
        self.assignments = Assignments({})
        self.problems: dict[str, str] = {}  # why each of the others is not used
        self._stored: dict[str, Raw] = {}
        self._written: dict[str, Raw] = {}  # each one's status

    def put(self, raw: Raw) -> bool:
        """Returns whether its spec is new."""
        name = raw["metadata"]["name"]
        before, self._stored[name] = self._stored.get(name), raw
        if before is not None and before["metadata"]["uid"] != raw["metadata"]["uid"]:
            self._written.pop(name, None)
        if before is not None and before.get("spec") == raw.get("spec"):
            return False
        specs = self._without(name)
        try:
            specs[name] = NodePowerProfileSpec.model_validate(raw.get("spec"), extra="ignore")
        except ValidationError as error:
            self.problems[name] = first_problem(error)
        self.assignments = Assignments(specs)
        return True

    def remove(self, name: str) -> None:
        self._stored.pop(name, None)
        self._written.pop(name, None)
        self.assignments = Assignments(self._without(name))

    async def write_status(self, api: Api, machines: Iterable[Machine]) -> bool:
        """Write what has changed. Returns whether all of it was."""
        reports = self.assignments.report(machines)
        for name, problem in self.problems.items():
            reports[name] = ProfileReport(0, 0, [condition("Ready", False, "Invalid", problem)])
        complete = True
        for name, raw in list(self._stored.items()):
            written = self._written.get(name)
            status = _status(raw, written or raw.get("status") or {}, reports[name])
            if status == written:
                continue
            try:
                await api.patch(PROFILES.path(name, "status"), {"status": status})
                self._written[name] = status
            except ApiError as error:
                log.warning("cannot write the status of NodePowerProfile %s: %s", name, error)
                complete = False
        return complete

    def _without(self, name: str) -> dict[str, NodePowerProfileSpec]:
        self.problems.pop(name, None)
        return {other: spec for other, spec in self.assignments.specs.items() if other != name}


def _status(raw: Raw, before: Raw, report: ProfileReport) -> Raw:
    old = NodePowerProfileStatus.model_validate(before, extra="ignore")
    generation = raw["metadata"]["generation"]
    return NodePowerProfileStatus(
        observed_generation=generation,
        nodes=report.nodes,
        switchable=report.switchable,
        conditions=stamped(report.conditions, old.conditions, timestamp(time.time()), generation),
    ).to_raw()
