"""How hard the operator leans on the API server."""

import asyncio
import time

import pytest

from controller.kube.client import WritesStopped, connect
from controller.kube.events import Events, Subject
from controller.kube.resources import CONFIG_MAPS, PODS
from tests.support.cluster import OPERATOR_NAMESPACE


def create_maps(api, count, namespace="default"):
    path = CONFIG_MAPS.path(f"{namespace}/")
    bodies = [{"metadata": {"name": f"map-{number}"}} for number in range(count)]
    return asyncio.gather(*(api.create(path, body) for body in bodies))


async def test_writes_keep_to_the_configured_rate_after_a_burst_of_one_second(cluster):
    async with connect(cluster.kubeconfig, writes_per_second=20) as api:
        began = time.monotonic()
        await create_maps(api, 20 + 30)
    assert time.monotonic() - began >= 30 / 20


async def test_a_write_that_was_queued_is_not_sent_once_the_lead_is_lost(cluster):
    async with connect(cluster.kubeconfig, writes_per_second=2) as api:
        api.may_write = lambda: api.writes < 3
        with pytest.raises(WritesStopped):
            await create_maps(api, 4)
    names = [each["metadata"]["name"] for each in cluster.list("ConfigMap", "default")]
    assert "map-2" in names and "map-3" not in names


async def test_a_server_that_asks_for_a_pause_gets_it_and_every_write_lands(start_cluster):
    cluster = start_cluster(apiserver_flags=["--max-mutating-requests-inflight=1"])
    # Admins are exempt from that limit.
    kubeconfig = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    async with connect(kubeconfig) as api:
        began = time.monotonic()
        await create_maps(api, 40, OPERATOR_NAMESPACE)
        seconds = time.monotonic() - began
    names = [each["metadata"]["name"] for each in cluster.list("ConfigMap", OPERATOR_NAMESPACE)]
    assert sum(name.startswith("map-") for name in names) == 40
    assert 40 < api.writes < 2 * 40  # some were turned away, and were not hammered in
    assert seconds >= 1  # its Retry-After


async def test_a_repeated_event_is_written_once_and_counted_later(cluster, monkeypatch):
    async with connect(cluster.kubeconfig) as api, asyncio.TaskGroup() as tasks:
        events, pod = Events(api), Subject(PODS, "default/web", "uid")
        writing = tasks.create_task(events.run())
        for _ in range(100):
            events.warning(pod, "BindFailed", "no")
            await events.flush()
        assert api.writes == 1

        monkeypatch.setattr("controller.kube.events.REPEAT_SECONDS", 0)
        events.warning(pod, "BindFailed", "no")
        events.warning(pod, "BindFailed", "for another reason")
        await events.flush()
        writing.cancel()
    counts = {event["message"]: event["count"] for event in cluster.events("web")}
    assert counts == {"no": 101, "for another reason": 1}
