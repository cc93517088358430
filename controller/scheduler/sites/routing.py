"""Gives each waiting pod to one site, so that two policies never decide for the same pod."""

from collections.abc import Hashable, Iterable
from functools import cache
from itertools import islice
from typing import NamedTuple

from controller.background import contained
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import Site
from policies.cycle import FALLBACK
from policies.model.actions import Wait
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.scheduling.filters.fit import could_ever_fit, feasible
from policies.scheduling.scheduler import Scheduler, Unplaced

# A pod that waits for one of these may have better luck at another site.
BLOCKED = (Wait.UNSCHEDULABLE, Wait.NODE, Wait.ENVELOPE)
# Blocked pods are compared across the sites in turn, this many in a tick, so that a backlog costs
# the event loop no more than a few pods do.
PODS_PER_TICK = 64


class Prospects(NamedTuple):
    """How far a pod would get at a site. Those that compare greater are better."""

    timed: bool  # an envelope would choose its start
    starts_at_once: bool
    has_power: bool
    has_room: bool
    could_ever_fit: bool


class SiteRanking:
    """Compares the sites as they are now. Pods that ask for the same share one answer."""

    def __init__(self, sites: Sites) -> None:
        with_nodes = [site for site in sites if sites.cluster.members(site.name).any()]
        self.sites = with_nodes or [sites.unselected]
        self._cluster = sites.cluster
        self._snapshot = cache(lambda site: sites.snapshot(site, ()))
        self._admission = cache(lambda site: Scheduler(site.policy, self._snapshot(site)).admission)
        self._answers: dict[Hashable, dict[Site, Prospects]] = {}

    def best(self, pod: Pod, home: Site | None = None) -> Site:
        """Of sites with equal prospects: its home, an envelope, the most green power to spare."""
        if len(self.sites) > 1:
            with contained("route", pod.key):
                at = self._prospects(pod)
                return max(
                    at, key=lambda site: (at[site], site is home, site.enforced, site.surplus_watts)
                )
        return home or self.sites[0]

    def _prospects(self, pod: Pod) -> dict[Site, Prospects]:
        asked = pod.cpu_request, pod.peak_cpu, pod.memory_bytes, *pod.extended.items()
        standing = pod.priority, pod.is_batch, pod.may_wait, pod.run_now, pod.hold is None
        flexibility = pod.estimate_seconds, pod.interruptible, pod.min_cpu, pod.allow_over_limit
        avoided_by = tuple(self._cluster.holdings.anti_affinities.selecting(pod))
        shape = pod.gang or (asked, standing, flexibility, pod.constraints, avoided_by)
        if shape not in self._answers:
            self._answers[shape] = {site: self._prospects_at(site, pod) for site in self.sites}
        return self._answers[shape]

    def _prospects_at(self, site: Site, pod: Pod) -> Prospects:
        cluster, snapshot = self._cluster, self._snapshot(site)
        usable = snapshot.members & cluster.available
        powered = room = feasible(pod, cluster, usable)
        has_room = bool(room.any())
        ever = has_room or bool(could_ever_fit(pod, cluster, usable).any())
        if has_room and (admission := self._admission(site)) and admission.must_fit(pod):
            powered = room & admission.allows(pod)
        if pod.gang and has_room and pod.control is not Control.NONE:
            has_room = _starts_whole(pod, FALLBACK, snapshot)
            powered = powered & (has_room and _starts_whole(pod, site.policy, snapshot))
        return Prospects(
            # A job that can wait stays in an envelope until its time comes.
            timed=pod.may_wait and site.enforced and ever and (pod.hold is None or has_room),
            starts_at_once=bool((powered & cluster.in_state[NodeState.ON]).any()),
            has_power=bool(powered.any()),
            has_room=has_room,
            could_ever_fit=ever,
        )


def _is_blocked(pod: Pod) -> bool:
    return pod.hold is None or pod.hold.cause in BLOCKED


def _starts_whole(member: Pod, policy: Policy, snapshot: Snapshot) -> bool:
    return not isinstance(Scheduler(policy, snapshot).schedule_unit(member), Unplaced)


class Router:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._homes: dict[str, Site] = {}  # the pod that was compared longest ago comes first

    def route(self, keys: Iterable[str]) -> None:
        """Take in pods that have begun to wait, changed, or ceased to wait."""
        pending, ranking = self._sites.cluster.pending, SiteRanking(self._sites)
        for key in keys:
            home = self._homes.get(key)
            if key not in pending:
                self.forget(key)
            elif home is not None and home in ranking.sites:
                home.ready.add(key)
            else:
                pod = pending[key]
                self._move(pod, self._home_of_gang(pod, ranking) or ranking.best(pod))

    def reconsider(self) -> None:
        """Move blocked pods to where they would get further, and all from a site with no nodes."""
        ranking = SiteRanking(self._sites)
        for site in self._sites:
            if site.waiting and site not in ranking.sites:
                self.route(list(site.waiting))
        if len(ranking.sites) > 1:
            self._move_blocked(ranking)

    def forget(self, key: str) -> None:
        if home := self._homes.pop(key, None):
            home.waiting.discard(key)
            home.ready.discard(key)
            home.planning.unplanned.discard(key)

    def _move_blocked(self, ranking: SiteRanking) -> None:
        """Services have turns of their own, so that they do not queue behind a backlog of jobs."""
        pending = self._sites.cluster.pending
        ready = set[str]().union(*(site.ready for site in self._sites)) & pending.keys()
        for jobs in (False, True) if ready else ():
            waiting = (pending[key] for key in self._homes if key in ready)
            blocked = (pod for pod in waiting if pod.is_batch is jobs and _is_blocked(pod))
            for pod in list(islice(blocked, PODS_PER_TICK)):
                home = self._homes[pod.key] = self._homes.pop(pod.key)
                if (best := ranking.best(pod, home)) is not home:
                    for member in self._sites.cluster.gangs.waiting(pod):
                        self._move(member, best)

    def _home_of_gang(self, pod: Pod, ranking: SiteRanking) -> Site | None:
        """A gang's members wait at one site, which places all of them."""
        members = self._sites.cluster.gangs.keys(pod.gang.name) if pod.gang else ()
        homes = (self._homes.get(member) for member in members)
        return next((home for home in homes if home in ranking.sites), None)

    def _move(self, pod: Pod, site: Site) -> None:
        self.forget(pod.key)
        self._homes[pod.key] = site
        site.waiting.add(pod.key)
        site.ready.add(pod.key)
        if pod.may_wait:
            site.planning.unplanned.add(pod.key)
