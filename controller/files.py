"""The content of a user's file, refused past its limits before anything is built from it."""

import gzip
import io
import math
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import yaml

from controller.errors import UserError
from policies.model.wording import some

MIB = 2**20
STDIN = Path("-")
MAX_YAML_VALUES = 1_000_000
# Outside these, a time in a file or a reply is a mistake.
YEARS = range(1990, 2100)
EARLIEST = datetime(YEARS.start, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(YEARS.stop, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Limits:
    """The defaults are for a scenario's tables and for traces."""

    bytes: int = 128 * MIB  # unpacked; a table takes some fifteen times that while it is read
    lines: int = 2_000_000
    columns: int = 50_000
    cells: int = 20_000_000
    characters_in_a_cell: int = 131_072

    def check(self, source: object, **amounts: int) -> None:
        for name, amount in amounts.items():
            if amount > (limit := getattr(self, name)):
                noun = name.replace("_", " ")
                raise UserError(f"{source}: has more than the limit of {limit:,} {noun}")


USUAL_LIMITS = Limits()


@dataclass(frozen=True)
class Received:
    """A file that is in memory only, such as a download."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    def open(self, _mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)


Readable = Path | Received


def name_of(path: Readable) -> str:
    return "stdin" if path == STDIN else str(path)


def kind_of(path: Readable) -> str:
    """The extension in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Readable, limits: Limits) -> bytes:
    """Read no more than the limit, since gzip hides the size. `-` is standard input."""
    try:
        if path == STDIN:
            content = sys.stdin.buffer.read(limits.bytes + 1)
        else:
            with path.open("rb") as file:
                is_packed = path.name.lower().endswith(".gz")
                content = (gzip.GzipFile(fileobj=file) if is_packed else file).read(
                    limits.bytes + 1
                )
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > limits.bytes:
        raise UserError(f"{name_of(path)}: is larger than the limit of {limits.bytes / MIB:g} MiB")
    return content


def read_text(path: Readable, limits: Limits = USUAL_LIMITS) -> str:
    """The content as UTF-8. A stray byte in a title or a currency sign does not stop it."""
    text = io.TextIOWrapper(io.BytesIO(read_bytes(path, limits)), "utf-8-sig", "replace").read()
    if "\0" in text:
        raise UserError(f"{name_of(path)}: is not UTF-8 text; save it as CSV UTF-8")
    limits.check(name_of(path), lines=text.count("\n"))
    return text


def quoted(text: str) -> str:
    """A user's text for a one-line message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(names: Sequence[str]) -> str:
    return some([quoted(name) for name in names], 12)


def refuse_yaml_bombs(text: str | bytes) -> None:
    """Raise a YAML error for a text that is too large with its aliases written out.

    PyYAML copies what a merge key names, so a few hundred bytes can fill any memory.
    """
    sizes: dict[str | None, float] = {}  # by anchor
    opened: list[tuple[str | None, float]] = []
    values = 0.0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = math.inf  # to an alias inside it
            opened.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if values > MAX_YAML_VALUES:
            problem = f"has more than {MAX_YAML_VALUES:,} values once its aliases are written out"
            mark = cast(yaml.Mark, event.start_mark)
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
