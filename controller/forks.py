"""Forks of the operator, which keep none of its files or sockets and end when it does."""

import asyncio
import contextlib
import ctypes
import functools
import gc
import os
import signal
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable

from controller.background import in_thread

LINK = 3  # in a fork, the file descriptor that leads to the operator
IMPORT_POLL_SECONDS = 0.05
LONGEST_LINE_BYTES = 4 * 2**20
PARTING_SECONDS = 2.0

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def fork(run: Callable[[], object], link: int) -> int:
    """Call `run` in a new process, which has `link` as LINK. Returns its id, for `end`."""
    while _is_importing():  # noqa: ASYNC110 (there is no event for it)
        await asyncio.sleep(IMPORT_POLL_SECONDS)
    operator = os.getpid()
    if process := os.fork():
        return process
    try:
        _detach(operator, link)
        run()
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


async def end(process: int) -> int:
    """Kill it if it still runs. Returns its exit status."""
    os.kill(process, signal.SIGKILL)
    _, status = await in_thread(functools.partial(os.waitpid, process, 0))
    return os.waitstatus_to_exitcode(status)


@contextlib.asynccontextmanager
async def companion(serve: Callable[[Streams], Awaitable[None]]) -> AsyncIterator[Streams]:
    """Run `serve` in a fork for the length of a block. It should return when its input ends."""

    async def run() -> None:
        for each in (signal.SIGINT, signal.SIGTERM):  # it is needed until the operator has left
            signal.signal(each, signal.SIG_IGN)
        await serve(await _streams(socket.socket(fileno=LINK)))

    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = await fork(lambda: asyncio.run(run()), theirs.fileno())
        theirs.close()
        reader, writer = await _streams(ours.dup())
    try:
        yield reader, writer
    finally:
        try:
            with contextlib.suppress(OSError):  # which a TimeoutError is too
                writer.write_eof()
                await asyncio.wait_for(reader.read(), PARTING_SECONDS)
        finally:
            writer.close()
            await end(process)


async def _streams(link: socket.socket) -> Streams:
    return await asyncio.open_connection(sock=link, limit=LONGEST_LINE_BYTES)


def _is_importing() -> bool:
    """Whether any thread is. A fork would find that module half made, and locked for ever."""
    frames = (each for top in sys._current_frames().values() for each in traceback.walk_stack(top))
    return any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame, _ in frames)


def _detach(operator: int, link: int) -> None:
    gc.freeze()  # a collection would touch, and so copy, every object
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != operator:
        os._exit(0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(link, LINK)
    os.closerange(LINK + 1, os.sysconf("SC_OPEN_MAX"))
    # Python 3.11 has a lock in each cached_property, which a thread may have held at the fork.
    unlocked = property(lambda _: contextlib.nullcontext(), lambda *_: None)
    functools.cached_property.lock = unlocked  # type: ignore[attr-defined]
