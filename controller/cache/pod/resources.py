"""A pod's requests as the kubelet sums them, and its CPU container by container."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.cache.pod.notes import Original
from controller.cache.pod.sharing import shared
from controller.cache.quantities import quantity
from controller.kube.resources import Raw

# The kernel enforces no smaller CPU limit, and a limit of zero would mean none at all.
LEAST_MILLICORES = 10

Amounts = dict[str, float]


class Container(NamedTuple):
    """One container that runs for the pod's whole life. CPU is in millicores."""

    name: str
    sidecar: bool
    request: int
    limit: int | None


@dataclass(frozen=True, slots=True)
class Resources:
    cpu: float  # what its node has set aside now
    memory_bytes: float
    extended: Mapping[str, float]
    containers: tuple[Container, ...]  # as the spec stands
    original: tuple[Container, ...]  # as its owner declared them
    declared_cpu: float
    declared_limit: float
    limit: float  # in force, or about to be
    limit_in_force: float | None  # a higher one, while the kubelet has not carried out a cut
    overhead_cpu: float
    least_cpu: float  # no resize can bring its request lower
    guaranteed: bool
    # It would turn Guaranteed, which Kubernetes refuses, if CPU requests equalled limits.
    nearly_guaranteed: bool
    resized: bool  # by Wattshed, at some time
    not_resizable: str | None

    @property
    def lowered(self) -> bool:
        """Whether Wattshed has it below what it declared."""
        return self.resized and (self.cpu < self.declared_cpu or self.limit < self.declared_limit)


class _Entry(NamedTuple):
    name: str
    init: bool
    sidecar: bool
    requests: Amounts
    limits: Amounts
    restarts: bool  # when its CPU is resized


def read_resources(spec: Raw, status: Raw, note: str | None, stuck: str | None) -> Resources:
    """`stuck` is the reason of the pod's PodResizePending condition."""
    reported = {
        each["name"]: (each["resources"], each.get("allocatedResources"))
        for group in ("initContainerStatuses", "containerStatuses")
        for each in status.get(group) or ()
        if each.get("resources") is not None
    }
    declared = [
        (
            each["name"],
            group == "initContainers",
            each.get("restartPolicy") == "Always",
            each.get("resources") or {},
            each.get("resizePolicy") or (),
        )
        for group in ("initContainers", "containers")
        for each in spec.get(group) or ()
    ]
    whole = {name: spec[name] for name in ("resources", "overhead", "os") if spec.get(name)}
    return _resources(declared, reported, whole, note, stuck)


@shared
def _resources(
    declared: Sequence[tuple[str, bool, bool, Raw, Sequence[Raw]]],
    reported: Mapping[str, tuple[Raw, Raw | None]],
    whole: Raw,
    note: str | None,
    stuck: str | None,
) -> Resources:
    entries = [_entry(*each) for each in declared]
    total = _total([_as_allocated(each, reported, stuck) for each in entries], whole)
    original = Original.among({Original.key: note}) if note else None
    containers = _lasting(entries)
    if original and not _describes(original, containers):
        original = None
    at_first = [_as_declared(each, original) for each in entries]
    overhead = _amounts(whole.get("overhead")).get("cpu", 0.0)
    cpu = total.pop("cpu", 0.0)
    guaranteed = all(_is_fixed(each, "cpu") and _is_fixed(each, "memory") for each in entries)
    nearly_guaranteed = not guaranteed and all(
        _is_fixed(each, "memory") and (_lasts(each) or _is_fixed(each, "cpu")) for each in entries
    )
    limit = _limit(containers, original) + overhead
    in_force = (
        _limit(_lasting(_as_enforced(each, reported) for each in entries), original) + overhead
    )
    uncut = in_force if original and in_force > limit + LEAST_MILLICORES / 1000 else None
    if stuck:
        limit = min(limit, in_force) if original else in_force
    if original and nearly_guaranteed and math.isclose(limit - 0.001, cpu):
        limit = cpu  # the millicore that keeps it Burstable
    if pod_limit := _amounts(whole.get("resources", {}).get("limits")).get("cpu"):
        limit = pod_limit + overhead
    return Resources(
        cpu=cpu,
        memory_bytes=total.pop("memory", 0.0),
        extended={name: amount for name, amount in total.items() if amount},
        containers=containers,
        original=_lasting(at_first),
        declared_cpu=_total(at_first, whole).get("cpu", 0.0) if original else cpu,
        declared_limit=_limit(_lasting(at_first), None) + overhead if original else limit,
        limit=limit,
        limit_in_force=uncut,
        overhead_cpu=overhead,
        least_cpu=_least_cpu(at_first, whole),
        guaranteed=guaranteed,
        nearly_guaranteed=nearly_guaranteed,
        resized=original is not None,
        not_resizable=_why_not_resizable(entries, whole, stuck),
    )


