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
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.routing import Router
from controller.scheduler.sites.site import TICK_SECONDS, Site
from controller.scheduler.slow import SlowPath
from policies.model.actions import Bind, Hold, Wait
from policies.model.workloads import units

# A crowd of pods is bound in batches, so that the first bindings are on their way while the next
# are decided, and the Lease is renewed in between. Each batch sorts the whole crowd, so those
# of a very large one are larger.
BATCH_BINDINGS, MOST_BATCH_BINDINGS, BATCHES = 100, 500, 30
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
        may_act: Callable[[], bool],
    ) -> None:
        self._sites, self._nodes, self._changes = sites, nodes, changes
        self._dispatcher, self._slow, self._may_act = dispatcher, slow, may_act
        self._router = Router(sites)
        self._owed_seconds = 0.0  # spent on placing that the next cycle might repeat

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
            if self._may_act():
                self._cycle(ticking)
            # Under a flood of changes this leaves half of the time to watches and writes,
            # and the next cycle takes a larger batch.
            rest, self._owed_seconds = min(self._owed_seconds, TICK_SECONDS), 0.0
            await asyncio.sleep(rest)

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
                if site.waiting and self._all_are_due(site, ticking):
                    site.placing.timed(partial(self._place, site, site.waiting))
                elif site.ready:
                    self._place(site, site.ready)
            with contained("reconcile", site.name):
                if not site.warming_up and (ticking or site.reconciling.hurried):
                    self._slow.reconcile(site)

    def _all_are_due(self, site: Site, ticking: bool) -> bool:
        """Whether to look at pods held until a time too: once a second, not for each arrival."""
        if time.time() >= site.next_start:
            site.placing.hurry()
        site.placing.patience = max(len(self._sites.envelopes), 1)
        return (ticking or site.placing.hurried) and site.placing.due(self._changes.count)

    def _place(self, site: Site, keys: set[str]) -> None:
        pending, began = self._sites.cluster.pending, time.monotonic()
        if looking_at_all := keys is site.waiting:
            site.next_start = math.inf
        keys = keys - self._dispatcher.resting()
        if site.warming_up:
            keys = {key for key in keys if not pending[key].is_batch}
        batch = min(max(len(keys) // BATCHES, BATCH_BINDINGS), MOST_BATCH_BINDINGS)
        with metrics.STEP_SECONDS.labels("place").time():
            transaction = site.cycle.place(self._sites.snapshot(site, keys), batch)
        self._slow.note_error(site, "place", transaction.error)
        for group in transaction.groups:
            self._dispatcher.submit(group)
        for action in transaction.actions:
            if isinstance(action, Bind):
                self._router.forget(action.pod)
            elif isinstance(action, Hold) and action.cause is Wait.NODE:
                site.reconciling.hurry()
        self._changes.count += len(transaction.actions)
        more = sum(isinstance(action, Bind) for action in transaction.actions) >= batch
        if more:
            self._changes.hurry()
            site.placing.hurried |= looking_at_all
        else:  # once, after a crowd's last batch
            self._park(site, keys, transaction.snapshot.now)
        if more or not looking_at_all:
            self._owed_seconds += time.monotonic() - began

    def _park(self, site: Site, keys: set[str], now: float) -> None:
        """Take the pods that no change in the cluster could start off the fast path."""
        pending = self._sites.cluster.pending
        for pod, *others in units(pending[key] for key in keys & site.waiting):
            members, hold = [pod.key, *(each.key for each in others)], pod.hold
            if hold is not None and now < hold.until < math.inf:
                site.ready.difference_update(members)
                site.next_start = min(site.next_start, hold.until)
            elif hold is not None and len(members) > SMALL_GANG_PODS:
                site.ready.difference_update(members)
            else:
                site.ready.update(members)
