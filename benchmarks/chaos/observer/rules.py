"""What must never happen, and what must be true once the faults have stopped."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.chaos.observer.facts import (
    AGENT_DOWN,
    HOPELESS,
    LEAST_CAP_WATTS,
    NEXT_TO_GO,
    Budget,
    Node,
    Pod,
)
from benchmarks.chaos.observer.units import harm_to_workloads

ROUNDING = 1e-6
START_UP_SECONDS = 900  # the profile's default


@dataclass
class Verdict:
    violations: list[str] = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)  # a run in which nothing happened proves nothing


def judge(changes):
    replay = _Replay()
    for revision, uid, new in changes:
        old = replay.objects.pop(uid, None)
        if new is not None:
            replay.objects[uid] = new
        if isinstance(new, Pod | Node):
            check = replay.pod_changed if isinstance(new, Pod) else replay.node_changed
            replay.verdict.violations += [f"at {revision}: {each}" for each in check(old, new)]
    replay.verdict.violations += harm_to_workloads(changes, replay.verdict.seen)
    return replay.verdict


class _Replay:
    def __init__(self):
        self.objects, self.verdict = {}, Verdict()
        self._allocatable = {}  # by name, as a pod can be bound to a node that has been deleted
        self._starting = set()  # nodes that were tainted while off, until their next drain

    def node_changed(self, old, node):
        self._allocatable[node.name] = node.allocatable
        if old and old.cordoned and node.cordoned_by_admin and not node.cordoned:
            yield f"the admin's cordon of {node.name} was lifted"
        if old:
            yield from self._against_its_template(old, node)
        if old and node.cap != old.cap:
            self.verdict.seen["caps"] += node.cap < old.cap
            if not LEAST_CAP_WATTS <= node.cap <= node.own_cap:
                allowed = f"{LEAST_CAP_WATTS} to {node.own_cap:g} W"
                yield f"the cap of {node.name} was set to {node.cap:g} W, outside {allowed}"
        if old and old.powered and not node.powered:
            self.verdict.seen["power-offs"] += 1
            if node.must_stay_on:
                yield f"{node.name} was powered off, though it must stay on"
            for pod in self._pods_on(node.name):
                if not pod.daemon:
                    yield f"{node.name} was powered off under {pod.name}"

    def pod_changed(self, old, pod):
        seen, was_placed = self.verdict.seen, old is not None and old.node is not None
        if pod.node and pod.alive and (not was_placed or _grew(old, pod)):
            seen["bindings"] += not was_placed
            yield from self._overcommitted(pod)
        if pod.rejected and not (old and old.rejected):
            yield f"{pod.node} was overcommitted, so its kubelet rejected {pod.name}"
        if old is None:
            seen["pods gated by the webhook"] += pod.gated_by_webhook
            return
        seen["throttles"] += pod.cpu_limit < old.cpu_limit
        seen["gates lifted"] += old.gated and not pod.gated
        if pod.evicted and not old.evicted and old.alive:
            seen["evictions"] += 1
            if pod.protected:
                yield f"{pod.name} was evicted, though it is protected"
            if old.serving:
                yield from self._broken_budgets(pod)
            if old.serving and pod.replicas:
                yield from self._out_of_turn(pod)

    def _against_its_template(self, old, node):
        seen = self.verdict.seen
        seen["nodes marked next to go"] += NEXT_TO_GO in node.taints - old.taints
        if AGENT_DOWN in node.taints - old.taints:
            self._starting.add(node.name)
        if node.step == old.step:
            return
        if node.step == "booting" and f"/{HOPELESS} " in node.reason:
            yield f"{node.name} was woken for a pod that does not fit beside its DaemonSet"
        if node.name not in self._starting:
            return
        seen["wakes with an agent down"] += node.step == "booting" and AGENT_DOWN in node.taints
        if node.step == "draining":
            self._starting.remove(node.name)
            # By the operator's own clock, which may have been stepped.
            if AGENT_DOWN in node.taints and abs(node.since - old.since) < START_UP_SECONDS:
                yield f"{node.name} was drained while it was still starting up"

    def _out_of_turn(self, pod):
        """Only services that are never scaled are judged, as only their size is beyond doubt."""
        self.verdict.seen["replicas moved"] += 1
        if (serving := self._serving(pod.app)) < pod.replicas - 1:
            yield f"{pod.name} was evicted out of turn: {serving} of {pod.replicas} replicas left"

    def _serving(self, app):
        peers = [each for each in _all(Pod, self.objects) if each.app == app]
        return sum(each.serving and not each.evicted for each in peers)

    def _overcommitted(self, pod):
        for resource, allocatable in self._allocatable.get(pod.node, {}).items():
            requested = sum(each.requests.get(resource, 0) for each in self._pods_on(pod.node))
            if pod.requests.get(resource) and requested > allocatable + ROUNDING:
                amounts = f"{requested:g} of {allocatable:g} {resource}"
                yield f"{pod.node} was overcommitted by {pod.name}: {amounts}"

    def _broken_budgets(self, pod):
        serving = self._serving(pod.app)
        for budget in _all(Budget, self.objects):
            if budget.app == pod.app and serving < budget.min_available:
                yield f"budget {budget.name} was broken by evicting {pod.name}: {serving} left"

    def _pods_on(self, node):
        return [pod for pod in _all(Pod, self.objects) if pod.node == node and pod.alive]


def unsettled(objects, may_be_off):
    """Yields what is still amiss. No pod of a run declares a CPU limit of its own."""
    nodes = {node.name: node for node in _all(Node, objects)}
    for node in nodes.values():
        if not node.powered and not (may_be_off and node.cordoned):
            yield f"{node.name} is off"
        elif node.powered and node.cordoned and not node.cordoned_by_admin:
            yield f"{node.name} is cordoned"
        elif node.powered and not node.ready:
            yield f"{node.name} is not Ready"
        elif NEXT_TO_GO in node.taints and not may_be_off:
            yield f"{node.name} is tainted as the next to go"
        elif node.cap < node.own_cap and not may_be_off:  # under an envelope it stands five minutes
            yield f"{node.name} is still capped"
    yield from _unsettled_pods(objects, nodes)


def _unsettled_pods(objects, nodes):
    for pod in _all(Pod, objects):
        node = nodes.get(pod.node)
        if pod.daemon or not pod.alive or pod.name == HOPELESS:
            continue
        if pod.gated:
            yield f"{pod.name} is gated"
        elif pod.phase == "Pending":
            yield f"{pod.name} is pending"
        elif node and pod.cpu_limit < node.allocatable["cpu"]:
            yield f"{pod.name} is throttled"


def _grew(old, pod):
    return any(amount > old.requests.get(resource, 0) for resource, amount in pod.requests.items())


def _all(kind, objects):
    return [each for each in objects.values() if isinstance(each, kind)]
