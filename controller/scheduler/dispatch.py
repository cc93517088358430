"""Carries actions out: one pod's in order, different pods' at once, and none while the loop waits.

Decisions are made one after another on assumed state. An action that fails is taken back, and
its pod is left alone for a while.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from controller import metrics
from controller.cache.pod_cache import Assumption, PodView
from controller.errors import UserError
from controller.kube.client import ApiError, WritesStopped
from controller.kube.events import Events, Subject
from controller.kube.resources import PODS
from controller.nodepower.control import PowerControl
from controller.workloads.actuator import PodActuator
from policies.model.actions import Action, Bind, Evict, Hold, PowerOff, PowerOn, Resize
from policies.model.cluster import CPU, Cluster
from policies.model.pod import Pod
from policies.scheduling.filters.fit import ROUNDING

log = logging.getLogger(__name__)

FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 1.0, 60.0
# A hold only explains. Ten thousand of them must neither queue in front of a binding nor keep
# the API server from it.
HOLDS_AT_ONCE, HOLDS_PER_SECOND = 4, 100
ROOM_SECONDS, ROOM_POLL_SECONDS = 10.0, 0.05


class Dispatcher:
    def __init__(
        self,
        cluster: Cluster,
        view: PodView,
        actuator: PodActuator,
        power: PowerControl,
        events: Events,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._cluster, self._view, self._events = cluster, view, events
        self._actuator, self._power, self._tasks = actuator, power, tasks
        self._latest: dict[str, asyncio.Task[None]] = {}
        self._holds: dict[str, Hold] = {}  # not yet written; a later action replaces one
        self._holds_in_flight = 0
        self._failures: dict[str, tuple[float, float]] = {}  # by pod: its rest, and until when

    def submit(self, action: Action) -> None:
        """Start an action that a Transaction of the live Cluster has accepted."""
        log.debug("%s", action)
        if isinstance(action, PowerOn | PowerOff):
            self._power.carry_out(action)
        elif isinstance(action, Hold):
            self._holds[action.pod] = action
            self._write_holds()
        else:
            if isinstance(action, Bind):
                self._holds.pop(action.pod, None)
            assumption, pod = self._view.assume(action), self._cluster.pods[action.pod]
            self._in_turn(action.pod, self._act(assumption, pod, self._borrows(action, pod)))
        metrics.ACTIONS.labels(type(action).__name__).inc()

    def resting(self) -> set[str]:
        """The pods for which nothing should be decided just now, after a failure."""
        now = time.monotonic()
        self._failures = {
            key: (rest, until)
            for key, (rest, until) in self._failures.items()
            if now < until + LONGEST_REST_SECONDS
        }
        return {key for key, (_, until) in self._failures.items() if now < until}

    def _in_turn(self, key: str, work: Coroutine[Any, Any, None]) -> None:
        async def run(earlier: asyncio.Task[None] | None) -> None:
            try:
                if earlier is not None:
                    await asyncio.wait([earlier])
                await work
            finally:
                if self._latest[key] is asyncio.current_task():
                    del self._latest[key]

        task = self._latest[key] = self._tasks.create_task(run(self._latest.get(key)))
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began

    def _borrows(self, action: Action, pod: Pod) -> bool:
        """Whether it takes CPU on a node where a lowered request has yet to be confirmed."""
        held = 0.0 if isinstance(action, Bind) else self._view.shown_cpu(pod.key)
        if isinstance(action, Evict) or pod.node is None or pod.cpu_request <= held + ROUNDING:
            return False
        return self._view.unconfirmed_cpu(pod.node) > ROUNDING

    async def _wait_for_room(self, node: str) -> None:
        """A kubelet fails a pod that arrives before a resize has freed its room."""
        deadline = time.monotonic() + ROOM_SECONDS
        while (row := self._cluster.rows.get(node)) is not None:
            free = self._cluster.free(CPU)[row] + ROUNDING
            if free >= self._view.unconfirmed_cpu(node):
                return
            if free < 0 or time.monotonic() > deadline:
                break
            await asyncio.sleep(ROOM_POLL_SECONDS)
        raise UserError(f"{node} has not freed the CPU that a resize was to give up")

    async def _act(self, assumption: Assumption, pod: Pod, borrows: bool) -> None:
        action = assumption.action
        if not self._view.stands(assumption) and not isinstance(action, Resize):
            return  # the pod has gone, or an action that this one built on has failed
        error = await self._attempt(action, pod, borrows)
        if error is None or _may_have_landed(error):
            self._view.written(assumption)
            if error is None and isinstance(action, Bind):
                metrics.BINDING_SECONDS.observe(time.time() - assumption.made_at)
            return
        if isinstance(action, Resize):
            self._view.stop_resizing(pod.key)
        if isinstance(action, Evict):
            for budget in pod.budgets:
                self._cluster.spend_disruption(budget, -1)
        self._view.retract(assumption)

    def _write_holds(self) -> None:
        while self._holds and self._holds_in_flight < HOLDS_AT_ONCE:
            key = next(iter(self._holds))
            self._holds_in_flight += 1
            self._in_turn(key, self._hold(self._holds.pop(key)))

    async def _hold(self, hold: Hold) -> None:
        pod = self._cluster.pending.get(hold.pod)
        if pod is not None and await self._attempt(hold, pod):
            pod = self._cluster.pending.get(hold.pod)
            if pod is not None and pod.hold == hold:
                self._cluster.put_pod(replace(pod, hold=None))  # so that it is proposed again
        self._tasks.create_task(self._next_hold())

    async def _next_hold(self) -> None:
        await asyncio.sleep(HOLDS_AT_ONCE / HOLDS_PER_SECOND)
        self._holds_in_flight -= 1
        self._write_holds()

    async def _attempt(
        self, action: Bind | Hold | Resize | Evict, pod: Pod, borrows: bool = False
    ) -> Exception | None:
        try:
            if borrows and pod.node:
                await self._wait_for_room(pod.node)
            await self._actuator.carry_out(action, pod)
        except Exception as error:  # one pod's failure must not stop the rest
            self._failed(type(action).__name__, pod, error)
            return error
        return None

    def _failed(self, kind: str, pod: Pod, error: Exception) -> None:
        rest, _ = self._failures.get(pod.key, (FIRST_REST_SECONDS / 2, 0.0))
        rest = min(2 * rest, LONGEST_REST_SECONDS)
        self._failures[pod.key] = rest, time.monotonic() + rest
        gone = pod.key not in self._cluster.pods or (
            isinstance(error, ApiError) and error.not_found
        )
        if gone or isinstance(error, WritesStopped):
            return
        unexpected = not isinstance(error, UserError)
        log.warning("%s of %s failed: %s", kind, pod.key, error, exc_info=unexpected)
        metrics.ACTION_FAILURES.labels(kind).inc()
        self._events.warning(Subject(PODS, pod.key, pod.uid), f"{kind}Failed", str(error))


def _may_have_landed(error: Exception) -> bool:
    """The room of a binding that timed out stays taken until the watch has had its say."""
    if not isinstance(error, ApiError) or isinstance(error, WritesStopped):
        return False
    return error.status in (0, HTTPStatus.GATEWAY_TIMEOUT)
