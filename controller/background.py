"""Repeated work: containing its failures, running it in threads, and pacing it."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NoReturn, TypeVar

from controller import metrics
from controller.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")

# Repeated work rests this many times its own length: a fifth of a core at most while things
# change, and a four-hundredth while they do not.
BUSY_REST, IDLE_REST = 4, 400
LONGEST_REST_SECONDS = 300.0
# Work that only reports has this much `Pace.patience`. None is needed for work that is this cheap.
REPORTING = 20
CHEAP_SECONDS = 0.02
# The same kind of failure in the same step is logged at most this often.
QUIET_SECONDS = 60.0

_logged_at: dict[tuple[str, type[Exception]], float] = {}


@contextmanager
def contained(step: str, subject: object = None) -> Iterator[None]:
    """Log and count an exception, and carry on after the block.

    Every loop and handler uses this, so that a bug costs one turn or one object and not the
    process. `step` is a metric's label, so it is one of a few fixed words. A UserError is no bug:
    it is logged without a traceback and not counted.
    """
    try:
        yield
    except Exception as error:
        is_bug, kind, now = not isinstance(error, UserError), (step, type(error)), time.monotonic()
        if is_bug:
            metrics.INTERNAL_ERRORS.labels(step).inc()
        if now - _logged_at.get(kind, -math.inf) >= QUIET_SECONDS:
            _logged_at[kind] = now
            where = step if subject is None else f"{step} ({subject})"
            level = logging.ERROR if is_bug else logging.WARNING
            log.log(level, "step %s failed: %s", where, error, exc_info=is_bug)


async def repeat(
    step: str, work: Callable[[], Awaitable[object]], seconds: float, subject: object = None
) -> NoReturn:
    """Run `work` until cancelled, pausing for `seconds` each time that it returns or fails."""
    while True:
        with contained(step, subject):
            await work()
        await asyncio.sleep(seconds)


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but work that never ends holds up neither a pool nor the exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class Turns:
    """Runs work one at a time. One that is slow holds up the next only for `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._lock_of = lru_cache(maxsize=1)(lambda loop: asyncio.Lock())

    async def take(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._lock_of(asyncio.get_running_loop()):
            running = asyncio.ensure_future(work())
            try:
                await asyncio.wait([running], timeout=self.seconds)
            except asyncio.CancelledError:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)
                raise
        return await running


# Each thread that calculates takes as much of the interpreter as the event loop, which binds pods.
THREADS = Turns(seconds=0.1)


@dataclass
class Pace:
    """Spaces out work whose cost grows with the cluster. On a small one it is always due."""

    patience: float = 1.0  # it rests this many times longer, as when others share its budget
    cost_seconds: float = 0.0
    hurried: bool = False  # the work is due now, whatever it costs
    spent_elsewhere: float = 0.0  # seconds that the running work has had another process take
    _done_at: float = -math.inf
    _inputs: object = None

    @property
    def busy_period_seconds(self) -> float:
        """From one run to the next while things keep changing."""
        return self.cost_seconds + self._rest_seconds(BUSY_REST)

    def due(self, inputs: object) -> bool:
        """`inputs` is anything that differs whenever the work would have something new to see."""
        rest = self._rest_seconds(IDLE_REST if inputs == self._inputs else BUSY_REST)
        rested = time.monotonic() - self._done_at >= rest
        if not (rested or self.hurried):
            return False
        self._inputs, self.hurried = inputs, False
        return True

    def hurry(self) -> None:
        self.hurried = True

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await THREADS.take(partial(in_thread, partial(self.timed, work)))

    def timed(self, work: Callable[[], T], resumed: bool = False) -> T:
        """Work that is done in parts is `resumed` for all but the first."""
        began = time.thread_time() - (self.cost_seconds if resumed else 0.0)
        try:
            return work()
        finally:
            self.cost_seconds = time.thread_time() - began + self.spent_elsewhere
            self.spent_elsewhere, self._done_at = 0.0, time.monotonic()

    def _rest_seconds(self, times: float) -> float:
        patience = min(self.patience, max(self.cost_seconds / CHEAP_SECONDS, 1.0))
        return min(self.cost_seconds * times * patience, LONGEST_REST_SECONDS)
