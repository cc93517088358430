"""Kubernetes' placement rules as plain values."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


@dataclass(frozen=True, slots=True)
class Constraints:
    """What a pod requires and prefers of its node, beyond room."""

    unsupported: str | None = None  # a requirement that Wattshed cannot honour by binding


UNCONSTRAINED = Constraints()
