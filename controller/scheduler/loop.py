"""The scheduling loop. It runs `policies.cycle` for each site at two speeds.

Placing runs on the event loop as soon as anything changes, and waits for nothing. Planning and
reconciling run beside it; see `slow.py`.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from controller import metrics
from controller.background import contained
from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.kube.client import Api
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.reviews import Reviews, park
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.routing import Router
from controller.scheduler.sites.site import TICK_SECONDS, Site
from controller.scheduler.slow import SlowPath
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Hold, Wait

# A crowd of pods is bound in batches, so that the first bindings are on their way while the next
# are decided, and the Lease is renewed in between. Each batch sorts the whole crowd, so those
# of a very large one are larger.
BATCH_BINDINGS, MOST_BATCH_BINDINGS, BATCHES = 100, 500, 30
BACKLOG_POLL_SECONDS = 0.005


class SchedulingLoop:
    def __init__(
        self,
        sites: Sites,
        nodes: NodeCache,
        changes: Changes,
        dispatcher: Dispatcher,
        slow: SlowPath,
        api: Api,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._sites, self._nodes, self._changes = sites, nodes, changes
        self._dispatcher, self._slow, self._api = dispatcher, slow, api
        self._router = Router(sites)
        self._reviews = Reviews(sites, changes, dispatcher.resting, self._carry_out, tasks)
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
        with contained("route"):
            if changed := self._changes.take_pods():
                self._router.route(changed)
            if ticking:
                self._router.reconsider()
        for site in self._sites:
            with contained("plan", site.name):
                if not site.warming_up and (ticking or site.planning.wanted):
                    self._slow.plan(site)
            with contained("schedule", site.name):
                self._reviews.begin_if_due(site, ticking)
            with contained("schedule", site.name):
                if site.ready:
                    self._place(site)
            with contained("reconcile", site.name):
                if not site.warming_up and (ticking or site.reconciling.hurried):
                    self._slow.reconcile(site)

    def _place(self, site: Site) -> None:
        pending, began = self._sites.cluster.pending, time.monotonic()
        keys = site.ready - self._dispatcher.resting()
        if site.warming_up:
            keys = {key for key in keys if not pending[key].is_batch}
        elif self._reviews.under_way(site):  # which may release a more pressing job
            keys = {key for key in keys if not pending[key].is_batch or pending[key].run_now}
        batch = min(max(len(keys) // BATCHES, BATCH_BINDINGS), MOST_BATCH_BINDINGS)
        with metrics.STEP_SECONDS.labels("place").time():
            transaction = site.cycle.place(self._sites.snapshot(site, keys), batch)
        self._carry_out(site, transaction)
        if sum(isinstance(action, Bind) for action in transaction.actions) >= batch:
            self._changes.hurry()
            self._crowded = True
        else:  # once, after a crowd's last batch
            park(site, keys, transaction)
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
