"""A loopback server that replays a large cluster's nodes and pods.

All else goes on to a real API server. Writes to pods, and Events, are counted and answered here.
"""

import asyncio
import contextlib
import itertools
import ssl
import time
from collections import Counter

import aiohttp
import orjson
from aiohttp import web

from benchmarks.scale import objects
from benchmarks.scale.stored import stored_node, stored_pod
from simulator.local.processes import LOOPBACK, free_ports

PODS_PER_NODE = 30
NAMESPACES = 100
HEARTBEAT_SECONDS = 300  # how often a kubelet posts a status that has not changed
PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")


class Replay:
    def __init__(self, plane, nodes):
        self.writes = Counter()  # by resource
        self._plane, self._nodes = plane, nodes
        self._versions = itertools.count(2)
        self._news = {"nodes": asyncio.Queue(), "pods": asyncio.Queue()}
        self._jobs = {}
        # Made beforehand, so that serving them takes next to nothing from the operator.
        self._items = {
            "nodes": [orjson.dumps(stored_node(objects.node(n))) for n in range(nodes)],
            "pods": [self._replicas(group) for group in range(nodes * PODS_PER_NODE // 10)],
        }

    @contextlib.asynccontextmanager
    async def serving(self):
        """Yields its address."""
        app = web.Application(client_max_size=2**22)
        app.router.add_get("/api/v1/{kind:nodes|pods}", self._read)
        app.router.add_post("/api/v1/namespaces/{namespace}/pods/{name}/binding", self._bind)
        app.router.add_patch("/api/v1/namespaces/{namespace}/pods/{name}/status", self._accept)
        app.router.add_post("/api/v1/namespaces/{namespace}/events", self._accept)
        app.router.add_route("*", "/{rest:.*}", self._pass_on)
        tls, plane = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._plane
        tls.load_cert_chain(plane.certificate, plane.folder / "tls.key")
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        (port,) = free_ports(1)
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
        heartbeats = asyncio.create_task(self._heartbeats())
        async with aiohttp.ClientSession(plane.server, connector=connector) as self._upstream:
            try:
                yield f"https://{LOOPBACK}:{port}"
            finally:
                heartbeats.cancel()
                await runner.cleanup()

    def submit_jobs(self, count):
        for number in range(count):
            job = stored_pod(objects.job(number, namespace=f"team-{number % NAMESPACES}"))
            self._jobs[job["metadata"]["name"]] = job
            self._tell("pods", "ADDED", job)

    def _replicas(self, group):
        """Ten running pods of one Deployment, as one piece of a list."""
        pod = objects.service(group * objects.REPLICAS, "wattshed")
        app = pod["metadata"]["labels"]["app"]
        pod["metadata"] |= {"name": f"{app}-<>", "namespace": f"team-{group % NAMESPACES}"}
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{100 + group % 900}m"
        return orjson.dumps(stored_pod(pod, owner=app, node="<node>"))

    def _page(self, kind, start, limit):
        """The items from `start`, and where the next page starts if there is one."""
        size = objects.REPLICAS if kind == "pods" else 1
        end = start + limit // size
        pieces = self._items[kind][start:end]
        if kind == "pods":
            pieces = [
                piece.replace(b"<>", b"%d" % replica).replace(
                    b"<node>", objects.node_name((group * size + replica) % self._nodes).encode()
                )
                for group, piece in enumerate(pieces, start)
                for replica in range(size)
            ]
        return b",".join(pieces), str(end) if end < len(self._items[kind]) else ""

    async def _read(self, request):
        kind, query = request.match_info["kind"], request.query
        if "watch" in query:
            return await self._watch(request, self._news[kind], int(query["timeoutSeconds"]))
        items, more = self._page(kind, int(query.get("continue", 0)), int(query["limit"]))
        metadata = orjson.dumps({"resourceVersion": "1", "continue": more})
        body = b'{"metadata":%b,"items":[%b]}' % (metadata, items)
        return web.Response(body=body, content_type="application/json")

    async def _watch(self, request, news, seconds):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        deadline = time.monotonic() + seconds
        with contextlib.suppress(TimeoutError, ConnectionError):
            while True:
                await response.write(
                    await asyncio.wait_for(news.get(), deadline - time.monotonic())
                )
        return response

    async def _heartbeats(self):
        for node in itertools.cycle(self._items["nodes"]):
            await asyncio.sleep(HEARTBEAT_SECONDS / self._nodes)
            self._tell("nodes", "MODIFIED", orjson.loads(node))

    def _tell(self, kind, change, found):
        found["metadata"]["resourceVersion"] = str(next(self._versions))
        self._news[kind].put_nowait(orjson.dumps({"type": change, "object": found}) + b"\n")

    async def _bind(self, request):
        job = self._jobs[request.match_info["name"]]
        job["spec"]["nodeName"] = (await request.json())["target"]["name"]
        self._tell("pods", "MODIFIED", job)
        return await self._accept(request)

    async def _accept(self, request):
        self.writes[_resource(request)] += 1
        await request.read()
        return web.json_response({})

    async def _pass_on(self, request):
        self.writes[_resource(request)] += request.method != "GET"
        headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
        body = await request.read()
        response = web.StreamResponse()
        with contextlib.suppress(ConnectionError):
            async with self._upstream.request(
                request.method, request.rel_url, data=body or None, headers=headers
            ) as reply:
                response.set_status(reply.status)
                response.content_type = reply.content_type
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        return response


def _resource(request):
    """`pods` of /api/v1/namespaces/default/pods/web, or `nodes` of /api/v1/nodes/a."""
    parts = request.path.split("/")[3 if request.path.startswith("/api/") else 4 :]
    return parts[2] if len(parts) > 2 and parts[0] == "namespaces" else "".join(parts[:1])
