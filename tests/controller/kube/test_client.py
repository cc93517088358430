"""How hard the operator leans on the API server."""

import asyncio
import json
import time
from base64 import b64encode
from contextlib import suppress

import pytest

from controller.kube.client import ApiError, WritesStopped, connect
from controller.kube.events import Events, Subject
from controller.kube.resources import CONFIG_MAPS, PODS
from simulator.local.credentials import write_certificate, write_key
from tests.support import manifests
from tests.support.bmcs import ScriptedServer
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.waiting import eventually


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


async def test_an_eviction_that_a_webhook_puts_off_is_not_taken_for_overload(cluster, tmp_path):
    def put_off(method, path, review):
        status = {"code": 429, "message": "migrating", "details": {"retryAfterSeconds": 600}}
        answer = {"uid": review["request"]["uid"], "allowed": False, "status": status}
        body = json.dumps(review | {"response": answer}).encode()
        return 200, body, {"Content-Type": "application/json"}

    certificate, key = tmp_path / "hook.crt", tmp_path / "hook.key"
    write_certificate(certificate, write_key(key))
    cluster.add(manifests.pod("vm"))
    path = PODS.path("default/vm", "eviction")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "vm"}}
    hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    with ScriptedServer(put_off, (certificate, key)) as server:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
        hook = {
            "name": "migration.example.org",
            "clientConfig": {
                "url": server.url,
                "caBundle": b64encode(certificate.read_bytes()).decode(),
            },
            "rules": [rule | {"operations": ["CREATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

        def in_force():
            with suppress(Exception):
                cluster.request("POST", f"{path}?dryRun=All", eviction)
            return server.requests

        cluster.request("POST", hooks, {"metadata": {"name": "migration"}, "webhooks": [hook]})
        try:
            eventually(in_force)
            async with connect(cluster.kubeconfig) as api, asyncio.timeout(120):
                with pytest.raises(ApiError, match="migrating") as refused:
                    await api.create(path, eviction)
                await create_maps(api, 1)
            assert (refused.value.status, api.writes) == (429, 2)
        finally:
            cluster.request("DELETE", f"{hooks}/migration")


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
