"""Runs a replica under kopf, which owns the process's lifecycle and watches the custom resources.

Pods and nodes do not go through kopf: it needs ten times the CPU for each event, and minutes to
index a large cluster. Only event handlers are used, so kopf adds no finalizer or annotation.
"""

import asyncio
import itertools
import logging
import sys
from contextlib import nullcontext
from typing import Any

import kopf

from controller.kube.client import connect
from controller.kube.credentials import Credentials
from controller.kube.resources import ENVELOPES, GROUP, PROFILES, VERSION
from controller.kube.watch import WATCH_SECONDS
from controller.operator.endpoints import serving
from controller.operator.garbage import collect_garbage
from controller.operator.replica import Options, Replica

# Another thread may keep the event loop from the interpreter this long; the default is 5 ms.
SWITCH_SECONDS = 0.0002


def main(options: Options, log_level: str) -> None:
    logging.basicConfig(level=log_level, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.DEBUG if log_level == "DEBUG" else logging.CRITICAL)
    sys.setswitchinterval(SWITCH_SECONDS)
    asyncio.run(_run(options))


async def _run(options: Options) -> None:
    async with connect(options.kubeconfig, options.context, options.writes_per_second) as api:
        replica = Replica(api, options)
        async with (
            replica.webhook.listening() if replica.webhook else nullcontext(),
            serving(options.metrics_address, lambda: replica.why_not_ready),
        ):
            await replica.check_cluster()
            stop, running = asyncio.Event(), list[asyncio.Task[None]]()
            registry = kopf.OperatorRegistry()
            _handle_login(registry, api.credentials)
            _handle_lifecycle(registry, replica, running, stop)
            _handle_edits(registry, replica)
            await kopf.operator(
                registry=registry,
                settings=_settings(),
                standalone=True,
                clusterwide=True,
                stop_flag=stop,
            )
            for task in running:
                if not task.cancelled():
                    task.result()


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.networking.error_backoffs = itertools.repeat(1.0)
    settings.watching.server_timeout = 4 * WATCH_SECONDS
    settings.watching.client_timeout = 5 * WATCH_SECONDS
    return settings


def _handle_login(registry: kopf.OperatorRegistry, credentials: Credentials) -> None:
    @kopf.on.login(registry=registry)
    def log_in(**_: Any) -> kopf.ConnectionInfo:
        settings = credentials.configuration
        scheme, _space, token = (credentials.authorization() or "").partition(" ")
        return kopf.ConnectionInfo(
            server=credentials.server,
            ca_path=settings.ssl_ca_cert,
            insecure=not settings.verify_ssl,
            scheme=scheme or None,
            token=token or None,
            certificate_path=settings.cert_file,
            private_key_path=settings.key_file,
            proxy_url=settings.proxy,
        )


def _handle_lifecycle(
    registry: kopf.OperatorRegistry,
    replica: Replica,
    running: list[asyncio.Task[None]],
    stop: asyncio.Event,
) -> None:
    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        running.append(asyncio.create_task(replica.run()))
        running[0].add_done_callback(lambda _: stop.set())
        running.append(asyncio.create_task(collect_garbage()))

    @kopf.on.cleanup(registry=registry)
    async def finish(**_: Any) -> None:
        for task in running:
            task.cancel()
            await asyncio.wait([task])


def _handle_edits(registry: kopf.OperatorRegistry, replica: Replica) -> None:
    generations: dict[str, int] = {}

    async def notice(event: kopf.RawEvent, **_: Any) -> None:
        """Our own status writes come back as events too, but leave the generation alone."""
        metadata: Any = event["object"]["metadata"]
        before = generations.pop(metadata["uid"], None)
        if event["type"] != "DELETED":
            generations[metadata["uid"]] = metadata["generation"]
        if generations.get(metadata["uid"]) != before:
            replica.edited.set()

    for resource in (ENVELOPES, PROFILES):
        kopf.on.event(GROUP, VERSION, resource.plural, registry=registry)(notice)
