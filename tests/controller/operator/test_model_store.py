"""What one operator learns and the next one finds, through a real ConfigMap."""

import asyncio
import base64
import json
import zlib
from dataclasses import replace

import numpy as np
import pytest

from controller.cache.pod.record import Outcome
from controller.kube.client import connect
from controller.scheduler import model_store
from controller.scheduler.sites.site import Site
from policies.model.snapshot import Readings, Temperatures
from tests.policies.estimate.lessons import run_jobs
from tests.policies.sites import job, service, site
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.waiting import eventually_async


class Room:
    """Stands for `Sites`: one envelope, whose nodes settle at 46 °C under full load."""

    def __init__(self):
        self.site, self.now = Site("room"), site([], nodes=16)
        self.envelopes, self.celsius = {"room": self.site}, np.full(16, 30.0)

    def snapshot(self, site, pods):
        return self.now

    def run_minute(self, minute):
        cores = np.random.default_rng(minute // 7).integers(0, 17, 16)
        self.celsius += 0.5 * (30 + cores - self.celsius)
        for index, each in enumerate(cores):
            self.now.cluster.put_pod(service(f"p{index}", each, node=f"n{index}"))
        read = {f"n{index}": Temperatures(20, each) for index, each in enumerate(self.celsius)}
        self.now = replace(self.now, now=60 * minute, readings=Readings(temperatures=read))

    def error_at_full_load(self):
        return np.abs(self.site.thermometry.heat.ahead(np.full(16, 260.0)) - 46).max()


async def test_temperature_models_are_in_use_a_minute_after_a_restart(cluster):
    before, after = Room(), Room()
    async with connect(cluster.kubeconfig) as api, asyncio.TaskGroup() as tasks:
        store = model_store.ModelStore(before, api, OPERATOR_NAMESPACE)
        await store.load()
        for minute in range(60):
            before.run_minute(minute)
            store.observe()
            before.site.thermometry.train()
        await store.save()

        store = model_store.ModelStore(after, api, OPERATOR_NAMESPACE)
        await store.load()
        after.run_minute(62)
        store.observe()
        assert after.error_at_full_load() > 5  # by the rule of thumb
        running = tasks.create_task(store.run(telemetry=None))
        (kind,) = after.site.thermometry.kinds.values()
        await eventually_async(lambda: kind.model)
        running.cancel()
    after.run_minute(63)
    store.observe()
    assert after.error_at_full_load() < 1
    assert after.site.thermometry.reports() == before.site.thermometry.reports()


@pytest.mark.parametrize(("version", "kept"), [(2, True), ("damaged", False)])
async def test_a_later_versions_state_is_kept_and_a_damaged_one_replaced(cluster, version, kept):
    packed = zlib.compress(json.dumps({"version": version}).encode())
    data = {model_store.KEY: base64.b64encode(packed).decode()}
    metadata = {"name": model_store.NAME, "namespace": OPERATOR_NAMESPACE}
    cluster.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data})
    room = Room()
    async with connect(cluster.kubeconfig) as api:
        store = model_store.ModelStore(room, api, OPERATOR_NAMESPACE)
        await store.load()
        run_jobs(room.learned, [60])
        await store.save()
    stored = cluster.get("ConfigMap", model_store.NAME, OPERATOR_NAMESPACE)["binaryData"]
    assert (stored == data) == kept


@pytest.mark.parametrize(
    ("capped_at", "lifted_at", "learned"), [(2, 4, [9]), (90_002, 4, []), (-90_000, 4, [])]
)
def test_work_that_was_counted_across_a_step_of_the_clock_is_not_learned(
    monkeypatch, capped_at, lifted_at, learned
):
    taught = []
    monkeypatch.setattr(model_store.Learned, "job_ended", lambda *given: taught.append(given[3]))
    pod = job("a", 2, node="n0").slowed(0.5, capped_at).slowed(1, lifted_at)
    model_store.ModelStore(site([]), None, "").pod_ended(pod, Outcome(True, 10, ""), 0)
    assert taught == learned
