"""Keeps the webhook's process running and informed. Its watches are its own, for a standby."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import orjson
from yarl import URL

from controller import metrics
from controller.background import contained
from controller.cache.related.objects import Related
from controller.cache.related.policies import Selection
from controller.errors import UserError
from controller.forks import companion
from controller.kube.client import Api
from controller.kube.resources import NAMESPACES, SECRETS, WORKLOAD_POLICIES, Raw, key_of
from controller.kube.watch import Watch
from controller.workloads.admission import certificates
from controller.workloads.admission.certificates import Authority
from controller.workloads.admission.review import FAILED, GATED, UNCHANGED
from controller.workloads.admission.reviewer import PATH, serve_reviews

SERVICE = "wattshed-webhook"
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
        self.signer: Authority | None = None
        self._related, self._lost = Related(namespace), asyncio.Event()
        self._reviewer: asyncio.StreamWriter | None = None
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
        """Enter it before `start`, while the operator is small: a fork keeps what it finds."""
        address = self._host, self._port
        serve = partial(serve_reviews, address, self._name, self.signer, self._related)
        async with companion(serve) as (results, self._reviewer):
            if problem := (await results.readline() or b"its process ended").decode().strip():
                raise UserError(f"cannot serve --webhook-address: {problem}")
            counting = asyncio.create_task(self._count(results))
            try:
                yield
            finally:
                self._reviewer = None
                counting.cancel()
                await asyncio.wait([counting])

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once it can answer, or could but for a leader that has made no authority yet."""
        for watch in self._watches:
            tasks.create_task(watch.run())
        tasks.create_task(self._end_if_lost())
        await self._read_secret()
        tasks.create_task(self._follow_secret())
        for watch in self._watches:
            await watch.synced.wait()

    def certify(self, authorities: Sequence[Authority]) -> None:
        """Take a new certificate if it is time to move to another authority."""
        signer = certificates.signer(authorities, certificates.now_utc())
        if signer is not None and signer != self.signer:
            # A failure shows here, where it is tried again and holds the registration back.
            signer.certify(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._name)
            self.signer = signer
            self._tell(SECRETS.kind, "", {"data": certificates.secret_data([signer])})

    async def _count(self, results: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            async for line in results:
                result = line.decode().strip()
                metrics.ADMISSIONS.labels(GATED if result == GATED else UNCHANGED).inc()
                if result == FAILED:
                    metrics.INTERNAL_ERRORS.labels("admit").inc()
        self._lost.set()

    async def _end_if_lost(self) -> None:
        await self._lost.wait()
        raise UserError("the webhook's process has ended, perhaps for lack of memory")

    async def _follow_secret(self) -> None:
        while True:
            await asyncio.sleep(SECRET_SECONDS if self.signer else NO_CERTIFICATE_SECONDS)
            await self._read_secret()

    async def _read_secret(self) -> None:
        with contained("admit", f"Secret {certificates.SECRET}"):
            self.certify(certificates.read_authorities(await self._api.find(self.secret_path)))

    def _put(self, kind: str, raw: Raw) -> None:
        self._take(kind, key_of(raw), raw)

    def _take(self, kind: str, key: str, raw: Raw | None = None) -> None:
        before = self.selection.policies
        self._related.update(kind, key, raw)
        self._tell(kind, key, raw)
        if self.selection.policies != before:
            self.changed.set()

    def _tell(self, kind: str, key: str, raw: Raw | None) -> None:
        if self._reviewer:
            self._reviewer.write(orjson.dumps((kind, key, raw)) + b"\n")
