"""Observe mode: the spec's policy runs on a copy of the cluster, in which its decisions came true.

Each round lays the earlier decisions over a fresh copy and lets the policy go on from there.
Jobs that it would have held stay where they really run, so the saving counts only sizing,
packing and power-off, and none of the time shifting.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from controller.api.status import Observation
from policies.cycle import Cycle
from policies.framework.disruption import TIGHTEST_FIT, tenants
from policies.framework.transaction import Transaction
from policies.model.actions import (
    Action,
    Bind,
    Evict,
    Hold,
    PowerOff,
    PowerOn,
    Resize,
    SetCap,
    Wait,
)
from policies.model.arrays import Mask
from policies.model.node import Cap, NodeState
from policies.model.plan import Plan
from policies.model.pod import Pod
from policies.model.reasons import Reason
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger
from policies.scheduling.scheduler import Scheduler


@dataclass
class Shadow:
    cycle: Cycle
    arrivals: deque[str] = field(default_factory=deque)  # jobs that could wait; fed by the loop
    observation: Observation | None = None
    plan: Plan | None = None
    off: dict[str, Reason] = field(default_factory=dict)  # by node, why
    _too_new: set[str] = field(default_factory=set)  # arrived after this round's copy was made
    _held: dict[str, Hold] = field(default_factory=dict)
    _resized: dict[str, Resize] = field(default_factory=dict)
    _moved: dict[str, str] = field(default_factory=dict)  # by pod, its node
    _paused: set[str] = field(default_factory=set)
    _caps: dict[str, Cap] = field(default_factory=dict)  # by node

    def look(self, snapshot: Snapshot) -> Transaction:
        """One round, which changes the Snapshot's Cluster. Returns only what is new."""
        ledger = Ledger(snapshot)
        actual = ledger.modelled_watts
        holds = self._time_arrivals(snapshot)
        self._replay(snapshot)
        # The meters describe the real nodes, not these.
        readings = replace(snapshot.readings, node_watts={})
        transaction = self.cycle.reconcile(replace(snapshot, readings=readings, plan=self.plan))
        news = [each for each in transaction.actions if self._take(each, snapshot)]
        transaction.groups = [(each,) for each in (*holds, *news)]
        self.observation = Observation(
            nodes_off=len(self.off),
            pods_held=len(self._held),
            pods_resized=len(self._resized),
            pods_evicted=len(self._moved.keys() | self._paused),
            saved_watts=round(actual - ledger.modelled_watts, 1),
        )
        return transaction

    def _time_arrivals(self, snapshot: Snapshot) -> list[Hold]:
        """What the policy would have said to the new jobs, with the held ones still waiting."""
        cluster, now = snapshot.cluster, snapshot.now
        self._held = {key: hold for key, hold in self._held.items() if _lasts(hold, snapshot)}
        arrived = {self.arrivals.popleft() for _ in range(len(self.arrivals))}
        new = (arrived | self._too_new) & cluster.pods.keys()
        self._too_new = arrived - new
        # The pods of a gang that came first may have started by now, but it is timed as a whole.
        gangs = {gang.name for key in new if (gang := cluster.pods[key].gang)}
        new |= {key for name in gangs for key in cluster.gangs.keys(name)}
        if not new and (self.plan is None or now < self.plan.expires_at):
            return []
        waiting = frozenset((new | self._held.keys()) & cluster.pods.keys())
        with cluster.what_if():
            for key in waiting:
                cluster.put_pod(replace(cluster.pods[key].successor(now), hold=None))
            trial = replace(snapshot, assigned=waiting, plan=None, planning=False)
            planner = self.cycle.policy.planner
            self.plan = planner(trial) if planner else None
            actions = self.cycle.place(replace(trial, plan=self.plan)).actions
        holds = [
            each
            for each in actions
            if isinstance(each, Hold) and each.cause in (Wait.GREEN_POWER, Wait.ENVELOPE)
        ]
        self._held |= {hold.pod: hold for hold in holds}
        return [hold for hold in holds if hold.pod in new]

    def _replay(self, snapshot: Snapshot) -> None:
        cluster, now = snapshot.cluster, snapshot.now
        self._paused &= cluster.pods.keys()
        self._resized = {key: each for key, each in self._resized.items() if key in cluster.pods}
        for key, resize in self._resized.items():
            cluster.put_pod(cluster.pods[key].resized(resize.cpu_request, resize.cpu_limit, now))
        self.off = {name: why for name, why in self.off.items() if name in cluster.rows}
        for name in self.off:
            self._set_state(snapshot, name, NodeState.OFF)
        consenting = (node.name for node in snapshot.nodes(snapshot.members) if node.cap)
        self._caps = {name: self._caps[name] for name in consenting if name in self._caps}
        for name, cap in self._caps.items():
            cluster.put_node(replace(cluster.node(name), cap=cap))
        moved, self._moved = self._moved, {}
        for key, name in moved.items():
            if key in cluster.pods and name in cluster.rows:
                that_node = np.arange(len(cluster.nodes)) == cluster.rows[name]
                self._move(snapshot, [cluster.pods[key]], that_node & snapshot.usable())
        for name in list(self.off):
            if not self._move(snapshot, tenants(cluster, name), snapshot.usable()):
                del self.off[name]  # it would have been woken for these pods
                self._set_state(snapshot, name, NodeState.ON)

    def _take(self, action: Action, snapshot: Snapshot) -> bool:
        """Remember a new action, and complete its effect. Returns whether it is news."""
        cluster = snapshot.cluster
        match action:
            case PowerOff(node=name):
                self._move(snapshot, tenants(cluster, name), snapshot.usable())
                self._set_state(snapshot, name, NodeState.OFF)
                self.off[name] = action.reason
            case PowerOn(node=name):
                self._set_state(snapshot, name, NodeState.ON)
                self.off.pop(name, None)
            case SetCap(node=name) if cap := cluster.node(name).cap:
                self._caps[name] = replace(cap, in_force=cap.watts)
                cluster.put_node(replace(cluster.node(name), cap=self._caps[name]))
                if math.isinf(cap.watts):
                    del self._caps[name]
            case Bind():
                return False
            case Resize(pod=key):
                self._resized[key] = action
                if cluster.pods[key].resized_request is None and not cluster.pods[key].throttled:
                    del self._resized[key]
            case Evict(pod=key) if cluster.pods[key].is_batch:
                news = key not in self._paused
                self._paused.add(key)
                return news
            case Evict(pod=key):
                elsewhere = snapshot.usable()
                elsewhere[cluster.rows[cluster.pods[key].node or ""]] = False
                self._move(snapshot, [cluster.pods[key]], elsewhere)
        return True

    def _move(self, snapshot: Snapshot, pods: list[Pod], among: Mask) -> bool:
        cluster = snapshot.cluster
        with cluster.what_if() as keep:
            if Scheduler(TIGHTEST_FIT, snapshot).reschedule(pods, among) is not None:
                return False
            keep()
        self._moved |= {pod.key: cluster.pods[pod.key].node or "" for pod in pods}
        return True

    @staticmethod
    def _set_state(snapshot: Snapshot, name: str, state: NodeState) -> None:
        snapshot.cluster.put_node(replace(snapshot.cluster.node(name), state=state))


def _lasts(hold: Hold, snapshot: Snapshot) -> bool:
    """A hold with no end is counted for as long as the job really runs."""
    return (
        hold.pod in snapshot.cluster.pods if math.isinf(hold.until) else snapshot.now < hold.until
    )
