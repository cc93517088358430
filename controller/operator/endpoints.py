"""/metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from controller.errors import UserError
from controller.metrics import REGISTRY


def split_address(flag: str, address: str) -> tuple[str | None, int]:
    """`HOST:PORT`, `[::1]:PORT`, or `:PORT` for every interface."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise UserError(f"{flag} must be HOST:PORT, such as 127.0.0.1:8080: {address!r}")
    return host.strip("[]") or None, int(port)


@asynccontextmanager
async def serving(address: str, why_not_ready: Callable[[], str | None]) -> AsyncIterator[None]:
    """They share the scheduler's event loop, so any answer shows that the loop is turning."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = why_not_ready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(REGISTRY))
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, *split_address("--metrics-address", address)).start()
        yield
    finally:
        await runner.cleanup()
