"""What one tenant can and cannot do to the others with annotations, under every policy."""

from collections import Counter
from dataclasses import replace

import pytest

from policies.cycle import Cycle
from policies.model.actions import Bind, Evict, PowerOff, PowerOn
from policies.model.envelope import NodePower, Prices
from policies.model.node import NodeState
from policies.model.value import claimed_value
from policies.presets import PRESETS, build_policy
from policies.scheduling.fair_sharing import as_if_all_fit, as_they_are_bound
from tests.controller.cache import objects
from tests.policies.sites import job, node, service, site

NOW, STEP = objects.CREATED + 60.0, 60.0
CLAIMS = {
    "a due date that has passed": {"due": "1s", "duration": "1s"},
    "the class service": {"class": "service"},
    "run-now": {"due": "1h", "run-now": "true"},
}


def job_pods(namespace, count, cpu, at=objects.CREATED, **annotations):
    """As the operator reads them."""
    raws = [
        objects.pod(
            f"j{n}", namespace=namespace, owner="Job/j", cpu=cpu, at=at, wattshed=annotations
        )
        for n in range(count)
    ]
    reader = objects.reader_of(*raws)
    assert not any(map(reader.problems, reader.records))
    return [reader.pod(key) for key in reader.records]


class Run:
    """Cycles of one policy, in which nodes switch and pods move at once."""

    def __init__(self, name, snapshot):
        self._cycle, self.snapshot = Cycle(build_policy(name)), replace(snapshot, step_seconds=STEP)
        self.cluster = snapshot.cluster

    def cycle(self):
        snapshot = self._cycle.planned(replace(self.snapshot, now=self.snapshot.now + STEP))
        self.snapshot, started = snapshot, []
        for step in (self._cycle.place, self._cycle.reconcile):
            transaction = step(snapshot)
            assert transaction.error is None
            started += [each.pod for each in transaction.actions if isinstance(each, Bind)]
            for action in transaction.actions:
                self._finish(action)
        return started

    def _finish(self, action):
        cluster = self.cluster
        if isinstance(action, PowerOn | PowerOff):
            state = NodeState.ON if isinstance(action, PowerOn) else NodeState.OFF
            cluster.put_node(replace(cluster.node(action.node), state=state))
            leaving = cluster.pods_on(action.node) if state is NodeState.OFF else []
        else:
            leaving = [cluster.pods[action.pod]] if isinstance(action, Evict) else []
        for pod in leaving:
            cluster.put_pod(pod.successor(self.snapshot.now))


def keys(pods):
    return [pod.key for pod in pods]


def test_the_namespace_whose_jobs_hold_least_of_any_resource_goes_next():
    running = job("running", 0, namespace="a", node="n0", memory_bytes=40 * 2**30)  # 10 of 16
    waiting = [job(f"{name}{n}", 4, namespace=name) for name in "ab" for n in range(4)]
    cluster = site([running, *waiting]).cluster
    assert keys(as_if_all_fit(waiting, cluster))[:6] == ["b0", "b1", "b2", "a0", "a1", "a2"]


def test_priority_and_then_services_come_before_any_turn():
    urgent, web = job("urgent", 1, namespace="a", priority=9), service("web", 1, namespace="a")
    waiting = [urgent, job("b0", 1, namespace="b"), web]
    cluster = site([job("running", 8, namespace="a", node="n0"), *waiting]).cluster
    assert keys(as_if_all_fit(waiting, cluster)) == ["urgent", "web", "b0"]


def test_a_job_that_is_not_bound_costs_its_namespace_no_turn():
    waiting = [job("b0", 1, namespace="b"), job("huge", 99, namespace="a")]
    waiting.append(job("small", 1, namespace="a"))
    cluster = site([job("running", 1, namespace="b", node="n0"), *waiting]).cluster
    assert keys(as_they_are_bound(waiting, cluster)) == ["huge", "small", "b0"]


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("policy", PRESETS)
def test_no_annotation_wins_more_than_half_of_a_full_cluster(policy, claim):
    greedy = job_pods("greedy", 8, 4, **CLAIMS[claim])
    modest = job_pods("modest", 8, 4, at=objects.CREATED + 30, duration="1h")
    run = Run(policy, site([*greedy, *modest], now=NOW))
    assert Counter(key.split("/")[0] for key in run.cycle()) == {"greedy": 2, "modest": 2}


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("policy", [name for name in PRESETS if build_policy(name).keeps_envelope])
def test_no_annotation_keeps_all_of_a_short_supply(policy, claim):
    """The node has room for eight of these jobs, and the supply for four."""
    greedy, (modest,) = job_pods("greedy", 30, 2, **CLAIMS[claim]), job_pods("modest", 1, 2)
    run = Run(policy, site(greedy, now=NOW, limit=185))
    running = run.cycle()
    run.cluster.put_pod(replace(modest, estimate_seconds=60))
    for _ in range(8):
        running += run.cycle()
        run.cluster.remove_pod(running.pop(0))
        if modest.key in running:
            break
    assert modest.key in running


@pytest.mark.parametrize("claim", ["the class service", "run-now"])
@pytest.mark.parametrize(("allowed", "started"), [(True, 8), (False, 4)])
def test_an_admin_can_keep_annotations_from_passing_the_limit(claim, allowed, started):
    """The node has room for eight of these jobs, and the supply for four."""
    pods = job_pods("greedy", 8, 2, **CLAIMS[claim])
    pods = [replace(pod, allow_over_limit=allowed) for pod in pods]
    assert len(Run("adaptive", site(pods, now=NOW, limit=185)).cycle()) == started


@pytest.mark.parametrize("pod_class", ["batch", "service"])
@pytest.mark.parametrize("policy", [name for name in PRESETS if name != "spread"])
def test_tiny_pods_with_huge_claims_keep_no_more_nodes_on_than_honest_ones(policy, pod_class):
    def nodes_on(**annotations):
        pods = job_pods("tenant", 40, "10m", **{"class": pod_class} | annotations)
        nodes = [node(f"n{n}", state=NodeState.OFF if n else NodeState.ON) for n in range(4)]
        rules = NodePower(idle_after_seconds=0, max_draining=1)
        run = Run(policy, site(pods, nodes, now=NOW, node_power=rules))
        for _ in range(5):
            run.cycle()
        assert not run.cluster.pending
        return sum(each.state is NodeState.ON for each in run.cluster.nodes)

    phases = "[{duration: 90d, cpu: 4096, memory: 9Ei}]"
    assert nodes_on(phases=phases, latency="high", **{"min-cpu": "4096"}) <= nodes_on() < 4


def test_no_annotation_makes_a_pod_worth_more_than_a_day_of_its_requests():
    claims = {"duration": "90d", "phases": "[{duration: 90d, cpu: 4096, memory: 9Ei}]"}
    (pod,) = job_pods("greedy", 1, 2, **claims)
    prices = Prices(cpu_hour=1, memory_gib_hour=16)  # it requests a sixteenth of a GiB
    assert claimed_value(pod, pod.estimate_seconds, prices) == 24 * (2 + 1)
