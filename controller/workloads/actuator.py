"""Carries out Bind, Hold, Resize and Evict, and tells each pod's owner why."""

import math

from controller.cache.pod.notes import GATE, USE_THE_GATE, Planned
from controller.cache.pod.record import PodRecord, StandsFor, read_record
from controller.cache.reader import Reader
from controller.cache.related.kueue import PENDING, READY
from controller.cache.related.volumes import volume_needs
from controller.errors import UserError
from controller.kube.client import STRATEGIC, Api
from controller.kube.events import Events, Subject
from controller.kube.resources import PODS, Raw
from controller.workloads.conditions import set_condition
from controller.workloads.eviction import evict
from controller.workloads.gating import WITHOUT_GATE, lift_gate
from controller.workloads.kueue import set_check
from controller.workloads.progress import hand_on_progress, progress_of
from controller.workloads.provisioning import provision
from controller.workloads.resizing import resize
from policies.model.actions import Bind, Evict, Hold, Resize, Wait
from policies.model.pod import Control, Pod

DRY_RUN = "?dryRun=All"


class PodActuator:
    """Give it one pod's actions in order; different pods' may run at once."""

    def __init__(self, api: Api, events: Events, reader: Reader) -> None:
        self._api, self._events, self._reader = api, events, reader

    async def carry_out(self, action: Bind | Hold | Resize | Evict, pod: Pod) -> None:
        """`pod` is as the action leaves it. Raises UserError if the action did not take effect."""
        record = self._record(pod)
        match action:
            case Bind() | Hold() if record.stands_for:
                await self._answer_kueue(action, record, record.stands_for)
            case Bind():
                await self._bind(action, record)
            case Hold():
                await self._hold(action, record, pod)
            case Resize():
                await self._resize(action, record, pod)
            case Evict():
                await self._evict(action, record, pod)

    async def rehearse(self, action: Bind | Evict, pod: Pod) -> None:
        """Get its volumes ready and try it as a dry run. Raises what carrying it out would."""
        record, path = self._record(pod), PODS.path(pod.key)
        if record.stands_for:
            return
        if isinstance(action, Evict):
            await evict(self._api, record.key, record.uid, DRY_RUN)
            return
        if record.control is Control.BIND:
            await self._provision(record, action.node)
        if GATE in record.gates:
            lifted = {"metadata": {"uid": record.uid}, "spec": WITHOUT_GATE}
            await self._api.patch(path + DRY_RUN, lifted, STRATEGIC)
        elif record.control is Control.BIND:
            await self._api.create(f"{path}/binding{DRY_RUN}", _binding(record, action.node))

    def _record(self, pod: Pod) -> PodRecord:
        record = self._reader.records.get(pod.key)
        if record is None or record.uid != pod.uid:
            raise UserError(f"{pod.key} is gone")
        return record

    async def _answer_kueue(self, action: Bind | Hold, record: PodRecord, whose: StandsFor) -> None:
        state, reason = (READY, "Admitted") if isinstance(action, Bind) else (PENDING, action.cause)
        if whose.speaks and record.waiting != (reason, action.reason):
            kueue = self._reader.kueue
            await set_check(self._api, kueue, whose.workload, whose.uid, state, action.reason)
            self._tell(record, str(reason), action.reason)
            if state == PENDING:
                self._reader.assume_waiting(record.key, reason, action.reason)

    async def _provision(self, record: PodRecord, node: str) -> None:
        if record.mounts and (claims := volume_needs(record, self._reader.related).unprovisioned):
            self._tell(record, "WaitingForVolumes", f"Asked for its volumes on {node}")
            await provision(self._api, record.key, claims, node)

    async def _bind(self, action: Bind, record: PodRecord) -> None:
        node = action.node
        if GATE in record.gates:
            await lift_gate(self._api, record, node, action.reason)
        if record.control is Control.GATE:
            self._tell(record, "GateLifted", f"Gate lifted, preferring {node}: {action.reason}")
            return
        await self._provision(record, node)
        await self._api.create(PODS.path(record.key, "binding"), _binding(record, node))
        self._tell(record, "Scheduled", f"Assigned to {node}: {action.reason}")

    async def _hold(self, action: Hold, record: PodRecord, pod: Pod) -> None:
        message: str = action.reason
        unschedulable = action.cause is Wait.UNSCHEDULABLE
        # A gang stays gated, since its scheduler would start those members that do fit.
        may_preempt = record.may_preempt and not pod.gang
        at_once = may_preempt or not (pod.is_batch or pod.gang)
        if unschedulable and record.control is Control.GATE and at_once:
            message = f"{message}; its own scheduler may make room for it"
            await lift_gate(self._api, record, None, message)
            self._tell(record, "GateLifted", f"Gate lifted: {message}")
            return
        if unschedulable and may_preempt and not pod.constraints.unsupported:
            message = f"{message}. Wattshed does not preempt; for that, {USE_THE_GATE}"
        if record.node is not None or record.waiting == (action.cause, message):
            return
        planned = Planned(
            at=action.until if math.isfinite(action.until) else None, due=pod.final_due_at
        )
        await set_condition(self._api, record, "False", action.cause.value, message, planned)
        self._reader.assume_waiting(record.key, action.cause.value, message)
        if unschedulable:
            self._events.warning(_subject(record), "FailedScheduling", message)
        else:
            self._tell(record, action.cause.value, message)

    async def _resize(self, action: Resize, record: PodRecord, pod: Pod) -> None:
        # The watch may not yet show this pod's last resize.
        record = read_record(await self._api.get(PODS.path(record.key)))
        if record.uid != pod.uid:
            raise UserError(f"{pod.key} is gone")
        # For a service the note only says when, which keeps a hot node from cutting it twice.
        notes = progress_of(pod).written() if record.node else {}
        if await resize(self._api, record, action.cpu_request, action.cpu_limit, notes):
            self._tell(record, "Throttled" if pod.throttled else "Resized", action.reason)

    async def _evict(self, action: Evict, record: PodRecord, pod: Pod) -> None:
        await hand_on_progress(self._api, self._reader, pod)
        await evict(self._api, record.key, record.uid)
        self._tell(record, "Paused" if pod.is_batch else "Evicted", action.reason)

    def _tell(self, record: PodRecord, reason: str, message: str) -> None:
        self._events.normal(_subject(record), reason, message)


def _subject(record: PodRecord) -> Subject:
    return Subject(PODS, record.key, record.uid)


def _binding(record: PodRecord, node: str) -> Raw:
    return {"metadata": _identity(record), "target": {"kind": "Node", "name": node}}


def _identity(record: PodRecord) -> dict[str, str]:
    """With the uid, a write cannot reach a new pod that has taken the same name."""
    return {"name": record.key.partition("/")[2], "uid": record.uid}
