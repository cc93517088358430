"""A node's template: the devices and taints that it has when it works.

It is taken when a drain begins and kept in the node's record until the node matches it again.
Meanwhile devices read zero, and controllers taint the node because their agents are down.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from controller.nodepower.machine import Machine
from controller.nodepower.record import MAX_DEVICES, MAX_TAINTS, Record
from policies.model.constraints import Taint
from policies.model.estimator import DAY_SECONDS
from policies.model.reasons import Reason, Why

# Devices that have not come back are forgotten after this long, as they may have been taken out.
FORGET_SECONDS = DAY_SECONDS

# These say that a node or one of its agents is not up yet, so they are never part of a template.
STARTUP_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "*/agent-not-ready",  # Cilium and several CSI drivers
    "cni.istio.io/not-ready",
    "readiness.k8s.io/*",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "status-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
)
# An admin declares a node dead with this, which holds whenever it was set.
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def taken(machine: Machine, startup_taints: Iterable[str], now: float) -> dict[str, object]:
    """The fields of the record that hold the template of a node that is on."""
    record, devices = machine.record, dict(machine.fitted_devices)
    if now - record.since < FORGET_SECONDS:
        devices = _most(devices, record.devices)
    taints = sorted(key for key in machine.barring if not _is_startup(key, startup_taints))
    return {
        "devices": dict(list(devices.items())[:MAX_DEVICES]),
        "taints": taints if len(taints) <= MAX_TAINTS else None,
    }


def working_taints(taints: Iterable[Taint], record: Record) -> tuple[Taint, ...]:
    """Those of a node's present taints that it will still have when it works."""
    return tuple(
        taint
        for taint in taints
        if taint.effect == "PreferNoSchedule" or _belongs(taint.key, record)
    )


def working_resources(extended: Mapping[str, float], record: Record) -> Mapping[str, float]:
    return _most(extended, record.devices)


def why_unmatched(machine: Machine) -> Reason | None:
    """How a node still differs from its template. None if it does not, or has none."""
    record = machine.record
    if not record.has_template:
        return None
    foreign = min((key for key in machine.barring if not _belongs(key, record)), default=None)
    return why_lacking(machine) or (Why.STILL_TAINTED(key=foreign) if foreign else None)


def why_lacking(machine: Machine) -> Reason | None:
    for resource, usual in sorted(machine.record.devices.items()):
        amount = machine.devices.get(resource, 0.0)
        if amount == 0 < usual:
            return Why.NO_DEVICE(resource=resource)
        if amount < usual:
            return Why.FEWER_DEVICES(resource=resource, amount=amount, usual=usual)
    return None


def _belongs(key: str, record: Record) -> bool:
    if record.taints is None:  # the record is from an earlier version
        return not _is_startup(key, ())
    return key in record.taints or key == OUT_OF_SERVICE


def _is_startup(key: str, more: Iterable[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in (*STARTUP_TAINTS, *more))


def _most(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return {**first, **{key: max(amount, first.get(key, 0.0)) for key, amount in second.items()}}
