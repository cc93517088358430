"""The WorkloadPolicy that would have saved the most, going by what Observe mode has counted."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from controller.api.accounts import ASSUMED, NAME_LABEL
from controller.cache.assumed import DUE, MIN_CPU_PERCENT, is_system
from controller.errors import UserError
from controller.kube.resources import ENVELOPES, Raw
from policies.model.wording import some
from wattshed.report.model import Report

SETTINGS: dict[str, Raw] = {"shifting": {"due": DUE}, "sizing": {"minCpuPercent": MIN_CPU_PERCENT}}
# A namespace or a setting that brings less than this share is not worth its owners' trouble.
LEAST_SHARE = 0.02


class Suggestion(NamedTuple):
    namespaces: list[str]  # the one that would save the most comes first
    defaults: Raw
    share: float  # of what all the named namespaces would gain


def suggestion(report: Report) -> Suggestion | None:
    gains: dict[str, dict[str, float]] = defaultdict(dict)  # by lever, then by namespace
    for key, amount in report.saving_figures.items():
        match key.split("."):
            case [kind, lever, name] if kind == ASSUMED and lever in SETTINGS:
                if not is_system(name):
                    gains[lever][name] = amount
    by_lever = {key: sum(max(each, 0.0) for each in row.values()) for key, row in gains.items()}
    whole = sum(by_lever.values())
    levers = [lever for lever in SETTINGS if by_lever.get(lever, 0.0) > LEAST_SHARE * whole]
    by_name: dict[str, float] = defaultdict(float)
    for lever in levers:
        for name, amount in gains[lever].items():
            by_name[name] += amount
    least = LEAST_SHARE * max(by_name.values(), default=0.0)
    names = sorted(
        (name for name in by_name if by_name[name] > max(least, 0.0)),
        key=lambda name: (-by_name[name], name),
    )
    if not names:
        return None
    defaults = {key: value for lever in levers for key, value in SETTINGS[lever].items()}
    return Suggestion(names, defaults, sum(by_name[name] for name in names) / whole)


def suggested_yaml(report: Report) -> str:
    if (found := suggestion(report)) is None:
        raise UserError(f"no WorkloadPolicy is suggested: {_why_none(report)}")
    selector = {"key": NAME_LABEL, "operator": "In", "values": found.namespaces}
    policy = {
        "apiVersion": ENVELOPES.api_version,
        "kind": "WorkloadPolicy",
        "metadata": {"name": "suggested"},
        "spec": {"namespaceSelector": {"matchExpressions": [selector]}, "defaults": found.defaults},
    }
    advice = "# Agree this with the namespaces' owners. It acts only under mode: Enforce.\n"
    return advice + yaml.safe_dump(policy, sort_keys=False, default_flow_style=None)


def observe_notes(report: Report) -> Iterator[str]:
    """What "would have saved" takes for granted, and how to make that true."""
    if report.would_have_saved is None:
        return
    yield "This is what Enforce would have done while the envelope was in Observe mode."
    if report.would_have_saved.needs_drivers:
        yield "Nodes with no driver are taken to have one, for that much of power-off and sizing."
    if ASSUMED not in report.saving_figures:
        return
    yield (
        f"With no WorkloadPolicy, jobs outside the system's namespaces are taken to be due {DUE} "
        f"after they are made, and pods to allow sizing down to {MIN_CPU_PERCENT}% of their CPU."
    )
    if found := suggestion(report):
        settings = " and ".join(f"{key}: {value}" for key, value in found.defaults.items())
        yield (
            f"A WorkloadPolicy with {settings} for {some(found.namespaces)} would save the most: "
            f"{found.share:.0%} of what sizing and shifting can. "
            "Print it with: wattshed report --suggest"
        )
    else:
        yield f"No WorkloadPolicy is suggested: {_why_none(report)}."


def _why_none(report: Report) -> str:
    if ASSUMED not in report.saving_figures:
        return "that takes Observe mode, pods that have not opted in, and no WorkloadPolicy yet"
    return (
        "no namespace would have saved anything by one. Shifting takes a renewable forecast, or "
        "prices or carbon with their objective, and jobs that have run before. Sizing takes "
        "CPU metrics"
    )
