"""Measures work in function calls, which a loaded machine does not change."""

import sys


def calls(work):
    """How many functions, built-in ones included, `work()` calls."""
    total = 0

    def count(frame, event, argument):
        nonlocal total
        total += event in ("call", "c_call")

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(before)
    return total
