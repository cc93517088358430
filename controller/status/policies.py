"""Keeps each WorkloadPolicy's status current. It names no pod or namespace: tenants may read it."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from controller.api.base import Condition, condition, stamped
from controller.api.workload_policy import WorkloadPolicyStatus
from controller.background import REPORTING, Pace, contained
from controller.cache.changes import Changes
from controller.cache.pod.notes import GATE
from controller.cache.pod.record import PodRecord
from controller.cache.reader import Reader
from controller.cache.related.policies import Selection, WorkloadPolicy
from controller.kube.client import Api
from controller.kube.resources import WORKLOAD_POLICIES
from controller.kube.times import timestamp
from policies.model.pod import Control
from policies.model.wording import some

COUNTS_SECONDS = 5.0  # counts that merely drift are written at most this often


@dataclass
class Matches:
    namespaces: int = 0
    pods: int = 0
    held: int = 0
    resized: int = 0
    lost_to: Counter[str] = field(default_factory=Counter)  # pods, by the policy that outranks it


def count_matches(
    selection: Selection, namespaces: Iterable[str], records: Iterable[PodRecord]
) -> dict[str, Matches]:
    found: dict[str, Matches] = defaultdict(Matches)
    for name in namespaces:
        for policy in selection.in_namespace(name):
            found[policy.name].namespaces += 1
    for record in records:
        if record.outcome or record.stands_for or not (policies := selection.selecting(record)):
            continue
        own = found[policies[0].name]
        own.pods += 1
        own.held += GATE in record.gates or (record.control is Control.BIND and not record.node)
        own.resized += record.resources.lowered
        for outranked in policies[1:]:
            found[outranked.name].lost_to[policies[0].name] += 1
    return found


class PolicyReporter:
    def __init__(
        self, api: Api, reader: Reader, changes: Changes, gating: Callable[[], Condition | None]
    ) -> None:
        self._api, self._reader, self._changes, self._gating = api, reader, changes, gating
        self._counting = Pace(REPORTING)
        self._stored: dict[str, tuple[WorkloadPolicyStatus, float]] = {}  # by uid, and when

    async def report(self) -> None:
        related, gating = self._reader.related, self._gating()
        selection = related.selection
        if not selection.policies or gating is None:
            return
        if not self._counting.due((self._changes.count, selection, gating)):
            return
        namespaces, records = list(related.namespaces), list(self._reader.records.values())
        work = partial(count_matches, selection, namespaces, records)
        matches = await self._counting.in_thread(work)
        present = {each.uid for each in selection.policies}
        self._stored = {uid: each for uid, each in self._stored.items() if uid in present}
        for policy in selection.policies:
            with contained("report", f"WorkloadPolicy {policy.name}"):
                await self._write(policy, matches[policy.name], gating)

    async def _write(self, policy: WorkloadPolicy, matches: Matches, gating: Condition) -> None:
        if policy.uid not in self._stored:  # so that transition times outlast a change of leader
            raw = await self._api.get(WORKLOAD_POLICIES.path(policy.name))
            found = WorkloadPolicyStatus.model_validate(raw.get("status") or {}, extra="ignore")
            self._stored[policy.uid] = found, time.monotonic() - COUNTS_SECONDS
        stored, stored_at = self._stored[policy.uid]
        conditions, now = _conditions(policy, matches, gating), timestamp(time.time())
        status = WorkloadPolicyStatus(
            observed_generation=policy.generation,
            namespaces=matches.namespaces,
            pods=matches.pods,
            held=matches.held,
            resized=matches.resized,
            conditions=stamped(conditions, stored.conditions, now, policy.generation),
        )
        rested = time.monotonic() - stored_at >= COUNTS_SECONDS
        if status.conditions != stored.conditions or (status != stored and rested):
            patch = {"metadata": {"uid": policy.uid}, "status": status.to_raw()}
            await self._api.patch(WORKLOAD_POLICIES.path(policy.name, "status"), patch)
            self._stored[policy.uid] = status, time.monotonic()


def _conditions(policy: WorkloadPolicy, matches: Matches, gating: Condition) -> list[Condition]:
    if policy.problem:
        return [condition("Ready", False, "InvalidSpec", f"{policy.problem}; it selects nothing")]
    ready = condition("Ready", True, "Valid", "the spec is usable")
    if not matches.namespaces:
        ready = condition("Ready", True, "NoNamespaces", "it selects no namespace yet")
    overlap = condition("Overlapping", False, "First", "no other policy takes any of its pods")
    if matches.lost_to:
        message = (
            f"some of its pods take their defaults from {some(sorted(matches.lost_to), 3)}; "
            "the policy with the most selector terms comes first, and then the first by name"
        )
        overlap = condition("Overlapping", True, "Outranked", message)
    return [ready, gating, overlap]
