"""`restore` and an operator never act at once."""

import asyncio

import pytest

from controller.errors import UserError
from controller.kube.client import connect
from controller.kube.lease import LEASE_NAME, Election
from controller.operator import restore
from tests.support.cluster import OPERATOR_NAMESPACE


@pytest.fixture
async def restoring(cluster, monkeypatch):
    """A restore that is waiting for a node to boot, and the Event that ends the wait."""
    begun, booted = asyncio.Event(), asyncio.Event()

    async def restore_nodes(*_, **__):
        begun.set()
        await booted.wait()
        return []

    monkeypatch.setattr(restore, "restore_nodes", restore_nodes)
    async with connect(cluster.kubeconfig) as api:
        task = asyncio.create_task(restore.restore(api, OPERATOR_NAMESPACE, print))
        await begun.wait()
        yield task, booted
        task.cancel()


async def test_an_operator_stands_by_until_a_restore_has_finished(cluster, restoring):
    task, booted = restoring
    async with connect(cluster.kubeconfig) as api:
        operator = Election(api, OPERATOR_NAMESPACE, 15)
        assert (await operator.win_if_abandoned(print)).startswith("restore_")
        booted.set()
        await task
        waited_for = []
        assert await operator.win_if_abandoned(waited_for.append) is None
        assert operator.leading() and not waited_for


async def test_a_restore_that_loses_the_lease_stops(cluster, restoring):
    cluster.patch("Lease", LEASE_NAME, {"spec": {"holderIdentity": "other"}}, OPERATOR_NAMESPACE)
    with pytest.raises(UserError, match="an operator has taken the Lease"):
        await restoring[0]


async def test_a_restore_needs_no_lease_once_the_namespace_is_gone(cluster):
    said = []
    async with connect(cluster.kubeconfig) as api:
        await restore.restore(api, "uninstalled", said.append)
    assert said == ["Nothing to restore."]
