"""Each waiting pod goes to the site where it gets furthest, and a backlog costs little."""

import itertools
import math
from dataclasses import replace

import pytest

from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.scheduler.sites import routing
from controller.scheduler.sites.catalog import Sites
from policies.model.actions import Hold, Wait
from policies.model.cluster import Cluster
from policies.model.node import Node
from policies.model.pod import Gang
from tests.controller.cache.objects import stored
from tests.policies.sites import PROFILE, job, service
from tests.support import manifests

GIB = 2**30


@pytest.fixture
def sites():
    """An envelope with no power to spare for its 8-core node, and a 2-core node outside it."""
    cluster, changes = Cluster(), Changes()
    nodes = NodeCache(cluster, changes)
    nodes.put(Node("in", 8, 64 * GIB, labels={"site": "a"}, profile=PROFILE))
    nodes.put(Node("out", 2, 64 * GIB, profile=PROFILE))
    selector = {"matchLabels": {"site": "a"}}
    envelope = stored(manifests.envelope(nodeSelector=selector, grid={"limitWatts": 0}))
    envelope["metadata"]["generation"] = 1
    sites = Sites(cluster, nodes, changes)
    sites.take([envelope])
    return sites


@pytest.fixture
def fits_tried(monkeypatch):
    tried, feasible = [], routing.feasible
    monkeypatch.setattr(routing, "feasible", lambda *ask: tried.append(1) or feasible(*ask))
    return tried


def arrive(sites, router, pods, cause):
    for pod in pods:
        sites.cluster.put_pod(pod)
    router.route([pod.key for pod in pods])
    for pod in pods:
        sites.cluster.put_pod(
            replace(pod, hold=Hold(pod.key, cause=cause, until=math.inf, reason=""))
        )


def test_jobs_that_ask_for_the_same_are_compared_once(sites, fits_tried):
    router = routing.Router(sites)
    arrive(sites, router, [job(f"j{n}", 1) for n in range(3000)], Wait.ENVELOPE)
    assert len(sites.envelopes["site"].waiting) == 3000
    router.reconsider()
    assert len(fits_tried) == 2 + 2


def test_a_tick_compares_few_of_a_varied_backlog_and_each_has_its_turn(sites, fits_tried):
    router, cores = routing.Router(sites), itertools.count(3, 0.001)
    jobs = [job(f"j{n}", next(cores)) for n in range(3000)]
    arrive(sites, router, jobs, Wait.UNSCHEDULABLE)
    sites.cluster.put_pod(service("hog", 8, node="in"))
    sites.cluster.put_node(replace(sites.cluster.node("out"), cpu=8))
    fits_tried.clear()
    router.reconsider()
    assert len(fits_tried) == 2 * routing.PODS_PER_TICK
    for _ in range(3000 // routing.PODS_PER_TICK):
        router.reconsider()
    assert len(sites.unselected.waiting) == 3000


def test_a_blocked_service_moves_at_once_however_many_jobs_are_blocked(sites):
    router = routing.Router(sites)
    jobs = [job(f"j{n}", 1) for n in range(1000)]
    arrive(sites, router, jobs, Wait.ENVELOPE)
    arrive(sites, router, [web := service("web", 2)], Wait.UNSCHEDULABLE)
    assert web.key in sites.envelopes["site"].waiting
    sites.cluster.put_pod(service("hog", 7, node="in"))
    router.reconsider()
    assert sites.unselected.waiting == {web.key}


@pytest.mark.parametrize(("pods", "moves"), [(2, True), (3, False)])
def test_a_gang_moves_whole_and_only_to_where_all_of_it_fits(sites, pods, moves):
    router = routing.Router(sites)
    members = [job(f"j{n}", 1, gang=Gang("g", pods)) for n in range(pods)]
    arrive(sites, router, members, Wait.UNSCHEDULABLE)
    sites.cluster.put_pod(service("hog", 7, node="in"))
    router.reconsider()
    home = sites.unselected if moves else sites.envelopes["site"]
    assert home.waiting == {pod.key for pod in members}


def test_a_pod_that_cannot_be_compared_still_gets_a_site(sites, monkeypatch):
    monkeypatch.setattr(routing, "feasible", lambda *_: 1 / 0)
    arrive(sites, routing.Router(sites), [web := service("web", 1)], Wait.NODE)
    assert sites.envelopes["site"].waiting == {web.key}
