"""Carries actions out: one pod's in order, different pods' at once, and none while the loop waits.

Decisions are made one after another on assumed state. An action that fails is taken back with the
binding that built on it. A refused resize or eviction is remembered, so that the next decision
differs; after any other failure the pod is left alone for a while.
"""

import asyncio
import logging
import math
import time
from collections import OrderedDict, deque
from collections.abc import Coroutine, Set
from dataclasses import replace
from http import HTTPStatus
from typing import Any, NamedTuple

from controller import metrics
from controller.background import contained
from controller.cache.pod_cache import Assumption, PodCache
from controller.errors import UserError
from controller.kube.client import ApiError, WritesStopped
from controller.kube.events import Events, Subject
from controller.kube.resources import PODS
from controller.nodepower.control import PowerControl
from controller.workloads.actuator import PodActuator
from controller.workloads.refusals import lesson
from policies.framework.transaction import Group
from policies.model.actions import Action, Bind, Evict, Hold, NodeAction, Resize, Wait
from policies.model.cluster import CPU, Cluster
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.scheduling.filters.fit import ROUNDING

log = logging.getLogger(__name__)

FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 1.0, 60.0
# A hold only explains. Ten thousand of them must neither queue in front of a binding nor keep
# the API server from it.
HOLDS_AT_ONCE, HOLDS_PER_SECOND = 4, 100
# While this many come within two seconds, the API server is busy creating their pods.
BURST_HOLDS, BURST_SECONDS, HOLDS_PER_SECOND_IN_A_BURST = 100, 2.0, 10
# How long a refusal is believed: one by a rule of the cluster, and one that may be passing.
REFUSAL_SECONDS, FAILURE_SECONDS = 300.0, 30.0
REFUSALS = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
ROOM_SECONDS, ROOM_POLL_SECONDS = 10.0, 0.05
GANG_RETRY_SECONDS = (0.2, 1.0, 3.0)

# By pod, the actions of a group that must have worked before a later one is tried.
_Needs = dict[str, asyncio.Task[bool]]


class _Step(NamedTuple):
    assumption: Assumption
    pod: Pod  # as the action leaves it
    borrows: bool

    @property
    def binds(self) -> bool:
        return isinstance(self.assumption.action, Bind)


