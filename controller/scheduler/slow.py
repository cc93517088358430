"""Planning and tending. Each runs in a thread on a copy of the Cluster, one at a time for a site.

What tending decides is proposed again to the live Cluster, so the guard has the last word on
the present, not on the moment of the copy.
"""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from controller import metrics
from controller.background import in_thread
from controller.cache.changes import Changes
from controller.cache.pod_cache import PodView
from controller.kube.events import Events, Subject
from controller.kube.resources import NODES, PODS
from controller.nodepower.control import PowerControl
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.releasing import nodes_to_release, release_pods
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.planning import Planning
from controller.scheduler.sites.site import Findings, Site
from policies.cycle import reconcile
from policies.framework.transaction import Transaction
from policies.model.actions import Action, Bind, Evict, Hold, PowerOff, PowerOn, Resize
from policies.model.cluster import Cluster
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import envelope_watts

log = logging.getLogger(__name__)

WOULD = {
    Hold: "WouldHold",
    Resize: "WouldResize",
    Evict: "WouldEvict",
    PowerOn: "WouldPowerOn",
    PowerOff: "WouldPowerOff",
}


class SlowPath:
    def __init__(
        self,
        sites: Sites,
        pods: PodView,
        changes: Changes,
        dispatcher: Dispatcher,
        power: PowerControl,
        events: Events,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._sites, self._pods, self._changes = sites, pods, changes
        self._dispatcher, self._power, self._events, self._tasks = dispatcher, power, events, tasks
        self._tending: set[Site] = set()

    def plan(self, site: Site) -> None:
        """Begin a plan if one is due."""
        planning, snapshot = site.planning, self._sites.snapshot(site)
        try:
            if planning.is_due(site.policy, snapshot):
                copy = replace(snapshot, cluster=snapshot.cluster.copy(), plan=planning.begin())
                self._tasks.create_task(self._solve(site, planning, site.policy, copy))
        except Exception as error:
            planning.finish(None)
            self.note_error(site, "plan", error)

    def reconcile(self, site: Site) -> None:
        """Begin tending if it is due."""
        if site in self._tending or not self._sites.cluster.members(site.name).any():
            return
        snapshot = self._sites.snapshot(site)
        for node in nodes_to_release(site, snapshot):
            self._power.release(node)
        allowed = envelope_watts(snapshot)
        if allowed != site.allowed_watts:
            site.allowed_watts = allowed
            site.tending.hurry()
        # While pods wait, time itself is news: a node may have to be woken ahead of a start.
        if site.tending.due(snapshot.now if site.waiting else self._changes.count):
            self._tending.add(site)
            self._tasks.create_task(self._tend(site))

    def note_error(self, site: Site, step: str, error: Exception | None) -> None:
        if error is None:
            site.errors.pop(step, None)
            return
        text = f"{type(error).__name__}: {error}"[:300]
        if step not in site.errors:
            log.error("the policy of %s failed to %s", site.name, step, exc_info=error)
        site.errors[step] = text
        metrics.POLICY_ERRORS.labels(metrics.label(site.name), step).inc()

    async def _solve(self, site: Site, planning: Planning, policy: Policy, copy: Snapshot) -> None:
        assert policy.planner is not None
        plan, failure = None, None
        try:
            with metrics.STEP_SECONDS.labels("plan").time():
                plan = await in_thread(partial(policy.planner, copy))
        except Exception as error:
            failure = error
        planning.finish(plan)
        self.note_error(site, "plan", failure)
        site.placing.hurry()
        self._changes.hurry()

    async def _tend(self, site: Site) -> None:
        policy, shadow = site.policy, site.shadow
        snapshot = self._sites.snapshot(site)
        copy = replace(snapshot, cluster=snapshot.cluster.copy())
        work = partial(shadow.look, copy) if shadow else partial(reconcile, policy, copy)
        try:
            with metrics.STEP_SECONDS.labels("tend").time():
                transaction = await in_thread(partial(site.tending.timed, work))
        except Exception as error:
            transaction = Transaction(copy, error=error)
        finally:
            self._tending.discard(site)
        if site in self._sites and site.policy is policy and site.shadow is shadow:
            self._conclude(site, transaction)

    def _conclude(self, site: Site, transaction: Transaction) -> None:
        self.note_error(site, "tend", transaction.error)
        live, resting = Transaction(self._sites.snapshot(site)), self._dispatcher.resting()
        for action in transaction.actions:
            if site.shadow:
                self._say_would(action, transaction.snapshot.cluster)
            elif _still_apt(action, transaction.snapshot.cluster, live.snapshot.cluster, resting):
                live.propose(action)
        release_pods(site, live, self._pods.resized - resting)
        for action in live.actions:
            self._dispatcher.submit(action)
            if isinstance(action, Bind):
                self._changes.pods.add(action.pod)
        if live.actions:
            self._changes.hurry()
        pods = live.snapshot.cluster.pods
        for key in (transaction.at_risk.keys() - site.findings.at_risk.keys()) & pods.keys():
            subject = Subject(PODS, key, pods[key].uid)
            self._events.warning(subject, "DueDateAtRisk", transaction.at_risk[key])
        site.findings = Findings(
            transaction.kept_on, transaction.at_risk, transaction.over_envelope
        )

    def _say_would(self, action: Action, cluster: Cluster) -> None:
        if isinstance(action, PowerOn | PowerOff):
            subject = Subject(NODES, action.node, action.node)
        else:
            subject = Subject(PODS, action.pod, cluster.pods[action.pod].uid)
        message = f"Observe mode, so nothing was done. Under Enforce: {action.reason}"
        self._events.normal(subject, WOULD[type(action)], message)


def _still_apt(action: Action, then: Cluster, now: Cluster, resting: set[str]) -> bool:
    """Whether an action is about the same thing as when it was decided, which no guard knows."""
    if isinstance(action, PowerOn):
        return True
    if isinstance(action, PowerOff):
        known = {pod.key for pod in then.pods_on(action.node)}
        return all(pod.key in known for pod in now.pods_on(action.node))
    pod = now.pods.get(action.pod)
    return pod is not None and pod.uid == then.pods[pod.key].uid and pod.key not in resting
