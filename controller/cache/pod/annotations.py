"""What a pod's owner declares in annotations. Any tenant can write these, so all are bounded."""

import difflib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from controller.cache.pod.sharing import REMEMBERED, shared
from controller.cache.quantities import quantity
from controller.kube.times import duration, epoch_seconds
from policies.model.pod import Latency, Phase, PodClass

PREFIX = "wattshed.dev/"
RUN_NOW = PREFIX + "run-now"

MAX_CHARACTERS = 8192
MAX_PHASES = 96  # a day in quarters of an hour
MAX_RUN_DAYS = 90
MAX_WAIT_DAYS = 366
MAX_CORES = 4096
MAX_UNKNOWN = 16  # that are checked for a slip in spelling, which is slow; a pod can have 10,000
DAY_SECONDS = 86_400


class Moment(NamedTuple):
    seconds: float
    relative: bool  # to the creation of the pod or its Job

    def at(self, created_at: float) -> float:
        return created_at + self.seconds if self.relative else self.seconds


@dataclass(frozen=True, slots=True)
class Declared:
    pod_class: PodClass | None = None
    latency: Latency | None = None
    due: Moment | None = None
    not_before: Moment | None = None
    duration: float | None = None
    phases: tuple[Phase, ...] = ()
    min_cpu: float | None = None
    interruptible: bool = False
    run_now: bool = False
    gang: bool | None = None  # None: as its other marks say
    malformed: tuple[str, ...] = ()  # with any of these, the pod is not held
    misspelt: tuple[str, ...] = ()
    given: frozenset[str] = frozenset()  # the fields that it speaks for, even if malformed


@lru_cache(maxsize=REMEMBERED)
def layered(*layers: Declared) -> Declared:
    """Take each field from the first layer that gives it: the pod, its owners, then a policy."""
    values: dict[str, Any] = {}
    for layer in layers:
        # Phases add up to a duration, so they too outrank a later layer's.
        fields = layer.given | {"duration"} if layer.phases else layer.given
        values = {field: getattr(layer, field) for field in fields} | values
    return Declared(
        **values,
        malformed=tuple(each for layer in layers for each in layer.malformed),
        misspelt=tuple(each for layer in layers for each in layer.misspelt),
        given=frozenset(values),
    )


@shared
def read_annotations(annotations: Mapping[str, str]) -> Declared:
    values: dict[str, Any] = {}
    malformed, unknown, given = [], [], set()
    for key, text in annotations.items():
        name = key.removeprefix(PREFIX)
        if name not in DECLARATIONS:
            unknown.append(name)
            continue
        field, parse, _ = DECLARATIONS[name]
        given.add(field)
        try:
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"is longer than {MAX_CHARACTERS} characters")
            values[field] = parse(text.strip())
        except ValueError as error:
            malformed.append(complaint(name, f"{_excerpt(text)} {error}"))
    misspelt = [
        f"annotation {PREFIX}{name} is unknown; did you mean {PREFIX}{meant}?"
        for name in unknown[:MAX_UNKNOWN]
        for meant in difflib.get_close_matches(name.lower(), DECLARATIONS, n=1, cutoff=0.75)
    ]
    return Declared(
        **values, malformed=tuple(malformed), misspelt=tuple(misspelt[:3]), given=frozenset(given)
    )


def complaint(name: str, fault: str) -> str:
    example = DECLARATIONS[name][2]
    return (
        f"annotation {PREFIX}{name}: {fault}, so the pod is not held. "
        f"For example: {PREFIX}{name}: {example}"
    )


def is_declaration(key: str) -> bool:
    return key.startswith(PREFIX) and key.removeprefix(PREFIX) in DECLARATIONS


def _excerpt(text: str) -> str:
    return json.dumps(text if len(text) <= 40 else f"{text[:40]}...")


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def choose(text: str) -> object:
        if text.lower() not in choices:
            raise ValueError(f"is not one of {', '.join(choices)}")
        return choices[text.lower()]

    return choose


def _moment(text: str) -> Moment:
    if ":" in text or "-" in text[1:]:
        return Moment(epoch_seconds(text), relative=False)
    return Moment(duration(text), relative=True)


def _run_seconds(text: str) -> float:
    seconds = duration(text)
    if not 0 < seconds <= MAX_RUN_DAYS * DAY_SECONDS:
        raise ValueError(f"is not above zero and at most {MAX_RUN_DAYS} days")
    return seconds


def _amount(text: str) -> float:
    amount = quantity(text)
    if amount < 0:
        raise ValueError("is negative")
    return amount


def _cores(text: str) -> float:
    cores = _amount(text)
    if cores > MAX_CORES:
        raise ValueError(f"is more than {MAX_CORES} CPUs")
    return cores


def _phases(text: str) -> tuple[Phase, ...]:
    listed = _flat_yaml(text)
    if not isinstance(listed, list) or not 1 <= len(listed) <= MAX_PHASES:
        raise ValueError(f"is not a list of 1 to {MAX_PHASES} phases")
    phases = tuple(_phase(number, entry) for number, entry in enumerate(listed, 1))
    if sum(phase.seconds for phase in phases) > MAX_RUN_DAYS * DAY_SECONDS:
        raise ValueError(f"lasts more than {MAX_RUN_DAYS} days")
    return phases


def _phase(number: int, entry: object) -> Phase:
    if not isinstance(entry, dict) or set(entry) - {"memory"} != {"duration", "cpu"}:
        raise ValueError(f"needs duration, cpu and at most memory in phase {number}")
    values = {}
    for name, parse in (("duration", _run_seconds), ("cpu", _cores), ("memory", _amount)):
        if name in entry:
            try:
                values[name] = parse(entry[name])
            except ValueError as error:
                raise ValueError(f"has a {name} in phase {number} that {error}") from None
    return Phase(values["duration"], values["cpu"], values.get("memory"))


def _flat_yaml(text: str) -> object:
    """Every scalar stays text. Aliases and deep nesting are refused before anything is built."""
    # JSON may be indented with tabs, which YAML forbids, and web pages have no-break spaces.
    text = text.expandtabs(2).replace("\N{NO-BREAK SPACE}", " ")
    depth = 0
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > 2:
                raise ValueError("is not a plain list: it has YAML aliases or nesting")
        return yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(f"is neither JSON nor YAML{where}") from None


_flag = _one_of({"true": True, "false": False})

# By name: the field of Declared, its parser, and a right example.
DECLARATIONS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "class": ("pod_class", _one_of({each.value: each for each in PodClass}), "batch"),
    "latency": ("latency", _one_of({each.value: each for each in Latency}), "low"),
    "due": ("due", _moment, '8h (or "2027-06-01T18:00:00Z")'),
    "not-before": ("not_before", _moment, '30m (or "2027-06-01T06:00:00Z")'),
    "duration": ("duration", _run_seconds, "90m"),
    "phases": ("phases", _phases, '"[{duration: 20m, cpu: 500m}, {duration: 1h, cpu: 4}]"'),
    "min-cpu": ("min_cpu", _cores, "250m"),
    "interruptible": ("interruptible", _flag, '"true"'),
    "gang": ("gang", _flag, '"true"'),
    "run-now": ("run_now", _flag, '"true"'),
}
