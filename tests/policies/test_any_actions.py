"""Whatever is proposed, in whatever order, the guard and the ledger keep their promises.

The expected draw is worked out here from the pods alone: 100 W a node and 10 W a core.
"""

import math
import random
from dataclasses import replace

import pytest

from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Resize
from policies.model.envelope import Curtailment, NodePower
from policies.model.node import NodeState
from policies.power.ledger import Ledger
from tests.policies.sites import job, service, site

NODES, STEPS = 4, 250
FIXED_WATTS = {NodeState.OFF: 0, NodeState.STOPPING: 0, NodeState.BOOTING: 150}
AFTER = {
    NodeState.BOOTING: NodeState.ON,
    NodeState.DRAINING: NodeState.STOPPING,
    NodeState.STOPPING: NodeState.OFF,
}


def true_watts(cluster):
    watts = 0
    for node in cluster.nodes:
        pods = [pod for pod in cluster.pods.values() if pod.node == node.name]
        cores = sum(min(pod.cpu, pod.limit_in_force or pod.cpu_limit) for pod in pods)
        watts += FIXED_WATTS.get(node.state, 100 + 10 * min(cores, node.cpu))
    return watts


def any_action(draw, cluster):
    key, node = draw.choice(sorted(cluster.pods)), draw.choice(cluster.nodes).name
    cores = draw.choice((0.5, 1, 2, 4, 8))
    resize = Resize(key, cores, draw.choice((cores, math.inf)), "")
    return draw.choice(
        [*[Bind(key, node, ""), resize] * 3, Evict(key, ""), PowerOn(node, ""), PowerOff(node, "")]
    )


def let_time_pass(draw, cluster, now):
    """Some kubelets and BMCs do as they were asked. The others are slow."""
    for pod in list(cluster.pods.values()):
        if pod.terminating and draw.random() < 0.3:
            cluster.put_pod(pod.successor(now))
        elif pod.limit_in_force and draw.random() < 0.3:
            cluster.put_pod(replace(pod, limit_in_force=None))
    for node in list(cluster.nodes):
        if node.state in AFTER and not cluster.pods_on(node.name) and draw.random() < 0.3:
            cluster.put_node(replace(node, state=AFTER[node.state]))


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_groups_overfills_a_node_or_passes_the_limit(seed):
    draw, pods = random.Random(seed), []
    for index in range(14):
        consent = {"min_cpu": draw.choice((None, 1)), "interruptible": index % 2 == 0}
        pods.append((job if index > 1 else service)(f"p{index}", draw.choice((2, 4, 8)), **consent))
    rules = {"node_power": NodePower(min_on=0, max_draining=1), "limit": 750}
    start = site(pods, NODES, curtailments=(Curtailment(100, 160, 500),), **rules)
    cluster, refused_for_power = start.cluster, 0
    for now in range(STEPS):
        snapshot, before, drawn = replace(start, now=now), dict(cluster.pods), true_watts(cluster)
        group = [any_action(draw, cluster) for _ in range(draw.choice((1, 1, 1, 2)))]
        transaction = Transaction(snapshot, keeps_envelope=True)
        if not transaction.propose(*group):
            assert (cluster.pods, true_watts(cluster)) == (before, drawn)
            refused_for_power += transaction.last_refusal.why.name == "NO_HEADROOM"
        elif len(group) == 1 and true_watts(cluster) > drawn:
            exempt = isinstance(group[0], Bind) and not before[group[0].pod].is_batch
            assert exempt or true_watts(cluster) <= (500 if 100 <= now < 160 else 750)
        for key, pod in list(cluster.pods.items()):
            old = before[key]
            assert pod.cpu_request >= (pod.min_cpu or pod.cpu)
            assert not pod.terminating or pod.interruptible or not pod.is_batch
            if old.node and pod.cpu_limit < old.cpu_limit:
                cluster.put_pod(replace(pod, limit_in_force=old.limit_in_force or old.cpu_limit))
        for node in cluster.nodes:
            assert sum(pod.cpu_request for pod in cluster.pods_on(node.name)) <= node.cpu
        assert Ledger(snapshot).drawn_watts == pytest.approx(true_watts(cluster))
        let_time_pass(draw, cluster, now)
    assert refused_for_power
