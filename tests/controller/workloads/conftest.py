import asyncio
import time

import pytest

from controller.kube.client import connect
from controller.kube.events import Events
from controller.workloads.actuator import PodActuator
from policies.framework.transaction import Transaction
from policies.model.envelope import Envelope
from policies.model.snapshot import Snapshot
from tests.support.reading import modelled, read


@pytest.fixture
async def api(cluster):
    """With the operator's permissions."""
    kubeconfig = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    async with connect(kubeconfig) as connected:
        yield connected


@pytest.fixture
async def events(api):
    events = Events(api)
    writing = asyncio.create_task(events.run())
    yield events
    writing.cancel()


@pytest.fixture
def act(cluster, api, events):
    """Carries out an action that the guard allows, as an operator that has just started."""

    async def carry_out(action):
        reader = read(cluster)
        model = modelled(cluster, reader)
        transaction = Transaction(Snapshot(time.time(), model, Envelope(None)))
        assert transaction.propose(action), transaction.refused
        await PodActuator(api, events, reader).carry_out(action, model.pods[action.pod])
        await events.flush()

    return carry_out


@pytest.fixture
def seen(cluster):
    """A pod as an operator that has just started reads it."""
    return lambda name="p": read(cluster).pod(f"default/{name}")
