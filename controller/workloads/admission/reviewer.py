"""The process that answers the API server, so that no pod's creation waits for the scheduler.

The operator sends it a line of JSON for each object that changes: its kind, its key and itself.
It sends back whether it could listen, and then a line with the result of each review.
"""

import asyncio
import os
import ssl
from pathlib import Path

import orjson
from aiohttp import web

from controller.background import contained
from controller.cache.related.objects import Related
from controller.forks import Streams
from controller.kube.resources import SECRETS
from controller.workloads.admission.certificates import Authority, read_authorities
from controller.workloads.admission.review import answer

PATH = "/gate"
MAX_REQUEST_BYTES = 4 * 2**20  # the API server takes no object over 3 MiB


async def serve_reviews(
    address: tuple[str | None, int],
    name: str,
    signer: Authority | None,
    related: Related,
    operator: Streams,
) -> None:
    """Until the operator has no more to say. Its certificate is for `name`."""
    news, results = operator

    async def review(request: web.Request) -> web.Response:
        if _is_stopped(os.getppid()):
            raise web.HTTPServiceUnavailable(text="the operator is stopped, and lifts no gate\n")
        try:
            asked = orjson.loads(await request.read())["request"]
            reply, result = answer(asked, related.selection)
        except (orjson.JSONDecodeError, KeyError, TypeError):
            raise web.HTTPBadRequest(text="the body is not an AdmissionReview\n") from None
        asyncio.get_running_loop().call_soon(results.write, f"{result}\n".encode())
        return web.Response(body=orjson.dumps(reply), content_type="application/json")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post(PATH, review)
    if signer:
        signer.certify(tls, name)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, *address, ssl_context=tls).start()
    except OSError as error:
        results.write(f"{error.strerror}\n".encode())
        return
    results.write(b"\n")
    async for line in news:
        with contained("admit"):
            kind, key, raw = orjson.loads(line)
            if kind == SECRETS.kind:
                read_authorities(raw)[0].certify(tls, name)
            else:
                related.update(kind, key, raw)
    await runner.cleanup()


def _is_stopped(process: int) -> bool:
    return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("T")
