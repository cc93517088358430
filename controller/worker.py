"""Runs slow calculations in a forked process, where they take no turns at the interpreter.

A fork sees the operator's memory as it was at that instant, so nothing is copied or sent to it, and
only the pages that it touches cost memory. It answers once and ends, which frees all that it used.
"""

import asyncio
import contextlib
import functools
import os
import pickle
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from controller import forks
from controller.background import THREADS, Turns, in_thread

T = TypeVar("T")

WORKERS = Turns(seconds=10.0)  # which bounds their memory
LONGEST_SECONDS = 600.0  # then it is killed
NICENESS = 5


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
    reading, writing = os.pipe()
    try:
        worker = await forks.fork(functools.partial(_answer, work), writing)
    except BaseException:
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
        code = await forks.end(worker)
    answer = await THREADS.take(lambda: in_thread(functools.partial(_unpickled, sent)))
    if answer is None:
        raise WorkerLost(f"the worker process ended with status {code}; -9 may be a lack of memory")
    result: T = answer[0]
    if error := answer[1]:
        raise error
    return result


def _receive(descriptor: int) -> bytes:
    with open(descriptor, "rb") as pipe:
        return pipe.read()


def _unpickled(sent: bytes) -> tuple[Any, Exception | None] | None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        answer: tuple[Any, Exception | None] = pickle.loads(sent)
        return answer
    return None


def _answer(work: Callable[[], object]) -> None:
    os.nice(NICENESS)
    try:
        answer = pickle.dumps((work(), None))
    except Exception as error:
        answer = pickle.dumps((None, _portable(error)))
    with os.fdopen(forks.LINK, "wb") as pipe:
        pipe.write(answer)


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note, and as a plain one if it would not arrive whole."""
    told = "In the worker process:\n" + "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(told)
    return error
