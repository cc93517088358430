"""Proof that a driver's address leads to the node's own machine, before that is switched off."""

from uuid import UUID

from controller.api.driver import BMC_TYPES, DriverSpec, DriverType
from controller.drivers.base import PowerStatus
from controller.nodepower.machine import Machine

METAL3_UID_LABEL = "metal3.io/uuid"


def why_not_this_machine(
    spec: DriverSpec, status: PowerStatus, machine: Machine, twin: str | None
) -> str | None:
    """Why the address may be another machine's. `twin` is a node with the same system UUID."""
    if spec.skip_identity_check or (status.system_uuid is None and spec.type not in BMC_TYPES):
        return None
    if spec.type is DriverType.METAL3:
        host = (spec.addresses or {})[machine.name]
        return _why_not_this_host(host, str(status.system_uuid), machine)
    theirs, ours = _uuid(status.system_uuid), _uuid(machine.system_uuid)
    if theirs is None or ours is None:
        silent = "its BMC" if theirs is None else "its kubelet"
        return f"{silent} reports no system UUID; see driver.skipIdentityCheck"
    # SMBIOS stores the first three fields little-endian, which firmware before 2.6 and many BMCs
    # ignore. The IPMI specification reverses all sixteen bytes.
    if ours.bytes not in (theirs.bytes, theirs.bytes_le, theirs.bytes_le[::-1]):
        return f"its address leads to system {theirs}, but the node is {ours}; check the address"
    if twin:
        return (
            f"{twin} has the same system UUID, so it proves nothing; see driver.skipIdentityCheck"
        )
    return None


def _why_not_this_host(host: str, uid: str, machine: Machine) -> str | None:
    """Cluster API and OpenShift put a BareMetalHost's name or UID into its Node's provider ID."""
    named = any(f"/{part}/" in f"{machine.provider_id}/" for part in (host, uid))
    if named or machine.labels.get(METAL3_UID_LABEL) == uid:
        return None
    return (
        f"neither its providerID nor its label {METAL3_UID_LABEL} names BareMetalHost {host}; "
        "check the address, or see driver.skipIdentityCheck"
    )


def _uuid(text: str | None) -> UUID | None:
    try:
        uuid = UUID((text or "").strip())
    except ValueError:
        return None
    return None if uuid.int in (0, 2**128 - 1) else uuid  # SMBIOS for "not set"
