"""WorkloadPolicy: an admin's settings for pods that nobody has edited."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from controller.api.base import Conditions, Duration, LabelSelector, Model

COLUMNS = (
    ("Due", "string", ".spec.defaults.due"),
    ("Min-CPU%", "integer", ".spec.defaults.minCpuPercent"),
    ("Namespaces", "integer", ".status.namespaces"),
    ("Pods", "integer", ".status.pods"),
    ("Held", "integer", ".status.held"),
    ("Resized", "integer", ".status.resized"),
    ("Gating", "string", '.status.conditions[?(@.type=="Gating")].reason'),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
)
MAX_DAYS = 90

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"({_NAME})?")


class Defaults(Model):
    """Each stands in for a pod's annotation, unless the pod or its owners give one."""

    due: Duration | None = None
    """How long after its Job's creation a batch pod must have finished. Up to 90d."""
    duration: Duration | None = None
    """A batch pod's run time at full speed. Up to 90d. Default: learned from earlier runs."""
    min_cpu_percent: Annotated[int, Field(ge=1, le=100)] | None = None
    """Consent to resizing, down to this share of the CPU that the pod requests."""
    interruptible: bool | None = None
    """The jobs checkpoint, so one may be paused if its Job does not count that as a failure."""

    @field_validator("due", "duration")
    @classmethod
    def _within_bounds(cls, seconds: float | None) -> float | None:
        if seconds is not None and not 0 < seconds <= MAX_DAYS * 86_400:
            raise ValueError(f"must be above zero and at most {MAX_DAYS} days")
        return seconds


class WorkloadPolicySpec(Model):
    """Has Wattshed time and size the pods that it selects. They keep their own scheduler."""

    namespace_selector: LabelSelector = LabelSelector()
    """Default: every namespace. Those named kube-* and Wattshed's own are never selected."""
    pod_selector: LabelSelector = LabelSelector()
    """Default: every pod. Of several policies, a pod takes the one with the most terms in its two
    selectors, and then the first by name."""
    defaults: Defaults = Defaults()
    allow_over_limit: bool = True
    """Whether run-now or class: service lets a job pass a grid limit. False holds even where
    another policy gives the defaults."""

    @field_validator("namespace_selector", "pod_selector")
    @classmethod
    def _has_real_labels(cls, selector: LabelSelector) -> LabelSelector:
        """The selectors go into the webhook's registration, which one bad label would spoil."""
        tests = selector.match_expressions
        for key in (*selector.match_labels, *(each.key for each in tests)):
            if not _LABEL_KEY.fullmatch(key):
                raise ValueError(f"{key[:80]!r} is not a valid label key")
        for value in (*selector.match_labels.values(), *(v for each in tests for v in each.values)):
            if not _LABEL_VALUE.fullmatch(value):
                raise ValueError(f"{value[:80]!r} is not a valid label value")
        return selector


class WorkloadPolicyStatus(Model):
    """What the policy selects, and what Wattshed is doing to that."""

    observed_generation: int | None = None
    """The generation of the spec that this describes."""
    namespaces: int | None = None
    """The namespaces that it selects."""
    pods: int | None = None
    """The pending and running pods that take their defaults from it."""
    held: int | None = None
    """Those of them that wait for Wattshed."""
    resized: int | None = None
    """Those of them whose CPU request or limit is lowered."""
    conditions: Conditions = ()
    """Ready: the spec is usable. Gating: the webhook is registered to hold its new pods.
    Overlapping: some pods that it selects take their defaults from another policy."""
