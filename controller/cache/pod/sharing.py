"""Replicas say the same things, so each thing is parsed once and its value is shared."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import orjson

T = TypeVar("T")

# Pods are listed by name, so replicas come together and a short memory is enough.
REMEMBERED = 4096
# A larger input is parsed afresh, so that no tenant can fill the operator's memory from here.
MAX_REMEMBERED_BYTES = 8192


def shared(parse: Callable[..., T]) -> Callable[..., T]:
    """Give one and the same object for equal JSON arguments."""

    @lru_cache(maxsize=REMEMBERED)
    def from_json(text: bytes) -> T:
        return parse(*orjson.loads(text))

    @wraps(parse)
    def parse_once(*arguments: Any) -> T:
        # orjson's result keeps its whole buffer, which is too much for a key.
        text = bytes(memoryview(orjson.dumps(arguments)))
        return from_json(text) if len(text) <= MAX_REMEMBERED_BYTES else parse(*arguments)

    return parse_once
