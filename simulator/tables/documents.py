"""A check on YAML files, before anything is built from them."""

import math
from typing import cast

import yaml

MAX_VALUES = 1_000_000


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
        if values > MAX_VALUES:
            problem = f"has more than {MAX_VALUES:,} values once its aliases are written out"
            mark = cast(yaml.Mark, event.start_mark)
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
