"""Waiting for conditions, never for a fixed time.

A check is a function. It passes by returning something true, which the wait then returns, and
fails by returning something false or by raising what a missing object or field raises.
"""

import asyncio
import inspect
import time

from simulator.local.admin import Refused

TIMEOUT_SECONDS = 90
INTERVAL_SECONDS = 0.2
NOT_YET = (AssertionError, LookupError, OSError, Refused)


def eventually(check, timeout=TIMEOUT_SECONDS, interval=INTERVAL_SECONDS):
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            return _passed(check, check(), timeout)
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


async def eventually_async(check, timeout=TIMEOUT_SECONDS):  # noqa: ASYNC109
    """For async tests: lets their tasks run meanwhile, and awaits the check if need be."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            return _passed(check, await result if inspect.isawaitable(result) else result, timeout)
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(INTERVAL_SECONDS)


def consistently(check, seconds):
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"stopped being true: {_source(check)}"
        time.sleep(INTERVAL_SECONDS)


def _passed(check, result, timeout):
    __tracebackhide__ = True
    if not result:
        raise AssertionError(f"still {result!r} after {timeout} s: {_source(check)}")
    return result


def _source(check):
    return inspect.getsource(check).strip() if inspect.isfunction(check) else repr(check)
