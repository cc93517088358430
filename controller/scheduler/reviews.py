"""Pods that wait for a time or a plan. They are reviewed once a second, not for each arrival."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from weakref import WeakSet

from controller.background import contained
from controller.cache.changes import Changes
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import Site
from policies.framework.transaction import Transaction
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.workloads import units

PODS_AT_ONCE = 100  # so that no arrival waits for thousands
# A gang with more members is dear to try, so while it is blocked it is tried only after a review.
SMALL_GANG_PODS = 16


def park(site: Site, keys: set[str], transaction: Transaction) -> None:
    """Leave the pods that no change in the cluster could start to the next review."""
    snapshot, due = transaction.snapshot, {pod.key for pod in transaction.due}
    for pod, *others in units(snapshot.cluster.pending[key] for key in keys & site.waiting):
        members, hold = [pod.key, *(each.key for each in others)], pod.hold
        if hold is None:
            parked = pod.may_wait and not pod.gang and pod.key not in due  # for a plan
        elif snapshot.now < hold.until < math.inf:
            parked, site.next_start = True, min(site.next_start, hold.until)
        else:
            parked = len(members) > SMALL_GANG_PODS
        (site.ready.difference_update if parked else site.ready.update)(members)


class Reviews:
    def __init__(
        self,
        sites: Sites,
        changes: Changes,
        resting: Callable[[], set[str]],
        carry_out: Callable[[Site, Transaction], None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._sites, self._changes, self._tasks = sites, changes, tasks
        self._resting, self._carry_out = resting, carry_out
        self._under_way: set[Site] = set()
        self._just_ended: WeakSet[Site] = WeakSet()

    def under_way(self, site: Site) -> bool:
        return site in self._under_way

    def begin_if_due(self, site: Site, ticking: bool) -> None:
        """Review the first few parked pods now, and leave any others to a task."""
        if site in self._just_ended:  # what it released is placed first, however soon one is due
            self._just_ended.discard(site)
            return
        if not site.waiting or self.under_way(site) or not self._is_due(site, ticking):
            return
        # All are judged by one moment and one plan, so those that are due together go by priority.
        began, pending = self._sites.snapshot(site, ()), self._sites.cluster.pending
        first, *rest = _in_slices(pending[key] for key in site.waiting - site.ready)
        site.reviewing.timed(partial(self._review, site, began, first))
        if rest:
            self._under_way.add(site)
            self._tasks.create_task(self._review_the_rest(site, began, rest))
        else:
            self._find_next_start(site)

    def _is_due(self, site: Site, ticking: bool) -> bool:
        now, pace = time.time(), site.reviewing
        if now >= site.next_start:
            pace.hurry()
        pace.patience = max(len(self._sites.envelopes), 1)
        # A job waits for a plan only for so long, so meanwhile time itself is news.
        inputs = self._changes.count, site.planning.on_its_way and now
        return (ticking or pace.hurried) and pace.due(inputs)

    async def _review_the_rest(self, site: Site, began: Snapshot, slices: list[set[str]]) -> None:
        cycle, took = site.cycle, 0.0
        for keys in slices:
            await asyncio.sleep(took)
            if site not in self._sites or site.cycle is not cycle:
                break
            before = time.monotonic()
            with contained("schedule", site.name):
                site.reviewing.timed(partial(self._review, site, began, keys), resumed=True)
            took = time.monotonic() - before
        self._under_way.discard(site)
        self._just_ended.add(site)
        self._find_next_start(site)
        self._changes.urgent.set()

    def _review(self, site: Site, began: Snapshot, keys: set[str]) -> None:
        """Tell these pods of any new start, and make those ready whose time has come."""
        keys = keys & site.waiting & began.cluster.pending.keys()
        site.ready |= keys & self._resting()
        if keys := keys - site.ready:
            transaction = site.cycle.review(replace(began, assigned=frozenset(keys)))
            self._carry_out(site, transaction)
            park(site, keys, transaction)
            site.ready.update(pod.key for pod in transaction.due)

    def _find_next_start(self, site: Site) -> None:
        parked = map(self._sites.cluster.pending.get, site.waiting - site.ready)
        starts = (pod.hold.until for pod in parked if pod and pod.hold)
        site.next_start = min(starts, default=math.inf)


def _in_slices(pods: Iterable[Pod]) -> list[set[str]]:
    """Their keys, with each gang in one piece."""
    slices: list[set[str]] = [set()]
    for unit in units(pods):
        if len(slices[-1]) >= PODS_AT_ONCE:
            slices.append(set())
        slices[-1].update(pod.key for pod in unit)
    return slices
