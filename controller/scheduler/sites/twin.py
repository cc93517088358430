"""Observe mode's Cluster. It follows the real one, and plays the kubelets and the machines."""

from dataclasses import dataclass, replace

from controller.cache.assumed import Assumed
from policies.framework.disruption import TIGHTEST_FIT, tenants
from policies.model.actions import Action, Evict, PowerOff, SetCap
from policies.model.arrays import Mask
from policies.model.cluster import Cluster
from policies.model.estimator import DAY_SECONDS
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.power.slowing import note_slowed_pods
from policies.scheduling.scheduler import Scheduler

# Past this many jobs that wait, new ones run as they really do. One is given up after a week.
MAX_WAITING, MAX_WAIT_SECONDS = 5000, 7 * DAY_SECONDS
# What the twin decides about a pod. The rest follows the real one.
OWN_FIELDS = (
    "node",
    "started_at",
    "hold",
    "resized_request",
    "resized_limit",
    "work_seconds",
    "work_counted_at",
    "node_speed",
)


@dataclass(slots=True)
class _Run:
    """What a job has really done so far."""

    started_at: float
    seconds: float = 0.0
    cores: float | None = None  # its mean use, if that is measured
    ended: bool = False

    def go_on(self, now: float, cores: float | None) -> None:
        seconds = max(now - self.started_at, self.seconds, 1e-6)
        if cores is not None:
            mean = cores if self.cores is None else self.cores
            self.cores = cores + (mean - cores) * self.seconds / seconds
        self.seconds = seconds


