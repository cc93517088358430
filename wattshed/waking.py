"""Asks the operator to have nodes on for a while, and follows what comes of it."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from controller.api.decisions import read_decisions
from controller.cache.reader import Reader
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import NODES, Raw, key_of
from controller.kube.watch import Watch
from controller.nodepower.fields import why_unavailable
from controller.nodepower.machine import Machine, read_machine
from controller.nodepower.marks import WAKE_ANNOTATION, WakeRequest
from controller.nodepower.record import Step
from controller.nodepower.steps.table import Cause
from policies.model.reasons import Why
from policies.model.wording import count, some
from wattshed.inspection.envelopes import list_envelopes
from wattshed.inspection.leadership import find_operator
from wattshed.inspection.objects import if_allowed, powered_node, read_assignments
from wattshed.terminal.printer import BAD, GOOD, NOTICE, Terminal
from wattshed.terminal.wording import length, when

REASONS_SECONDS = 5.0
# Only the operator knows whether it remembers a driver that a node's profile no longer has.
NO_DRIVER = {why.name for why in (Why.NO_PROFILE, Why.NO_DRIVER, Why.NO_ADDRESS)}


@dataclass(frozen=True)
class Order:
    selector: str
    seconds: float
    batch: int | None
    wait: bool
    namespace: str  # the operator's


async def wake(api: Api, order: Order) -> None:
    """Raises UserError, after doing all that it can, if a node cannot be woken."""
    terminal, nodes = Terminal(), await _selected(api, order.selector)
    await _need_operator(api, order.namespace, terminal)
    machines, failed = await _switched(api, nodes)
    for name, problem in failed.items():
        terminal.say(f"{name} cannot be woken: {problem}", BAD)
    # Nodes that are on are held from the start, or they might go off in the middle of the work.
    asleep = {each.name for each in machines if each.record.step not in (Step.ON, Step.DRAINING)}
    request = WakeRequest(seconds=order.seconds, asked_at=round(time.time(), 3))
    in_batch = request.model_copy(update={"batch": order.batch})
    await asyncio.gather(
        *(_ask(api, each.name, in_batch if each.name in asleep else request) for each in machines)
    )
    turns = f", {order.batch} at a time" if order.batch else ""
    terminal.say(
        f"Waking {count(len(asleep), 'node')}{turns}; {len(nodes) - len(asleep) - len(failed)} "
        f"on already. Each stays on for {length(order.seconds)}."
    )
    if order.wait:
        failed |= await _Progress(api, machines, order.namespace, terminal).follow()
    if failed:
        raise UserError(f"could not wake {', '.join(sorted(failed))}")
    terminal.say("They go off again by themselves; `wattshed wake --cancel` lets them go early.")


async def cancel(api: Api, selector: str) -> None:
    nodes = await _selected(api, selector)
    asked = [each for each in nodes if WAKE_ANNOTATION in each["metadata"].get("annotations", {})]
    await asyncio.gather(*(_ask(api, key_of(each), None) for each in asked))
    Terminal().say(f"Let {count(len(asked), 'node')} go.")


async def _selected(api: Api, selector: str) -> list[Raw]:
    nodes = await api.items(NODES.path(), {"labelSelector": selector})
    if not nodes:
        raise UserError(f"no node matches {selector!r}" if selector else "there are no nodes")
    return nodes


async def _need_operator(api: Api, namespace: str, terminal: Terminal) -> None:
    operator = await if_allowed(find_operator(api, namespace), None)
    if operator is None or operator.warning is None:
        return
    if operator.renewed_at is not None:
        raise UserError("no operator is running. Start it, or run wattshed restore to wake all")
    terminal.say(operator.warning, NOTICE)


async def _switched(api: Api, nodes: list[Raw]) -> tuple[list[Machine], dict[str, str]]:
    """The nodes to ask for, and why each of those that cannot be woken cannot."""
    assignments, reader = await read_assignments(api), Reader()
    machines, failed = [], {}
    for raw in nodes:
        machine = read_machine(raw)
        if machine.record.step is Step.ON:
            if not (machine.hands_off or powered_node(raw, reader, assignments).stays_on):
                machines.append(machine)
        elif problem := why_unavailable(machine):
            failed[machine.name] = f"it {problem}"
        else:
            machines.append(machine)
    return machines, failed


async def _ask(api: Api, name: str, request: WakeRequest | None) -> None:
    annotations = {WAKE_ANNOTATION: request.annotation() if request else None}
    await api.patch(NODES.path(name), {"metadata": {"annotations": annotations}})


class _Progress:
    """Prints a line whenever a node gets further, until each is on or has failed."""

    def __init__(self, api: Api, machines: list[Machine], namespace: str, out: Terminal) -> None:
        self._api, self._namespace, self._terminal = api, namespace, out
        self._left = {each.name: each for each in machines}  # as each was last seen
        self._total = len(machines)
        self._failed: dict[str, str] = {}
        self._told: set[str] = set()
        self._done = asyncio.Event()

    async def follow(self) -> dict[str, str]:
        """Returns why each node failed. Their requests are withdrawn."""
        watch = Watch(self._api, NODES, self._put, lambda name: self._fail(name, "it was deleted"))
        tasks = [asyncio.create_task(watch.run()), asyncio.create_task(self._explain_waits())]
        try:
            if self._left:
                await self._done.wait()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for name in self._failed:
            with contextlib.suppress(UserError):  # it may be gone
                await _ask(self._api, name, None)
        return self._failed

    def _put(self, raw: Raw) -> None:
        machine = read_machine(raw)
        if (before := self._left.get(machine.name)) is None:
            return
        name, record, request = machine.name, machine.record, machine.marks.wake
        self._left[name] = machine
        moved = record.since != before.record.since
        if record.step is Step.ON and (request is None or request.until):
            until = f" until {when(request.until)}" if request and request.until else ""
            self._finish(name, f"is on{until}", GOOD)
        elif moved and record.cause == Cause.BOOT_FAILED:
            self._fail(name, record.reason)
        elif record.step is not Step.ON and (problem := why_unavailable(machine)):
            self._fail(name, f"it {problem}")
        elif request is None:
            self._fail(name, "the request was withdrawn")
        elif moved and record.step is Step.BOOTING:
            self._say(f"{name} is booting")

    async def _explain_waits(self) -> None:
        """Say once why nodes wait, going by what the operator publishes."""
        while True:
            await asyncio.sleep(REASONS_SECONDS)
            with contextlib.suppress(UserError):  # progress does not depend on it
                for envelope in await list_envelopes(self._api):
                    if decisions := await read_decisions(self._api, self._namespace, envelope.name):
                        for reason, names in decisions.kept_off.items():
                            self._waits(reason, decisions.whys.get(reason), names)

    def _waits(self, reason: str, why: str | None, names: tuple[str, ...]) -> None:
        ours = [name for name in names if name in self._left]
        if why in NO_DRIVER:
            for name in ours:
                self._fail(name, reason)
        elif ours and why != Why.BOOT_BUDGET.name and reason not in self._told:
            self._told.add(reason)
            self._say(f"{some(ours)}: {reason}", NOTICE)

    def _fail(self, name: str, problem: str) -> None:
        if name in self._left:
            self._failed[name] = problem
            self._finish(name, f"could not be woken: {problem}", BAD)

    def _finish(self, name: str, text: str, style: str) -> None:
        del self._left[name]
        self._say(f"{name} {text}", style)
        if not self._left:
            self._done.set()

    def _say(self, text: str, style: str = "") -> None:
        self._terminal.say(f"[{self._total - len(self._left)}/{self._total}] {text}", style)
