"""What was decided together on a copy of the cluster is carried out whole, or not at all."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.slow import SlowPath
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Resize
from policies.model.cluster import Cluster
from tests.policies.sites import job, node, service


@pytest.mark.parametrize("room_is_taken", [False, True])
def test_a_pod_is_not_shrunk_for_a_binding_that_the_live_guard_refuses(room_is_taken):
    cluster, changes = Cluster([node("n")]), Changes()
    cluster.put_pod(job("big", 14, node="n", min_cpu=1))
    cluster.put_pod(job("next", 4))
    sites = Sites(cluster, NodeCache(cluster, changes), changes)
    site, dispatcher = sites.unselected, Mock(resting=set)
    group = Resize("big", 12, 12, ""), Bind("next", "n", "")
    decided = Transaction(replace(sites.snapshot(site), cluster=cluster.copy()))
    assert decided.propose(*group)

    if room_is_taken:
        cluster.put_pod(service("newcomer", 2, node="n"))
    SlowPath(sites, changes, dispatcher, None, None, None)._commit(site, decided)
    submitted = [call.args[0] for call in dispatcher.submit.call_args_list]
    assert submitted == ([] if room_is_taken else [group])
    assert cluster.pods["big"].cpu_request == (14 if room_is_taken else 12)
