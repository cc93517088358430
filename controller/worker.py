"""Runs slow calculations in a forked process, where they take no turns at the interpreter.

A fork sees the operator's memory as it was at that instant, so nothing is copied or sent to it, and
only the pages that it touches cost memory. It answers once and ends, which frees all that it used.
"""

import asyncio
import contextlib
import ctypes
import functools
import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from controller.background import THREADS, Turns, in_thread

T = TypeVar("T")

WORKERS = Turns(seconds=10.0)  # which bounds their memory
LONGEST_SECONDS = 600.0  # then it is killed
NICENESS = 5
IMPORT_POLL_SECONDS = 0.05

_PR_SET_PDEATHSIG = 1
_ANSWER = 3  # the file descriptor after stdin, stdout and stderr
_LIBC = ctypes.CDLL(None)


class WorkerLost(Exception):
    """The worker ended without an answer, or took too long."""


async def in_worker(work: Callable[[], T], at_once: bool = False) -> T:
    """Return or raise what `work` does, by way of pickle. Whatever else it changes is lost.

    It is called when its turn comes, on the objects as they are then. It must do no I/O.
    """
    return await (_in_fork(work) if at_once else WORKERS.take(functools.partial(_in_fork, work)))


async def change_in_worker(target: object, work: Callable[[], object]) -> None:
    """Run `work` there, and take over the attributes that it assigns to `target`."""

    def assigned() -> dict[str, Any]:
        before = dict(vars(target))
        work()
        return {name: now for name, now in vars(target).items() if now is not before.get(name)}

    vars(target).update(await in_worker(assigned))


async def _in_fork(work: Callable[[], T]) -> T:
    await THREADS.take(lambda: asyncio.sleep(0))  # with both at work, little is left for binding
    while _is_importing():  # noqa: ASYNC110 (there is no event for it)
        await asyncio.sleep(IMPORT_POLL_SECONDS)
    operator, (reading, writing) = os.getpid(), os.pipe()
    try:
        worker = os.fork()
        if worker == 0:
            _serve(work, operator, writing)
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)
    try:
        async with asyncio.timeout(LONGEST_SECONDS):
            sent = await in_thread(functools.partial(_receive, reading))
    except TimeoutError:
        raise WorkerLost(f"the worker process was killed after {LONGEST_SECONDS:.0f} s") from None
    finally:
        os.kill(worker, signal.SIGKILL)
        _, status = await in_thread(functools.partial(os.waitpid, worker, 0))
    answer = await THREADS.take(lambda: in_thread(functools.partial(_unpickled, sent)))
    if answer is None:
        code = os.waitstatus_to_exitcode(status)
        raise WorkerLost(f"the worker process ended with status {code}; -9 may be a lack of memory")
    result: T = answer[0]
    if error := answer[1]:
        raise error
    return result


def _is_importing() -> bool:
    """Whether any thread is. A fork would find that module half made, and locked for ever."""
    frames = (each for top in sys._current_frames().values() for each in traceback.walk_stack(top))
    return any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame, _ in frames)


def _receive(descriptor: int) -> bytes:
    with open(descriptor, "rb") as pipe:
        return pipe.read()


def _unpickled(sent: bytes) -> tuple[Any, Exception | None] | None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        answer: tuple[Any, Exception | None] = pickle.loads(sent)
        return answer
    return None


def _serve(work: Callable[[], object], operator: int, descriptor: int) -> NoReturn:
    try:
        _detach(operator, descriptor)
        try:
            answer = pickle.dumps((work(), None))
        except Exception as error:
            answer = pickle.dumps((None, _portable(error)))
        with open(_ANSWER, "wb") as pipe:
            pipe.write(answer)
        os._exit(0)
    finally:
        os._exit(1)


def _detach(operator: int, descriptor: int) -> None:
    """Let go of all that is the operator's, and arrange to end when it does."""
    gc.freeze()  # a collection would touch, and so copy, every object
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != operator:
        os._exit(0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(descriptor, _ANSWER)
    os.closerange(_ANSWER + 1, os.sysconf("SC_OPEN_MAX"))
    os.nice(NICENESS)
    # Python 3.11 has a lock in each cached_property, which a thread may have held at the fork.
    unlocked = property(lambda _: contextlib.nullcontext(), lambda *_: None)
    functools.cached_property.lock = unlocked  # type: ignore[attr-defined]


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note, and as a plain one if it would not arrive whole."""
    told = "In the worker process:\n" + "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(told)
    return error
