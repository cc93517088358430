"""The cells of a scenario that hold more than a number. Errors complete "<the cell> ..."."""

import re
from collections.abc import Mapping

from policies.model.pod import Latency
from simulator.scenario.limits import MAX_AMOUNT, MAX_PHASES

_NUMBER = r"(\d{1,12}(?:[.,]\d{0,20})?|[.,]\d{1,20})"
_PHASE = re.compile(rf"{_NUMBER}:{_NUMBER}", re.ASCII)
_RESOURCE = re.compile(rf"([\w./-]+)={_NUMBER}", re.ASCII)
TRUE, FALSE = ("true", "yes", "y", "1", "1.0"), ("false", "no", "n", "0", "0.0", "")
# Shares written as 0.33 0.33 0.33 are meant to be the whole.
SUM_TOLERANCE = 0.02


def parse_phases(text: str) -> tuple[tuple[float, float], ...]:
    words = text.split()
    if len(words) > MAX_PHASES:
        raise ValueError(f"has more than the limit of {MAX_PHASES} phases")
    phases = []
    for word in words:
        if not (match := _PHASE.fullmatch(word)):
            raise ValueError("is not a list of phases such as 0.25:1 0.75:0.4")
        phases.append((_number(match[1]), _number(match[2])))
    if any(cpu > 1 for _, cpu in phases):
        raise ValueError("has a share of cpu above 1")
    total = sum(length for length, _ in phases)
    if phases and abs(total - 1) > SUM_TOLERANCE:
        raise ValueError(f"has shares of the run time that add up to {total:g}, not 1")
    return tuple(phases)


def format_phases(phases: tuple[tuple[float, float], ...]) -> str:
    return " ".join(f"{format_number(length)}:{format_number(cpu)}" for length, cpu in phases)


def parse_resources(text: str) -> Mapping[str, float]:
    resources = {}
    for word in text.split():
        if not (match := _RESOURCE.fullmatch(word)) or _number(match[2]) > MAX_AMOUNT:
            raise ValueError("is not a list of resources such as nvidia.com/gpu=2")
        if match[1] in ("cpu", "memory", "pods"):
            raise ValueError(f"names {match[1]}, which is not an extended resource")
        resources[match[1]] = _number(match[2])
    return resources


def format_resources(resources: Mapping[str, float]) -> str:
    return " ".join(f"{name}={format_number(amount)}" for name, amount in resources.items())


def parse_flag(text: str) -> bool:
    if text.lower() not in TRUE + FALSE:
        raise ValueError("is neither true nor false")
    return text.lower() in TRUE


def parse_latency(text: str) -> Latency | None:
    if text.lower() not in ("", *Latency):
        raise ValueError(f"is not one of {', '.join(Latency)}")
    return Latency(text.lower()) if text else None


def format_number(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")


def _number(text: str) -> float:
    return float(text.replace(",", "."))
