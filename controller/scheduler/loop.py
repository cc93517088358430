"""The scheduling loop. It runs `policies.cycle` for each site at two speeds.

Placing runs on the event loop as soon as anything changes, and waits for nothing. Planning and
reconciling run beside it; see `slow.py`.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from functools import partial

from controller import metrics
from controller.background import contained
from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.kube.client import Api
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.routing import Router
from controller.scheduler.sites.site import TICK_SECONDS, Site
from controller.scheduler.slow import SlowPath
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Hold, Wait
from policies.model.workloads import units

# A crowd of pods is bound in batches, so that the first bindings are on their way while the next
# are decided, and the Lease is renewed in between. Each batch sorts the whole crowd, so those
# of a very large one are larger.
BATCH_BINDINGS, MOST_BATCH_BINDINGS, BATCHES = 100, 500, 30
BACKLOG_POLL_SECONDS = 0.005
REVIEWED = 100  # held pods at a time, so that no arrival waits for thousands
# A gang with more members is dear to try, so while it is blocked it is tried only once a tick.
SMALL_GANG_PODS = 16


class SchedulingLoop:
    def __init__(
        self,
        sites: Sites,
        nodes: NodeCache,
        changes: Changes,
        dispatcher: Dispatcher,
        slow: SlowPath,
        api: Api,
    ) -> None:
        self._sites, self._nodes, self._changes = sites, nodes, changes
        self._dispatcher, self._slow, self._api = dispatcher, slow, api
        self._router = Router(sites)
        self._owed_seconds = 0.0  # spent on placing that the next cycle might repeat
        self._crowded = False  # a batch was full

    async def run(self, each_tick: Callable[[], None]) -> None:
        next_tick = 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(next_tick - time.monotonic()):
                    await self._changes.urgent.wait()
            self._changes.urgent.clear()
            began = time.monotonic()
            with contained("schedule"):
                self._sites.follow_clock()
                self._nodes.settle()
            ticking = began >= next_tick
            if ticking:
                next_tick = began + TICK_SECONDS
                each_tick()
            if self._api.may_write():
                self._cycle(ticking)
            await self._rest()

    async def _rest(self) -> None:
        """Under a flood of changes, leave half of the time to watches and writes. A crowd is
        decided no faster than it is written, so that a more pressing pod can still go ahead."""
        owed, crowded, until = self._owed_seconds, self._crowded, time.monotonic() + TICK_SECONDS
        self._owed_seconds, self._crowded = 0.0, False
        await asyncio.sleep(min(owed, TICK_SECONDS))
        while crowded and self._api.backlogged and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(BACKLOG_POLL_SECONDS)

    def _cycle(self, ticking: bool) -> None:
        changed = self._changes.take_pods()
        with contained("route"):
            if changed:
                self._router.route(changed)
            if ticking:
                self._router.reconsider()
        for site in self._sites:
            with contained("plan", site.name):
                if not site.warming_up and (ticking or site.planning.wanted):
                    self._slow.plan(site)
            with contained("schedule", site.name):
                if site.unreviewed or self._review_is_due(site, ticking):
                    site.reviewing.timed(partial(self._review, site), bool(site.unreviewed))
            with contained("schedule", site.name):
                if site.ready and (changed or not site.unreviewed):
                    self._place(site)
            with contained("reconcile", site.name):
                if not site.warming_up and (ticking or site.reconciling.hurried):
                    self._slow.reconcile(site)

    def _review_is_due(self, site: Site, ticking: bool) -> bool:
        """Pods that are held until a time are looked at once a second, not for each arrival."""
        if time.time() >= site.next_start:
            site.reviewing.hurry()
        site.reviewing.patience = max(len(self._sites.envelopes), 1)
        return (ticking or site.reviewing.hurried) and site.reviewing.due(self._changes.count)

    def _review(self, site: Site) -> None:
        """Go through the next few held pods, and make those ready whose time has come."""
        began, held = time.monotonic(), site.unreviewed or list(site.waiting - site.ready)
        keys, site.unreviewed = site.waiting.intersection(held[:REVIEWED]), held[REVIEWED:]
        site.ready |= keys & self._dispatcher.resting()
        if keys := keys - site.ready:
            transaction = site.cycle.review(self._sites.snapshot(site, keys))
            self._carry_out(site, transaction)
            self._park(site, keys, transaction)
            site.ready.update(pod.key for pod in transaction.due)
        if site.unreviewed:
            self._changes.urgent.set()
            self._owed_seconds += time.monotonic() - began
        else:
            holds = (self._sites.cluster.pending[key].hold for key in site.waiting - site.ready)
            site.next_start = min((hold.until for hold in holds if hold), default=math.inf)

    def _place(self, site: Site) -> None:
        pending, began = self._sites.cluster.pending, time.monotonic()
        keys = site.ready - self._dispatcher.resting()
        # Jobs wait for the end of a review, which may release a more pressing one.
        if site.warming_up or site.unreviewed:
            keys = {key for key in keys if not pending[key].is_batch}
        batch = min(max(len(keys) // BATCHES, BATCH_BINDINGS), MOST_BATCH_BINDINGS)
        with metrics.STEP_SECONDS.labels("place").time():
            transaction = site.cycle.place(self._sites.snapshot(site, keys), batch)
        self._carry_out(site, transaction)
        if sum(isinstance(action, Bind) for action in transaction.actions) >= batch:
            self._changes.hurry()
            self._crowded = True
        else:  # once, after a crowd's last batch
            self._park(site, keys, transaction)
        self._owed_seconds += time.monotonic() - began

    def _carry_out(self, site: Site, transaction: Transaction) -> None:
        self._slow.note_error(site, "place", transaction.error)
        for group in transaction.groups:
            self._dispatcher.submit(group)
        for action in transaction.actions:
            if isinstance(action, Bind):
                self._router.forget(action.pod)
            elif isinstance(action, Hold) and action.cause is Wait.NODE:
                site.reconciling.hurry()
        self._changes.count += len(transaction.actions)

    def _park(self, site: Site, keys: set[str], transaction: Transaction) -> None:
        """Leave the pods that no change in the cluster could start to the next review."""
        pending, due = self._sites.cluster.pending, {pod.key for pod in transaction.due}
        for pod, *others in units(pending[key] for key in keys & site.waiting):
            members, hold = [pod.key, *(each.key for each in others)], pod.hold
            if hold is None:
                parked = pod.may_wait and not pod.gang and pod.key not in due  # for a plan
            elif transaction.snapshot.now < hold.until < math.inf:
                parked, site.next_start = True, min(site.next_start, hold.until)
            else:
                parked = len(members) > SMALL_GANG_PODS
            (site.ready.difference_update if parked else site.ready.update)(members)
