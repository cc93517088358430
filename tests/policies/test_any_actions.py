"""Whatever is proposed, in whatever order, the guard and the ledger keep their promises.

The expected draw is worked out here from the pods alone: 100 W a node and 10 W a core, up to
the highest cap that may be in force.
"""

import math
import random
from dataclasses import replace

import pytest

from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Resize, SetCap
from policies.model.envelope import Curtailment, NodePower
from policies.model.node import Cap, NodeState
from policies.model.reasons import Why
from policies.power.ledger import Ledger
from tests.policies.sites import job, node, service, site

STEPS, LIMIT_WATTS, LEAST_CAP_WATTS = 420, 750, 140
WINDOW = Curtailment(start=300, end=380, limit_watts=500)
# The second has an admin's own cap, and the last does not consent to one.
CAPS = (Cap(LEAST_CAP_WATTS), Cap(LEAST_CAP_WATTS, own_watts=200), Cap(LEAST_CAP_WATTS), None)
FIXED_WATTS = {NodeState.OFF: 0, NodeState.STOPPING: 0, NodeState.BOOTING: 150}
AFTER = {
    NodeState.BOOTING: NodeState.ON,
    NodeState.DRAINING: NodeState.STOPPING,
    NodeState.STOPPING: NodeState.OFF,
}


def true_watts(cluster):
    watts = 0
    for each in cluster.nodes:
        pods = [pod for pod in cluster.pods.values() if pod.node == each.name]
        cores = sum(min(pod.cpu, pod.limit_in_force or pod.cpu_limit) for pod in pods)
        cap = each.cap or Cap(0)
        most = min(max(cap.watts, cap.in_force), cap.own_watts)
        watts += FIXED_WATTS.get(each.state, min(100 + 10 * min(cores, each.cpu), most))
    return watts


def any_action(draw, cluster):
    key, name = draw.choice(sorted(cluster.pods)), draw.choice(cluster.nodes).name
    cores = draw.choice((0.5, 1, 2, 4, 8))
    resize = Resize(key, cores, draw.choice((cores, math.inf)), "")
    cap = SetCap(name, draw.choice((110, LEAST_CAP_WATTS, 150, 180, math.inf)), Why.STALE())
    switches = PowerOn(name, ""), PowerOff(name, "")
    return draw.choice([*[Bind(key, name, ""), resize] * 3, cap, cap, Evict(key, ""), *switches])


def may_pass_the_limit(action, pods, curtailed):
    if isinstance(action, Bind):
        return not pods[action.pod].is_batch or (pods[action.pod].run_now and not curtailed)
    return False


def let_time_pass(draw, cluster, now):
    """Some kubelets and BMCs do as they were asked. The others are slow."""
    for pod in list(cluster.pods.values()):
        if pod.terminating and draw.random() < 0.3:
            cluster.put_pod(pod.successor(now))
        elif pod.limit_in_force and draw.random() < 0.3:
            cluster.put_pod(replace(pod, limit_in_force=None))
    for each in list(cluster.nodes):
        if each.state in AFTER and not cluster.pods_on(each.name) and draw.random() < 0.3:
            cluster.put_node(replace(each, state=AFTER[each.state]))
        elif each.cap and draw.random() < 0.3:
            cluster.put_node(replace(each, cap=replace(each.cap, in_force=each.cap.watts)))


def any_site(draw):
    pods = []
    for index in range(14):
        consent = {"min_cpu": draw.choice((None, 1)), "interruptible": index % 2 == 0}
        kind = job if index > 1 else service
        pods.append(kind(f"p{index}", draw.choice((2, 4, 8)), run_now=index > 9, **consent))
    nodes = [node(f"n{index}", cap=cap) for index, cap in enumerate(CAPS)]
    rules = {"node_power": NodePower(min_on=0, max_draining=1), "limit": LIMIT_WATTS}
    return site(pods, nodes, curtailments=(WINDOW,), **rules)


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_groups_overfills_a_node_or_passes_a_limit(seed):
    start = any_site(draw := random.Random(seed))
    cluster, refusals = start.cluster, set()
    for now in range(STEPS):
        snapshot, before, drawn = replace(start, now=now), dict(cluster.pods), true_watts(cluster)
        nodes, curtailed = list(cluster.nodes), WINDOW.start <= now < WINDOW.end
        group = [any_action(draw, cluster) for _ in range(draw.choice((1, 1, 1, 2)))]
        transaction = Transaction(snapshot, keeps_envelope=True)
        if not transaction.propose(*group):
            assert (cluster.pods, cluster.nodes, true_watts(cluster)) == (before, nodes, drawn)
            refusals.add(transaction.last_refusal.why)
        elif true_watts(cluster) > drawn:
            exempt = any(may_pass_the_limit(each, before, curtailed) for each in group)
            limit = WINDOW.limit_watts if curtailed else LIMIT_WATTS
            assert exempt or true_watts(cluster) <= limit
        for key, pod in list(cluster.pods.items()):
            old = before[key]
            assert pod.cpu_request >= (pod.min_cpu or pod.cpu)
            assert not pod.terminating or pod.interruptible or not pod.is_batch
            if old.node and pod.cpu_limit < old.cpu_limit:
                cluster.put_pod(replace(pod, limit_in_force=old.limit_in_force or old.cpu_limit))
        for each in cluster.nodes:
            assert sum(pod.cpu_request for pod in cluster.pods_on(each.name)) <= each.cpu
            assert each.cap is None or each.cap.watts >= LEAST_CAP_WATTS
        assert Ledger(snapshot).drawn_watts == pytest.approx(true_watts(cluster))
        let_time_pass(draw, cluster, now)
    assert refusals >= {Why.NO_HEADROOM, Why.CAP_TOO_LOW, Why.NO_CAP_CONSENT}