def size_of(containers: Iterable[Container]) -> str:
    return " ".join(f"{each.request}/{each.limit or '-'}" for each in containers)


def _describes(original: Original, containers: Sequence[Container]) -> bool:
    same_names = set(original.containers) == {each.name for each in containers}
    return same_names and size_of(containers) in original.sizes


def _entry(name: str, init: bool, always: bool, resources: Raw, policy: Sequence[Raw]) -> _Entry:
    restarts = any(
        each["resourceName"] == "cpu" and each["restartPolicy"] == "RestartContainer"
        for each in policy
    )
    requests, limits = _amounts(resources.get("requests")), _amounts(resources.get("limits"))
    return _Entry(sys.intern(name), init, init and always, requests, limits, restarts)


def _amounts(raw: Raw | None) -> Amounts:
    return {name: quantity(amount) for name, amount in (raw or {}).items()}


def _lasts(entry: _Entry) -> bool:
    return entry.sidecar or not entry.init


def _is_fixed(entry: _Entry, resource: str) -> bool:
    return 0 < entry.limits.get(resource, 0.0) == entry.requests.get(resource)


def _as_allocated(
    entry: _Entry, reported: Mapping[str, tuple[Raw, Raw | None]], stuck: str | None
) -> _Entry:
    """During a resize, the larger of old and new is spoken for, unless the node has refused it."""
    if entry.name not in reported or not _lasts(entry):
        return entry
    actual, allocated = reported[entry.name]
    sizes = [_amounts(actual.get("requests")), _amounts(allocated)]
    if stuck != "Infeasible":
        sizes.append(entry.requests)
    return entry._replace(requests=_largest(sizes))


def _as_enforced(entry: _Entry, reported: Mapping[str, tuple[Raw, Raw | None]]) -> _Entry:
    if entry.name not in reported:
        return entry
    return entry._replace(limits=_amounts(reported[entry.name][0].get("limits")))


def _as_declared(entry: _Entry, original: Original | None) -> _Entry:
    if original is None or not _lasts(entry):
        return entry
    request, limit = original.containers[entry.name]
    return entry._replace(
        requests={**entry.requests, "cpu": request / 1000},
        limits={**entry.limits, "cpu": (limit or 0) / 1000},
    )


def _total(entries: Iterable[_Entry], whole: Raw) -> Amounts:
    """The most that the pod needs at once: an init container runs beside earlier sidecars."""
    lasting: Amounts = {}
    peak: Amounts = {}
    for entry in entries:
        for name, amount in entry.requests.items():
            together = round(lasting.get(name, 0.0) + amount, 9)
            peak[name] = max(peak.get(name, 0.0), together)
            if _lasts(entry):
                lasting[name] = together
    total = peak | _amounts(whole.get("resources", {}).get("requests"))
    return _added(total, _amounts(whole.get("overhead")))


def _added(first: Amounts, second: Amounts) -> Amounts:
    return {name: round(first.get(name, 0) + second.get(name, 0), 9) for name in first | second}


def _largest(sizes: Sequence[Amounts]) -> Amounts:
    names = dict.fromkeys(name for size in sizes for name in size)
    return {name: max(size.get(name, 0.0) for size in sizes) for name in names}


def _lasting(entries: Iterable[_Entry]) -> tuple[Container, ...]:
    return tuple(
        Container(
            entry.name,
            entry.sidecar,
            round(entry.requests.get("cpu", 0.0) * 1000),
            round(entry.limits.get("cpu", 0.0) * 1000) or None,
        )
        for entry in entries
        if _lasts(entry)
    )


def _limit(containers: Iterable[Container], original: Original | None) -> float:
    millicores = 0
    for container in containers:
        if container.limit is None:
            return math.inf
        had_none = original and original.containers[container.name][1] is None
        if original and had_none and container.limit >= original.no_limit:
            return math.inf
        millicores += container.limit
    return millicores / 1000


def _least_cpu(entries: Sequence[_Entry], whole: Raw) -> float:
    """Init containers cannot be resized, and they count for as long as the pod lives."""
    least = {"cpu": LEAST_MILLICORES / 1000}
    shrunk = [each._replace(requests=least) if _lasts(each) else each for each in entries]
    return _total(shrunk, whole).get("cpu", 0.0)


def _why_not_resizable(entries: Sequence[_Entry], whole: Raw, stuck: str | None) -> str | None:
    if whole.get("resources"):
        return "Kubernetes does not resize a pod that has pod-level resources"
    if whole.get("os", {}).get("name") == "windows":
        return "Kubernetes does not resize Windows pods"
    sizes = (size for each in entries for size in (each.requests, each.limits))
    if not any(size.get("cpu") or size.get("memory") for size in sizes):
        return "Kubernetes does not resize a BestEffort pod; give it a CPU request"
    if any(each.restarts for each in entries):
        return "its resizePolicy would restart a container at each change of CPU"
    return "its node has refused a resize as infeasible" if stuck == "Infeasible" else None