class Twin:
    """Beyond one comparison for each pod and node, a round pays only for those that changed."""

    def __init__(self, real: Snapshot, since: float) -> None:
        self.cluster = Cluster(real.cluster.nodes)
        self.driverless: set[str] = set()  # nodes that are taken to have a driver
        self.assumed: set[str] = set()  # pods that are taken to be under a WorkloadPolicy
        self.evicted: set[str] = set()
        self._since, self._assuming = since, False
        # Nodes that are unneeded from the start go off at once, as Enforce would have had its time.
        self._settling = True
        self._pods: dict[str, Pod] = {}  # the real ones, as last seen
        self._nodes: dict[str, Node] = {}  # likewise
        self._runs: dict[str, _Run] = {}  # by job

    @property
    def is_behind(self) -> bool:
        ended = any(run.ended for run in self._runs.values())
        return bool(ended or self.cluster.pending or self.cluster.in_state[NodeState.BOOTING].any())

    def is_real(self, key: str) -> bool:
        return key in self._pods and key in self.cluster.pods

    def owed_core_seconds(self, now: float) -> float:
        """The work that has really been done, and here not yet."""
        pods = ((self.cluster.pods[key], run) for key, run in self._runs.items())
        return sum(pod.cpu * max(run.seconds - pod.work_done(now), 0.0) for pod, run in pods)

    def follow(self, real: Snapshot, assumed: Assumed | None) -> Snapshot:
        """Take in what has really changed. A pod arrives here when it really starts."""
        cluster, source = self.cluster, real.cluster
        self._follow_nodes(real)
        cluster.disruptions_allowed = source.disruptions_allowed
        cluster.replicas.wanted = source.replicas.wanted
        if cluster.daemons.sets is not source.daemons.sets:
            cluster.set_daemon_sets(source.daemons.sets)
        seen, self._pods = self._pods, {key: pod for key, pod in source.pods.items() if pod.node}
        for key, run in self._runs.items():
            if not run.ended:
                run.go_on(real.now, source.measured_use(key))
                run.ended = key not in self._pods
        for key in seen.keys() - self._pods.keys() - self._runs.keys():
            self._remove(key)
        anew, self._assuming = self._assuming != (assumed is not None), assumed is not None
        for key, pod in self._pods.items():
            if anew or seen.get(key) is not pod:
                known = key in seen and seen[key].uid == pod.uid
                self._take(real, pod, assumed, known)
        self._end_jobs(real.now)
        if source.measures_use or cluster.measures_use:
            use = ((key, self._use(real, key)) for key, pod in cluster.pods.items() if pod.node)
            cluster.record_use({key: cores for key, cores in use if cores is not None})
        note_slowed_pods(cluster, real.now)
        # The meters describe the real nodes, not these.
        readings = replace(real.readings, node_watts={})
        rules = real.envelope.node_power
        rules = replace(rules, idle_after_seconds=0.0) if self._settling else rules
        envelope = replace(real.envelope, node_power=rules)
        snapshot = replace(real, cluster=cluster, envelope=envelope, readings=readings)
        return replace(snapshot, assigned=None, planning=False)

    def place_the_rest(self, snapshot: Snapshot) -> None:
        """Only jobs wait here. Any other pod gets a node, which is on at once if it was off."""
        cluster = self.cluster
        for key, pod in list(cluster.pending.items()):
            if key in self._runs and pod.control is not Control.NONE:
                continue
            real = self._pods.get(key, pod).node or ""
            on = snapshot.usable()
            choices = on & (cluster.by_row({real: 1}) > 0), on, snapshot.members & cluster.available
            if not any(_moved(snapshot, [pod], among) for among in choices):
                cluster.put_pod(pod.bound(real, snapshot.now))
            name = cluster.pods[key].node
            if name in cluster.rows and cluster.node(name).state is not NodeState.ON:
                self._set(cluster.node(name), NodeState.ON, snapshot.now)

    def carry_out(self, snapshot: Snapshot, actions: list[Action]) -> None:
        """Finish the caps, evictions and drains that have been begun."""
        cluster, now = self.cluster, snapshot.now
        self._settling &= snapshot.stale or any(isinstance(each, PowerOff) for each in actions)
        for name in [action.node for action in actions if isinstance(action, SetCap)]:
            cluster.put_node(cluster.node(name).with_cap_confirmed())
        for key in {action.pod for action in actions if isinstance(action, Evict)}:
            self.evicted.add(key)
            cluster.put_pod(cluster.pods[key].successor(now))
        for node in snapshot.nodes(snapshot.members & cluster.in_state[NodeState.DRAINING]):
            leaving = tenants(cluster, node.name)
            paused = [pod for pod in leaving if pod.key in self._runs]
            if not _moved(
                snapshot, [pod for pod in leaving if pod not in paused], snapshot.usable()
            ):
                self._set(node, NodeState.ON, now)
                continue
            for pod in paused:
                cluster.put_pod(pod.successor(now))
            self.evicted.update(pod.key for pod in leaving)
            offs = (*node.recent_power_offs(now), now)
            self._set(replace(node, powered_off_at=offs), NodeState.OFF, now)
        self.place_the_rest(snapshot)

    def _follow_nodes(self, real: Snapshot) -> None:
        cluster, seen = self.cluster, self._nodes
        self._nodes = {node.name: node for node in real.cluster.nodes}
        for name in cluster.rows.keys() - self._nodes.keys():
            if cluster.node(name).envelope == real.envelope.name:
                for pod in tenants(cluster, name):
                    cluster.put_pod(pod.successor(real.now))
            cluster.remove_node(name)
        for name, node in self._nodes.items():
            if seen.get(name) is not node:
                self.driverless.discard(name)
                here = node.envelope == real.envelope.name
                cluster.put_node(self._own(node, seen.get(name)) if here else node)
        snapshot = replace(real, cluster=cluster)
        for node in snapshot.nodes(snapshot.members & cluster.in_state[NodeState.BOOTING]):
            if node.ready_at(real.now) <= real.now:
                self._set(node, NodeState.ON, real.now)

    def _own(self, node: Node, before: Node | None) -> Node:
        """One of the site's nodes, in the state that it has here."""
        if node.stays_on is not None and node.stays_on.why is Why.NO_DRIVER:
            self.driverless.add(node.name)
            node = replace(node, stays_on=None)
        if before is None or before.envelope != node.envelope or node.stays_on or node.unavailable:
            return replace(node, state=NodeState.ON)
        own = self.cluster.node(node.name)
        node = replace(node, cap=node.cap and (own.cap or node.cap))
        return replace(
            node, state=own.state, state_since=own.state_since, powered_off_at=own.powered_off_at
        )

    def _take(self, real: Snapshot, source: Pod, assumed: Assumed | None, known: bool) -> None:
        cluster, key, here = self.cluster, source.key, real.runs_here(source)
        if not known:
            self._remove(key)
        if source.daemon or not here:
            cluster.put_pod(source)
            return
        pod = assumed(source) if assumed else source
        (self.assumed.discard if pod is source else self.assumed.add)(key)
        started_at = real.now if pod.started_at is None else pod.started_at
        new = not known and started_at >= self._since
        if pod.is_batch and pod.control is not Control.NONE and not known:
            self._runs[key] = _Run(started_at)
            self._runs[key].go_on(real.now, real.cluster.measured_use(key))
            new &= len(cluster.pending) < MAX_WAITING
            pod = replace(pod, work_seconds=0.0, work_counted_at=None)
        if key in self._runs:
            # Its Job's later pods arrive by themselves, and any wait so far was not Wattshed's.
            not_before = max(pod.not_before, started_at)
            pod = replace(pod, runs_after=0.0, not_before=not_before, terminating=False)
        if known:
            own = cluster.pods[key]
            pod = replace(pod, **{name: getattr(own, name) for name in OWN_FIELDS})
            if pod.min_cpu is None:
                pod = replace(pod, resized_request=None, resized_limit=None)
        elif new or (pod.node in cluster.rows and cluster.node(pod.node).is_down):
            pod = replace(pod.successor(started_at), hold=None)
        cluster.put_pod(pod)

    def _end_jobs(self, now: float) -> None:
        for key, run in list(self._runs.items()):
            pod = self.cluster.pods[key]
            stuck = pod.node is None and now - run.started_at > MAX_WAIT_SECONDS
            if run.ended and (stuck or pod.work_done(now) >= run.seconds - 1e-3):
                self._remove(key)

    def _use(self, real: Snapshot, key: str) -> float | None:
        run = self._runs.get(key)
        return run.cores if run else real.cluster.measured_use(key)

    def _remove(self, key: str) -> None:
        self.cluster.remove_pod(key)
        self._runs.pop(key, None)
        self.assumed.discard(key)
        self.evicted.discard(key)

    def _set(self, node: Node, state: NodeState, now: float) -> None:
        self.cluster.put_node(replace(node, state=state, state_since=now))


def _moved(snapshot: Snapshot, pods: list[Pod], among: Mask) -> bool:
    with snapshot.cluster.what_if() as keep:
        if Scheduler(TIGHTEST_FIT, snapshot).reschedule(pods, among) is not None:
            return False
        keep()
    return True
