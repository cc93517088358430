"""What a new leader does with what its predecessor left, before all of it can be read."""

import asyncio
import base64
import time

from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.kube.client import ApiError, connect
from controller.nodepower.record import RECORD_ANNOTATION, Record, Step
from controller.operator.replica import Options, Replica
from controller.scheduler import model_store
from controller.scheduler.feeds import Feeds
from controller.scheduler.sites.catalog import Sites
from policies.estimate.learned import Learned
from policies.model.cluster import Cluster
from tests.policies.estimate.lessons import run_jobs
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.power import machine
from tests.support.waiting import eventually_async


async def test_a_drain_is_not_resumed_in_observe_mode_while_forecasts_are_first_read(
    cluster, monkeypatch
):
    monkeypatch.setattr(Feeds, "_is_unread", lambda feeds, site: True)
    record = Record(step=Step.DRAINING, since=time.time(), cordoned=True)
    annotations = {RECORD_ANNOTATION: record.annotation()}
    cluster.add(manifests.node("a", annotations=annotations, unschedulable=True))
    cluster.add(manifests.profile(), manifests.envelope(mode="Observe"))
    options = Options(cluster.kubeconfig, None, OPERATOR_NAMESPACE, "", None, False, 15, 0)
    async with connect(cluster.kubeconfig) as api, asyncio.TaskGroup() as tasks:
        running = tasks.create_task(Replica(api, options).run())
        await eventually_async(lambda: machine(cluster, "a").record != record)
        running.cancel()
    back = machine(cluster, "a")
    assert (back.record.cause, back.cordoned) == ("DrainCalledOff", False)
    assert not back.record.powered_off_at


async def test_learned_state_that_cannot_be_fetched_at_first_is_kept_and_then_used(
    cluster, monkeypatch
):
    async def unavailable(path):
        raise ApiError(503, "etcd is electing a leader")

    def stored():
        return cluster.get("ConfigMap", model_store.NAME, OPERATOR_NAMESPACE)["binaryData"]

    earlier = Learned()
    run_jobs(earlier, [600] * 5)
    data = {model_store.KEY: base64.b64encode(earlier.export()).decode()}
    metadata = {"name": model_store.NAME, "namespace": OPERATOR_NAMESPACE}
    cluster.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data})
    monkeypatch.setattr(model_store, "LOOK_SECONDS", 0.1)
    view, changes = Cluster(), Changes()
    sites = Sites(view, NodeCache(view, changes), changes)
    async with connect(cluster.kubeconfig) as api, asyncio.TaskGroup() as tasks:
        kept = model_store.ModelStore(sites, api, OPERATOR_NAMESPACE)
        with monkeypatch.context() as outage:
            outage.setattr(api, "find", unavailable)
            await kept.load()
            cold = sites.learned
            run_jobs(cold, [60])
            await kept.save()
        assert stored() == data

        running = tasks.create_task(kept.run(telemetry=None))
        await eventually_async(lambda: sites.learned is not cold)
        running.cancel()
        assert sites.learned.export() == Learned.restored(earlier.export()).export()
        run_jobs(sites.learned, [60])
        await kept.save()
    assert stored() != data
