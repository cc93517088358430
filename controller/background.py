"""Work that runs beside the event loop, and how often it may."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

# Repeated work rests this many times its own length: a fifth of a core at most while things
# change, and a four-hundredth while they do not.
BUSY_REST, IDLE_REST = 4, 400
LONGEST_REST_SECONDS = 300.0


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


@dataclass
class Pace:
    """Spaces out work whose cost grows with the cluster. On a small one it is always due."""

    cost_seconds: float = 0.0
    hurried: bool = False  # the work is due now, whatever it costs
    _done_at: float = -math.inf
    _inputs: object = None

    def due(self, inputs: object) -> bool:
        """`inputs` is anything that differs whenever the work would have something new to see."""
        rest = self.cost_seconds * (IDLE_REST if inputs == self._inputs else BUSY_REST)
        rested = time.monotonic() - self._done_at >= min(rest, LONGEST_REST_SECONDS)
        if not (rested or self.hurried):
            return False
        self._inputs, self.hurried = inputs, False
        return True

    def hurry(self) -> None:
        self.hurried = True

    def timed(self, work: Callable[[], T]) -> T:
        began = time.thread_time()
        try:
            return work()
        finally:
            self.cost_seconds, self._done_at = time.thread_time() - began, time.monotonic()
