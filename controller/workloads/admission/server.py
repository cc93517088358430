"""Serves admission over TLS. It has watches of its own, so that a standby can answer too.

It answers from a thread with an event loop of its own, so that no pod's creation waits for a cycle.
"""

import asyncio
import ssl
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import orjson
from aiohttp import web
from yarl import URL

from controller.background import contained, loop_in_thread
from controller.cache.related.objects import Related
from controller.cache.related.policies import Selection
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import NAMESPACES, SECRETS, WORKLOAD_POLICIES, Raw, key_of
from controller.kube.watch import Watch
from controller.workloads.admission import certificates
from controller.workloads.admission.certificates import Authority
from controller.workloads.admission.review import answer

SERVICE, PATH = "wattshed-webhook", "/gate"
MAX_REQUEST_BYTES = 4 * 2**20  # the API server takes no object over 3 MiB
SECRET_SECONDS, NO_CERTIFICATE_SECONDS = 10.0, 1.0  # between looks at the Secret
EVERY_INTERFACE = (None, "0.0.0.0", "::")


class Webhook:
    """In a pod it is reached through its Service, and with a kubeconfig at the address itself."""

    def __init__(self, api: Api, namespace: str, host: str | None, port: int) -> None:
        self.namespace, self.behind_service = namespace, api.credentials.in_cluster
        if host in EVERY_INTERFACE and not self.behind_service:
            raise UserError(
                "with a kubeconfig, --webhook-address needs the host at which the API server "
                f"reaches this machine, such as 192.0.2.7:{port}"
            )
        self.changed = asyncio.Event()  # its registration may need to follow
        self._api, self._host, self._port = api, host, port
        self._name = f"{SERVICE}.{namespace}.svc" if self.behind_service else str(host)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # replaced, as the thread is using it
        self.signer: Authority | None = None
        self._related, self._reading = Related(namespace), threading.Lock()
        self._watches = [
            Watch(
                api,
                each,
                partial(self._put, each.kind),
                partial(self._take, each.kind),
                optional=True,
            )
            for each in (NAMESPACES, WORKLOAD_POLICIES)
        ]

    @property
    def selection(self) -> Selection:
        return self._related.selection

    @property
    def secret_path(self) -> str:
        return SECRETS.path(f"{self.namespace}/{certificates.SECRET}")

    @property
    def client_config(self) -> Raw:
        """How an API server reaches it."""
        if self.behind_service:
            return {"service": {"namespace": self.namespace, "name": SERVICE, "path": PATH}}
        return {"url": str(URL.build(scheme="https", host=self._name, port=self._port, path=PATH))}

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post(PATH, self._review)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        greeting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        greeting.sni_callback = lambda connection, *_: setattr(connection, "context", self._tls)
        with loop_in_thread() as there:
            await there(runner.setup())
            try:
                site = web.TCPSite(runner, self._host, self._port, ssl_context=greeting)
                await there(site.start())
                yield
            finally:
                await there(runner.cleanup())

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once it can answer, or could but for a leader that has made no authority yet."""
        for watch in self._watches:
            tasks.create_task(watch.run())
        await self._read_secret()
        tasks.create_task(self._follow_secret())
        for watch in self._watches:
            await watch.synced.wait()

    def certify(self, authorities: Sequence[Authority]) -> None:
        """Take a new certificate if it is time to move to another authority."""
        signer = certificates.signer(authorities, certificates.now_utc())
        if signer is not None and signer != self.signer:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            signer.certify(tls, self._name)
            self.signer, self._tls = signer, tls

    async def _follow_secret(self) -> None:
        while True:
            await asyncio.sleep(SECRET_SECONDS if self.signer else NO_CERTIFICATE_SECONDS)
            await self._read_secret()

    async def _read_secret(self) -> None:
        with contained("admit", f"Secret {certificates.SECRET}"):
            self.certify(certificates.read_authorities(await self._api.find(self.secret_path)))

    async def _review(self, request: web.Request) -> web.Response:
        try:
            asked = orjson.loads(await request.read())["request"]
            with self._reading:
                review = answer(asked, self.selection)
        except (orjson.JSONDecodeError, KeyError, TypeError):
            raise web.HTTPBadRequest(text="the body is not an AdmissionReview\n") from None
        return web.Response(body=orjson.dumps(review), content_type="application/json")

    def _put(self, kind: str, raw: Raw) -> None:
        self._take(kind, key_of(raw), raw)

    def _take(self, kind: str, key: str, raw: Raw | None = None) -> None:
        before = self.selection.policies
        with self._reading:
            self._related.update(kind, key, raw)
        if self.selection.policies != before:
            self.changed.set()