class Dispatcher:
    def __init__(
        self,
        cluster: Cluster,
        view: PodCache,
        actuator: PodActuator,
        power: PowerControl,
        events: Events,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._cluster, self._view, self._events = cluster, view, events
        self._actuator, self._power, self._tasks = actuator, power, tasks
        self._latest: dict[str, asyncio.Task[bool]] = {}
        self._holds = OrderedDict[str, Hold]()  # not yet written; a later action replaces one
        self._holds_in_flight = 0
        self._came_at = deque([-math.inf], BURST_HOLDS)  # of the last holds
        self._failures: dict[str, tuple[float, float]] = {}  # by pod: its rest, and until when

    def submit(self, group: Group) -> None:
        """Start a group of actions that a Transaction of the live Cluster has accepted."""
        with contained("dispatch"):
            self._start(group)
            return
        # The Cluster must not go on showing what will never be written.
        for action in group:
            if not isinstance(action, NodeAction):
                self._rest(action.pod)
                self._view.refresh(action.pod)

    def _start(self, group: Group) -> None:
        for action in group:
            log.debug("%s", action)
            metrics.ACTIONS.labels(type(action).__name__).inc()
            if isinstance(action, NodeAction):
                self._power.carry_out(action)
            elif isinstance(action, Hold):
                self._holds[action.pod] = action
                if action.cause is Wait.UNSCHEDULABLE:  # it may lift a gate, or add a node
                    self._holds.move_to_end(action.pod, last=False)
                self._came_at.append(time.monotonic())
                self._write_holds()
            elif isinstance(action, Bind):
                self._holds.pop(action.pod, None)
        effects = [action for action in group if isinstance(action, Bind | Resize | Evict)]
        together: dict[object, list[_Step]] = {}
        for number, assumption in enumerate(self._view.assume(effects)):
            action, pod = assumption.action, self._cluster.pods.get(assumption.action.pod)
            if pod is not None:
                gang = None if isinstance(action, Resize) else pod.gang
                step = _Step(assumption, pod, self._borrows(action, pod))
                together.setdefault((type(action), gang.name) if gang else number, []).append(step)
        earlier: _Needs = {}
        for steps in sorted(together.values(), key=lambda steps: steps[0].binds):
            if steps[0].binds:
                self._start_together(steps, earlier)
            else:
                earlier |= self._start_together(steps, {})

    def _start_together(self, steps: list[_Step], needs: _Needs) -> _Needs:
        """Start one action, or those of a gang. Kubernetes has no write to several pods at once,
        so a gang's are made only after each has worked as a dry run."""
        if len(steps) == 1:
            work = {steps[0].pod.key: self._act(steps[0], needs)}
        else:
            rehearsed = self._tasks.create_task(self._rehearse(steps, needs))
            work = {step.pod.key: self._act(step, {step.pod.key: rehearsed}) for step in steps}
        return {key: self._in_turn(key, each) for key, each in work.items()}

    def resting(self) -> set[str]:
        """The pods for which nothing should be decided just now, after a failure."""
        now = time.monotonic()
        self._failures = {
            key: (rest, until)
            for key, (rest, until) in self._failures.items()
            if now < until + LONGEST_REST_SECONDS
        }
        return {key for key, (_, until) in self._failures.items() if now < until}

    def _in_turn(self, key: str, work: Coroutine[Any, Any, bool]) -> asyncio.Task[bool]:
        async def run(earlier: asyncio.Task[bool] | None) -> bool:
            try:
                if earlier is not None:
                    await asyncio.wait([earlier])
                with contained("dispatch", key):
                    return await work
                return False
            finally:
                if self._latest[key] is asyncio.current_task():
                    del self._latest[key]

        task = self._latest[key] = self._tasks.create_task(run(self._latest.get(key)))
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task

    def _borrows(self, action: Action, pod: Pod) -> bool:
        """Whether it takes CPU on a node where a lowered request has yet to be confirmed."""
        held = 0.0 if isinstance(action, Bind) else self._view.shown_cpu(pod.key)
        if isinstance(action, Evict) or pod.node is None or pod.cpu_request <= held + ROUNDING:
            return False
        return self._view.unconfirmed_cpu(pod.node) > ROUNDING

    async def _wait_for_room(self, node: str, cut_for_it: Set[str]) -> None:
        """Wait for the kubelets to confirm the cuts that make room, or power, for a pod.

        A kubelet fails a pod that arrives before a resize has freed its room.
        """
        deadline = time.monotonic() + ROOM_SECONDS
        while (row := self._cluster.rows.get(node)) is not None:
            free = self._cluster.free(CPU)[row] + ROUNDING
            confirmed = self._cluster.releasing.keys().isdisjoint(cut_for_it)
            if confirmed and free >= self._view.unconfirmed_cpu(node):
                return
            if free < 0 or time.monotonic() > deadline:
                break
            await asyncio.sleep(ROOM_POLL_SECONDS)
        raise UserError(f"{node} has not freed the CPU that a resize was to give up")

    async def _act(self, step: _Step, needs: _Needs) -> bool:
        assumption, pod, action = step.assumption, step.pod, step.assumption.action
        if not await _all_worked(needs):
            self._retract(step)
            return False
        if not self._view.stands(assumption) and not isinstance(action, Resize):
            return False  # the pod has gone, or an action that this one built on has failed
        try:
            await self._make_room(step, needs.keys() - {pod.key})
            await self._carry_out(action, pod)
        except Exception as error:  # one pod's failure must not stop the rest
            with contained("dispatch", pod.key):
                self._report(action, pod, error)
                if not _may_have_landed(error):
                    self._learn_from(action, pod, error)
            if not _may_have_landed(error):
                self._retract(step)
                return False
        else:
            if isinstance(action, Bind):
                metrics.BINDING_SECONDS.observe(time.time() - assumption.made_at)
        self._view.written(assumption)
        return True

    async def _carry_out(self, action: Bind | Resize | Evict, pod: Pod) -> None:
        """A gang's member keeps its room through a passing failure, as the others went ahead."""
        for pause in GANG_RETRY_SECONDS if pod.gang and not isinstance(action, Resize) else ():
            try:
                return await self._actuator.carry_out(action, pod)
            except ApiError as error:
                if error.status < HTTPStatus.INTERNAL_SERVER_ERROR or _may_have_landed(error):
                    raise
            await asyncio.sleep(pause)
        return await self._actuator.carry_out(action, pod)

    async def _rehearse(self, steps: list[_Step], needs: _Needs) -> bool:
        """Whether every member's action would work. If not, the whole gang is left alone."""
        cut_for_it = needs.keys() - {step.pod.key for step in steps}

        async def works(step: _Step) -> bool:
            action = step.assumption.action
            assert not isinstance(action, Resize)
            try:
                await self._make_room(step, cut_for_it)
                await self._actuator.rehearse(action, step.pod)
            except Exception as error:
                with contained("dispatch", step.pod.key):
                    self._report(action, step.pod, error)
                    if isinstance(action, Evict):
                        self._learn_from(action, step.pod, error)
                return False
            return True

        with contained("dispatch", steps[0].pod.key):
            worked = await _all_worked(needs) and all(await asyncio.gather(*map(works, steps)))
            if worked and all(self._view.stands(step.assumption) for step in steps):
                return True
        for step in (step for step in steps if step.binds):
            self._rest(step.pod.key)
        return False

    async def _make_room(self, step: _Step, cut_for_it: Set[str]) -> None:
        if step.pod.node and (step.borrows or cut_for_it):
            await self._wait_for_room(step.pod.node, cut_for_it)

    def _retract(self, step: _Step) -> None:
        if isinstance(step.assumption.action, Evict):
            for budget in step.pod.budgets:
                self._cluster.spend_disruption(budget, -1)
        self._view.retract(step.assumption)

    def _learn_from(self, action: Action, pod: Pod, error: Exception) -> None:
        shown = self._view.shown(pod.key)
        by_rule = isinstance(error, ApiError) and error.status in REFUSALS
        if isinstance(action, Resize) and shown is not None:
            refusal = lesson(error, action, shown, self._view.record(pod.key))
            self._view.refused(pod, REFUSAL_SECONDS if by_rule else FAILURE_SECONDS, resize=refusal)
        elif isinstance(action, Evict):
            self._view.refused(pod, FAILURE_SECONDS, eviction=Why.EVICTION_REFUSED(error=error))
        else:
            self._rest(pod.key)

    def _write_holds(self) -> None:
        while self._holds and self._holds_in_flight < HOLDS_AT_ONCE:
            key = next(iter(self._holds))
            self._holds_in_flight += 1
            written = self._in_turn(key, self._hold(self._holds.pop(key)))
            self._tasks.create_task(self._next_hold(written))

    async def _hold(self, hold: Hold) -> bool:
        try:
            if pod := self._cluster.pending.get(hold.pod):
                await self._actuator.carry_out(hold, pod)
        except Exception as error:
            self._rest(hold.pod)
            if pod := self._cluster.pending.get(hold.pod):
                self._report(hold, pod, error)
            if pod is not None and pod.hold == hold:
                self._cluster.put_pod(replace(pod, hold=None))  # so that it is proposed again
        return True

    async def _next_hold(self, written: asyncio.Task[bool]) -> None:
        await asyncio.wait([written])
        burst = time.monotonic() - self._came_at[0] < BURST_SECONDS
        rate = HOLDS_PER_SECOND_IN_A_BURST if burst else HOLDS_PER_SECOND
        await asyncio.sleep(HOLDS_AT_ONCE / rate)
        self._holds_in_flight -= 1
        self._write_holds()

    def _rest(self, key: str) -> None:
        rest, _ = self._failures.get(key, (FIRST_REST_SECONDS / 2, 0.0))
        rest = min(2 * rest, LONGEST_REST_SECONDS)
        self._failures[key] = rest, time.monotonic() + rest

    def _report(self, action: Action, pod: Pod, error: Exception) -> None:
        gone = pod.key not in self._cluster.pods or (
            isinstance(error, ApiError) and error.not_found
        )
        if gone or isinstance(error, WritesStopped):
            return
        kind, unexpected = type(action).__name__, not isinstance(error, UserError)
        log.warning("%s of %s failed: %s", kind, pod.key, error, exc_info=unexpected)
        metrics.ACTION_FAILURES.labels(kind).inc()
        self._events.warning(Subject(PODS, pod.key, pod.uid), f"{kind}Failed", str(error))


async def _all_worked(needs: _Needs) -> bool:
    outcomes = [await asyncio.shield(task) for task in needs.values()]
    return all(outcomes)


def _may_have_landed(error: Exception) -> bool:
    """The room of a binding that timed out stays taken until the watch has had its say."""
    if not isinstance(error, ApiError) or isinstance(error, WritesStopped):
        return False
    return error.status in (0, HTTPStatus.GATEWAY_TIMEOUT)
