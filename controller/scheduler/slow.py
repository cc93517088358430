"""Planning, in a worker process, and reconciling, in a thread on a copy of the Cluster.

What reconciling decides is proposed again to the live Cluster, so the guard has the last word on
the present, not on the moment of the copy.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import NamedTuple, TypeVar

from controller import metrics
from controller.background import contained, in_thread
from controller.cache.changes import Changes
from controller.kube.events import Events, Subject
from controller.kube.resources import NODES, PODS
from controller.nodepower.control import PowerControl
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.planning import Planning
from controller.scheduler.sites.site import Findings, Site
from controller.worker import in_worker
from policies.cycle import Cycle
from policies.estimate.lateness import LateJobs
from policies.estimate.slack import boot_seconds
from policies.framework.transaction import Transaction
from policies.model.actions import (
    Action,
    Bind,
    Evict,
    Hold,
    NodeAction,
    PowerOff,
    PowerOn,
    Resize,
    SetCap,
    Wait,
)
from policies.model.cluster import Cluster
from policies.model.node import NodeState
from policies.model.plan import Plan
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.ledger import Ledger

log = logging.getLogger(__name__)

T = TypeVar("T")

SOON_SECONDS = 1800.0
WOULD = {
    Hold: "WouldHold",
    Resize: "WouldResize",
    Evict: "WouldEvict",
    PowerOn: "WouldPowerOn",
    PowerOff: "WouldPowerOff",
    SetCap: "WouldCap",
}


class SlowPath:
    def __init__(
        self,
        sites: Sites,
        changes: Changes,
        dispatcher: Dispatcher,
        power: PowerControl,
        events: Events,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._sites, self._changes = sites, changes
        self._dispatcher, self._power, self._events, self._tasks = dispatcher, power, events, tasks
        self._reconciling: set[Site] = set()

    def plan(self, site: Site) -> None:
        """Begin a plan if one is due."""
        planning, snapshot = site.planning, self._sites.snapshot(site)
        try:
            if planning.is_due(site.cycle, snapshot):
                self._tasks.create_task(self._solve(site, planning, site.policy, planning.begin()))
        except Exception as error:
            planning.finish(None)
            self.note_error(site, "plan", error)

    def reconcile(self, site: Site) -> None:
        """Begin reconciling if it is due."""
        if site in self._reconciling or not self._sites.cluster.members(site.name).any():
            return
        snapshot = self._sites.snapshot(site)
        if not site.enforced:
            for node in snapshot.nodes(snapshot.members & ~snapshot.cluster.in_state[NodeState.ON]):
                self._power.release(node.name)
        ledger = Ledger(snapshot)
        if ledger.allowed_watts != site.allowed_watts:
            site.allowed_watts = ledger.allowed_watts
            site.reconciling.hurry()
        # Time itself is news while a node may have to be woken ahead of a start, while the site
        # is over its limit, while an unconfirmed cut may become overdue, or a cap be lifted.
        over = ledger.limited and ledger.drawn_watts > ledger.allowed_watts
        soon = site.next_start < snapshot.now + SOON_SECONDS + 2 * boot_seconds(snapshot)
        starting = site.ready or (site.waiting and (soon or site.next_start == math.inf))
        waiting = starting or over or (ledger.limited and snapshot.cluster.releasing)
        busy = waiting or snapshot.cluster.capped or (site.shadow and site.shadow.busy)
        # The envelopes share one budget of time, except for one that is over its limit.
        site.reconciling.patience = 1 if over else max(len(self._sites.envelopes), 1)
        if site.reconciling.due(snapshot.now if busy else self._changes.count):
            self._reconciling.add(site)
            self._tasks.create_task(self._reconcile(site))

    def note_error(self, site: Site, step: str, error: Exception | None) -> None:
        if error is None:
            site.errors.pop(step, None)
            return
        if step not in site.errors:
            log.error("the policy of %s failed to %s", site.name, step, exc_info=error)
        site.errors[step] = type(error).__name__  # its text may name a pod, so that is only logged
        metrics.POLICY_ERRORS.labels(metrics.label(site.name), step).inc()

    async def _solve(
        self, site: Site, planning: Planning, policy: Policy, earlier: Plan | None
    ) -> None:
        def solve() -> Plan:
            assert policy.planner is not None
            return policy.planner(replace(self._sites.snapshot(site), plan=earlier))

        plan, failure = None, None
        try:
            with metrics.STEP_SECONDS.labels("plan").time():
                plan = await _solve_in_worker(solve)
        except Exception as error:
            failure = error
        planning.finish(plan)
        self.note_error(site, "plan", failure)
        site.reviewing.hurry()
        self._changes.hurry()

    async def _reconcile(self, site: Site) -> None:
        cycle = site.cycle
        try:
            snapshot = self._sites.snapshot(site)
            copy = replace(snapshot, cluster=snapshot.cluster.copy())
            with metrics.STEP_SECONDS.labels("tend").time():
                work = partial(_decide, cycle, self._look_for(site), site.late_jobs, copy)
                decided = await site.reconciling.in_thread(work)
        except Exception as error:
            self.note_error(site, "tend", error)
            return
        finally:
            self._reconciling.discard(site)
        if site in self._sites and site.cycle is cycle:
            with contained("reconcile", site.name):
                self._power.steering.ask(site.name, decided.real.next_to_go)
                self._commit(site, decided.real)
                self._publish(site, decided)

    def _look_for(self, site: Site) -> Callable[[Snapshot], Transaction] | None:
        """In Observe mode, a round of the shadow, whose thread waits while a worker plans."""
        loop = asyncio.get_running_loop()

        def solve(work: Callable[[], Plan]) -> Plan:
            solving = _solve_in_worker(lambda: (work(), time.process_time()))
            plan, seconds = asyncio.run_coroutine_threadsafe(solving, loop).result()
            site.reconciling.spent_elsewhere += seconds
            return plan

        if site.shadow is None:
            return None
        return partial(site.shadow.look, assumed=self._sites.assumed, solve=solve)

    def _commit(self, site: Site, transaction: Transaction) -> None:
        """Carry out each group that the guard still allows whole."""
        live, resting = site.cycle.begin(self._sites.snapshot(site)), self._dispatcher.resting()
        then, now = transaction.snapshot.cluster, live.snapshot.cluster
        for group in transaction.groups:
            if all(_still_apt(each, then, now, resting) for each in group) and live.propose(*group):
                self._dispatcher.submit(group)
                self._changes.pods |= {each.pod for each in group if isinstance(each, Bind)}
                self._changes.hurry()

    def _publish(self, site: Site, decided: "_Decided") -> None:
        shown, pods = decided.imagined or decided.real, self._sites.cluster.pods
        self.note_error(site, "tend", decided.real.error or shown.error)
        for action in decided.imagined.actions if decided.imagined else ():
            self._say_would(action, shown.snapshot.cluster)
        for key in (decided.late.keys() - site.findings.at_risk.keys()) & pods.keys():
            subject = Subject(PODS, key, pods[key].uid)
            self._events.warning(subject, "DueDateAtRisk", decided.late[key])
        unpowered = decided.real.unpowered
        for key in (unpowered - site.findings.unpowered) & pods.keys():
            subject = Subject(PODS, key, pods[key].uid)
            self._events.normal(subject, Wait.ENVELOPE.value, Why.NO_NODE_WOKEN())
        site.findings = Findings(
            shown.kept_on, decided.late, shown.over_envelope, shown.kept_off, unpowered
        )

    def _say_would(self, action: Action, cluster: Cluster) -> None:
        if isinstance(action, NodeAction):
            subject = Subject(NODES, action.node, action.node)
        else:
            subject = Subject(PODS, action.pod, cluster.pods[action.pod].uid)
        message = f"Observe mode, so nothing was done. Under Enforce: {action.reason}"
        self._events.normal(subject, WOULD[type(action)], message)


async def load_solver() -> None:
    """In this process, or each worker would spend longer on that than on most plans."""
    with contained("plan", "loading the solver"):
        await in_thread(partial(import_module, "scipy.optimize"))


async def _solve_in_worker(solve: Callable[[], T]) -> T:
    await load_solver()
    return await in_worker(solve)


class _Decided(NamedTuple):
    real: Transaction
    imagined: Transaction | None  # in Observe mode
    late: dict[str, Reason]


def _decide(
    cycle: Cycle,
    look: Callable[[Snapshot], Transaction] | None,
    late_jobs: LateJobs,
    copy: Snapshot,
) -> _Decided:
    """In Observe mode the real cycle is the fallback's, which only gives back what was taken."""
    real, imagined, late = cycle.reconcile(copy), None, {}
    try:
        late = late_jobs(copy) if copy.envelope.name else {}
        imagined = look(copy) if look else None
    except Exception as error:  # what was decided is carried out all the same
        real.error = real.error or error
    return _Decided(real, imagined, late)


def _still_apt(action: Action, then: Cluster, now: Cluster, resting: set[str]) -> bool:
    """Whether an action is about the same thing as when it was decided, which no guard knows."""
    if isinstance(action, PowerOn | SetCap):
        return True
    if isinstance(action, PowerOff):
        known = {pod.key for pod in then.pods_on(action.node)}
        return all(pod.key in known for pod in now.pods_on(action.node))
    pod = now.pods.get(action.pod)
    return pod is not None and pod.uid == then.pods[pod.key].uid and pod.key not in resting
