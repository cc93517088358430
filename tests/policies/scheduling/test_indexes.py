"""However a Cluster came to its state, it answers like one that was built from that state."""

import random
from dataclasses import replace

import numpy as np
import pytest

from policies.model.cluster import Cluster
from policies.model.constraints import (
    ATTACH_LIMIT,
    Constraints,
    HostPort,
    PodSelector,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Taint,
    Volume,
)
from policies.scheduling.filters.fit import could_ever_fit, feasible
from policies.scheduling.preference import preferred
from tests.policies.sites import node, service

NODES = "abcde"


def some_node(draw):
    return node(
        draw.choice(NODES),
        cpu=draw.choice([4, 16]),
        labels={"zone": draw.choice("xyz")},
        taints=draw.choice([(), (), (), (Taint("t"),)]),
        extended={ATTACH_LIMIT + "disks": draw.choice([1, 2])},
    )


def some_pod(draw):
    apps = frozenset(draw.sample("uvw", draw.randint(1, 2)))
    pods = PodSelector(Selector((Requirement("app", draw.choice(["In", "NotIn"]), apps),)))
    rules = {
        "affinity": (PodTerm(pods, "zone"),),
        "anti_affinity": (PodTerm(pods, "zone"),),
        "preferred_pods": (PodTerm(pods, "zone", -5),),
        "spread": (Spread(pods, "zone"),),
        "host_ports": (HostPort(80, address=draw.choice(["", "10.0.0.1"])),),
        "volumes": (Volume("disks", draw.choice("123")),),
        "node_affinity": ((Selector((Requirement("zone", "In", frozenset("xy")),)),),),
    }
    return service(
        f"p{draw.randrange(10)}",
        draw.choice([1, 2]),
        node=draw.choice([*NODES, None]),
        nominated_node=draw.choice([None, None, "a"]),
        labels={"app": draw.choice("uvw")},
        terminating=draw.random() < 0.2,
        daemon=draw.random() < 0.2,
        constraints=Constraints(**dict(draw.sample(sorted(rules.items()), draw.randint(0, 2)))),
    )


def churn(cluster, draw):
    cluster.put_pod(some_pod(draw))
    cluster.remove_pod(f"p{draw.randrange(20)}")


def answers(cluster, pod):
    among = np.ones(len(cluster.nodes), dtype=bool)
    return [ask(pod, cluster, among).tolist() for ask in (feasible, could_ever_fit, preferred)]


@pytest.mark.parametrize("seed", range(10))
def test_changes_what_ifs_and_copies_leave_every_index_true(seed):
    draw, cluster = random.Random(seed), Cluster()
    for _ in range(150):
        probe = replace(some_pod(draw), key="probe", node=None)
        churn(cluster, draw)
        match draw.randrange(6):
            case 0 | 1:
                cluster.put_node(some_node(draw))
            case 2:
                cluster.remove_node(draw.choice(NODES))
            case 3:
                with cluster.what_if():
                    churn(cluster, draw)
                    answers(cluster, probe)
            case 4:
                cluster, other = draw.sample([cluster, cluster.copy()], 2)
                churn(other, draw)
                other.put_node(some_node(draw))
        rebuilt = Cluster(cluster.nodes)
        for pod in cluster.pods.values():
            rebuilt.put_pod(pod)
        assert answers(cluster, probe) == answers(rebuilt, probe)
