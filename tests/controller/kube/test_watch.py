"""The watch cache against a real API server, through a network that can go silent."""

import asyncio
import contextlib
from urllib.parse import urlsplit

import pytest

from controller.kube.client import PAGE_SIZE, connect
from controller.kube.resources import CONFIG_MAPS, PROFILES, key_of
from controller.kube.watch import Watch
from tests.support import manifests
from tests.support.waiting import eventually_async

OURS = {"labelSelector": "test=watch"}


class Mirror:
    """What a Watch has handed on."""

    def __init__(self, api, resource, **options):
        self.objects, self.changes = {}, []
        self.watch = Watch(api, resource, self.put, self.remove, **options)

    def put(self, raw):
        self.objects[key_of(raw)] = raw
        self.changes.append(("put", key_of(raw)))

    def remove(self, key):
        del self.objects[key]
        self.changes.append(("remove", key))

    @contextlib.asynccontextmanager
    async def following(self):
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(self.watch.run())
            await self.watch.synced.wait()
            yield self
            running.cancel()


class Relay:
    """Passes bytes on, or swallows them while it is silent, without closing anything."""

    def __init__(self, port):
        self.port, self.silent = port, False

    async def serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(self.pump(reader, far_writer), self.pump(far_reader, writer))

    async def pump(self, reader, writer):
        broken = False
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                broken |= self.silent
                if not broken:
                    writer.write(data)


@pytest.fixture
async def api(cluster):
    async with connect(cluster.kubeconfig) as client:
        yield client


def config_map(name, test="watch"):
    metadata = {"name": name, "labels": {"test": test}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


async def test_a_list_of_several_pages_is_handed_on_once_and_then_followed(api):
    names, home = [f"map-{number}" for number in range(PAGE_SIZE + 1)], "default/"
    await asyncio.gather(*(api.create(CONFIG_MAPS.path(home), config_map(each)) for each in names))
    sizes = [len(page["items"]) async for page in api.pages(CONFIG_MAPS.path(), OURS)]
    assert sizes == [PAGE_SIZE, 1]

    async with Mirror(api, CONFIG_MAPS, params=OURS).following() as mirror:
        assert sorted(mirror.changes) == sorted(("put", home + name) for name in names)
        await api.delete(CONFIG_MAPS.path(home + "map-0"))
        await eventually_async(lambda: mirror.changes[-1] == ("remove", "default/map-0"))
        assert len(mirror.objects) == PAGE_SIZE and not mirror.watch.stale
    await api.delete(f"{CONFIG_MAPS.path(home)}?labelSelector=test=watch")


async def test_bookmarks_keep_a_quiet_watch_from_falling_behind(cluster, api, monkeypatch):
    resumed_from, stream = [], api.stream

    def noting(path, params, silence):
        resumed_from.append(int(params["resourceVersion"]))
        return stream(path, params, silence)

    monkeypatch.setattr(api, "stream", noting)
    async with Mirror(api, CONFIG_MAPS, params=OURS, seconds=4).following() as mirror:
        unselected = cluster.create(config_map("other", test="none"))
        version = int(unselected["metadata"]["resourceVersion"])

        def caught_up():
            # The server sends no bookmark for a change that came before the watch began.
            cluster.patch("ConfigMap", "other", {"data": {"watches": str(len(resumed_from))}})
            return resumed_from[-1] >= version

        await eventually_async(caught_up)
    assert resumed_from[0] < version and not mirror.changes


async def test_a_silent_watch_is_noticed_and_a_relist_finds_what_changed_meanwhile(cluster):
    plane = cluster.control_plane
    relay = Relay(urlsplit(plane.server).port)
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    address = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    kubeconfig = plane.folder / "relayed.kubeconfig"
    kubeconfig.write_text(cluster.kubeconfig.read_text().replace(plane.server, address))
    cluster.add(*(manifests.profile(name) for name in ("kept", "deleted", "replaced")))

    async with connect(kubeconfig) as api, Mirror(api, PROFILES, seconds=1).following() as mirror:
        relay.silent = True
        await eventually_async(lambda: mirror.watch.failure)
        assert mirror.watch.stale
        mirror.changes.clear()
        for name in ("deleted", "replaced"):
            cluster.delete("NodePowerProfile", name)
        cluster.add(manifests.profile("replaced"))
        await _forget_history(cluster)

        relay.silent = False
        await eventually_async(lambda: not mirror.watch.stale)
    server.close()
    # A watch would have sent each deleted object's last state first; a relist cannot.
    assert mirror.changes == [("remove", "replaced"), ("put", "replaced"), ("remove", "deleted")]


async def _forget_history(cluster):
    """Editing a CRD empties the server's cache of its kind, so that old versions get a 410."""
    name = f"{PROFILES.plural}.wattshed.dev"
    version = cluster.get("NodePowerProfile", "kept")["metadata"]["resourceVersion"]
    categories = cluster.get("CustomResourceDefinition", name)["spec"]["names"].get("categories")
    for each in (["edited"], categories):
        cluster.patch("CustomResourceDefinition", name, {"spec": {"names": {"categories": each}}})
    old_watch = f"{PROFILES.path()}?watch=true&timeoutSeconds=1&resourceVersion={version}"
    await eventually_async(
        lambda: '"code":410' in cluster.kubectl("get", "--raw", old_watch).stdout
    )


async def test_an_object_that_cannot_be_handled_does_not_stop_the_rest(cluster, api, caplog):
    class Choking(Mirror):
        def put(self, raw):
            assert raw["metadata"]["name"] != "bad"
            super().put(raw)

    cluster.add(config_map("bad"), config_map("good"))
    async with Choking(api, CONFIG_MAPS, params=OURS).following() as mirror:
        assert list(mirror.objects) == ["default/good"]
    assert "step read (ConfigMap default/bad) failed" in caplog.text
