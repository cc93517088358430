"""The operator's way to the API server, on loopback, where its watches can be held up."""

import asyncio
import contextlib
import ssl
import threading
from urllib.parse import urlsplit

from simulator.local.processes import LOOPBACK


class Proxy:
    """Takes plain HTTP, so as to tell watches from other requests. Use as a context manager."""

    def __init__(self, server, certificate):
        self.stalled = None  # watches whose request line holds this text deliver nothing
        self.refusing = False
        self._upstream = urlsplit(server)
        self._tls = ssl.create_default_context(cafile=certificate)
        self._transports = set()
        self._tasks = set()  # the loop holds them only weakly
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, LOOPBACK))
        self.url = f"http://{LOOPBACK}:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Drop every connection."""
        self._loop.call_soon_threadsafe(self._abort)

    def _abort(self):
        for transport in list(self._transports):
            transport.abort()

    async def _close(self):
        self._server.close()
        self.stalled, self.refusing = None, True
        self._abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve(self, from_client, to_client):
        self._tasks.add(task := asyncio.current_task())
        task.add_done_callback(self._tasks.discard)
        with contextlib.suppress(OSError), self._tracked(to_client):
            if self.refusing:
                return
            from_server, to_server = await asyncio.open_connection(
                self._upstream.hostname, self._upstream.port, ssl=self._tls
            )
            request = [""]
            with self._tracked(to_server):
                await asyncio.gather(
                    self._requests(from_client, to_server, request),
                    self._replies(from_server, to_client, request),
                    return_exceptions=True,
                )

    async def _requests(self, reader, writer, request):
        with contextlib.closing(writer):
            while data := await reader.read(2**16):
                if b" HTTP/1.1" in (line := data.partition(b"\r\n")[0]):
                    request[0] = line.decode()
                writer.write(data)

    async def _replies(self, reader, writer, request):
        with contextlib.closing(writer):
            while data := await reader.read(2**16):
                while self._is_stalled(request[0]):  # noqa: ASYNC110 (set by another thread)
                    await asyncio.sleep(0.1)
                if writer.is_closing():
                    return
                writer.write(data)

    def _is_stalled(self, line):
        stalled = self.stalled
        return stalled is not None and stalled in line and "watch=true" in line

    @contextlib.contextmanager
    def _tracked(self, writer):
        self._transports.add(writer.transport)
        try:
            yield
        finally:
            self._transports.remove(writer.transport)
            writer.close()
