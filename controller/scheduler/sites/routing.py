"""Gives each waiting pod to one site, so that two policies never decide for the same pod."""

from collections.abc import Iterable

from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import Site
from policies.model.actions import Wait
from policies.model.cluster import Cluster
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.ledger import Headroom, needs_headroom
from policies.scheduling.filters.fit import could_ever_fit, feasible

# A pod that waits for one of these may have better luck at another site.
BLOCKED = (Wait.UNSCHEDULABLE, Wait.NODE, Wait.ENVELOPE)


class Router:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._homes: dict[str, Site] = {}

    def route(self, keys: Iterable[str]) -> None:
        """Take in pods that have begun to wait, changed, or ceased to wait."""
        pending, choices = self._sites.cluster.pending, self._choices()
        for key in keys:
            home = self._homes.get(key)
            if key not in pending:
                self.forget(key)
            elif home is not None and home in choices:
                home.ready.add(key)
            else:
                self._move(pending[key], _best(pending[key], choices))

    def reconsider(self) -> None:
        """Move blocked pods to where they would get further, and all from a site with no nodes."""
        pending, choices = self._sites.cluster.pending, self._choices()
        for site in self._sites:
            if site not in choices:
                self.route(list(site.waiting))
            elif len(choices) > 1:
                for pod in [pending[key] for key in site.ready if key in pending]:
                    if pod.hold is None or pod.hold.cause in BLOCKED:
                        self._move_if_better(pod, site, choices)

    def forget(self, key: str) -> None:
        if home := self._homes.pop(key, None):
            home.waiting.discard(key)
            home.ready.discard(key)
            home.planning.unplanned.discard(key)

    def _choices(self) -> dict[Site, Snapshot]:
        sites = self._sites
        with_nodes = [site for site in sites if sites.cluster.members(site.name).any()]
        return {site: sites.snapshot(site, ()) for site in with_nodes or [sites.unselected]}

    def _move_if_better(self, pod: Pod, home: Site, choices: dict[Site, Snapshot]) -> None:
        best = _best(pod, choices)
        if _prospects(pod, best, choices[best]) > _prospects(pod, home, choices[home]):
            self._move(pod, best)

    def _move(self, pod: Pod, site: Site) -> None:
        self.forget(pod.key)
        self._homes[pod.key] = site
        site.waiting.add(pod.key)
        site.ready.add(pod.key)
        if pod.may_wait:
            site.planning.unplanned.add(pod.key)
            if site.shadow:
                site.shadow.arrivals.append(pod.key)


def _best(pod: Pod, choices: dict[Site, Snapshot]) -> Site:
    """Of sites with equal prospects, an envelope, and of those the one with most green to spare."""
    if len(choices) == 1:
        return next(iter(choices))
    return max(
        choices,
        key=lambda site: (_prospects(pod, site, choices[site]), site.enforced, site.surplus_watts),
    )


def _prospects(pod: Pod, site: Site, snapshot: Snapshot) -> tuple[bool, ...]:
    """How far a pod would get at a site. Tuples that compare greater are better."""
    cluster: Cluster = snapshot.cluster
    usable = snapshot.members & cluster.available
    room = feasible(pod, cluster, usable)
    ever = bool(room.any() or could_ever_fit(pod, cluster, usable).any())
    # A job that can wait is only timed by an envelope, so it stays in one until its time comes.
    timed = pod.may_wait and site.enforced and ever and (pod.hold is None or bool(room.any()))
    powered = room
    if room.any() and site.policy.keeps_envelope and needs_headroom(pod, snapshot):
        powered = room & Headroom(snapshot).allows(pod)
    at_once = powered & cluster.in_state[NodeState.ON]
    return timed, bool(at_once.any()), bool(powered.any()), bool(room.any()), ever
