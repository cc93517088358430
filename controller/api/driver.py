"""How a NodePowerProfile's nodes are switched."""

import re
from enum import StrEnum
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from controller.api.base import Duration, Model, SecretRef

MAX_ADDRESSES = 5000
IPMI_PORT = 623
WAKE_ON_LAN_PORT = 9

# No user name or password, query or fragment: these fields are shown in events and status.
URL_PATTERN = r"^https?://[^/?#@\s]+(/[^?#\s]*)?$"
HOST_PATTERN = r"^([-._A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$"
OBJECT_PATTERN = r"^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*$"
FINGERPRINT_PATTERN = r"^[0-9A-Fa-f]{2}(:?[0-9A-Fa-f]{2}){31}$"
MAC_PATTERN = r"^[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}$"


class DriverType(StrEnum):
    SIMULATED = "Simulated"
    WEBHOOK = "Webhook"
    REDFISH = "Redfish"
    IPMI = "IPMI"
    WAKE_ON_LAN = "WakeOnLAN"
    METAL3 = "Metal3"


BMC_TYPES = (DriverType.REDFISH, DriverType.IPMI)
_NEEDS = {
    DriverType.SIMULATED: (),
    DriverType.WEBHOOK: ("url",),
    DriverType.REDFISH: ("addresses", "secretRef"),
    DriverType.IPMI: ("addresses", "secretRef"),
    DriverType.WAKE_ON_LAN: ("addresses", "broadcast", "shutdownPod"),
    DriverType.METAL3: ("addresses",),
}
_ADDRESS_FORMS = {
    DriverType.REDFISH: (URL_PATTERN, "https://bmc-1.example"),
    DriverType.IPMI: (HOST_PATTERN, "bmc-1.example or 10.0.0.7:623"),
    DriverType.WAKE_ON_LAN: (MAC_PATTERN, "52:54:00:12:34:56"),
    DriverType.METAL3: (OBJECT_PATTERN, "namespace/name"),
}


def _need(kind: DriverType) -> str:
    return f"the {kind} driver needs {' and '.join(_NEEDS[kind])}"


def _needs_rule(kind: DriverType) -> str:
    present = " && ".join(f"has(self.{field})" for field in _NEEDS[kind])
    return f"self.type != '{kind}' || ({present})"


class ShutdownPod(Model):
    """A privileged pod that shuts its node down from the inside."""

    image: str = Field(min_length=1, max_length=512)
    """An image with sh, cat and the command, such as busybox."""
    namespace: str = Field(default="wattshed-shutdown", pattern=r"^[a-z0-9][-a-z0-9]{0,62}$")
    """A namespace that admits privileged pods, and in which Wattshed may create them."""
    command: tuple[str, ...] = Field(
        default=("nsenter", "-t", "1", "-m", "--", "systemctl", "poweroff"),
        min_length=1,
        max_length=32,
    )
    """Run as root in the host's process namespace."""


class DriverSpec(Model):
    """How nodes are switched. Addresses are here because a kubelet could rewrite its Node."""

    cel_rules: ClassVar = {
        **{_needs_rule(kind): _need(kind) for kind in DriverType if _NEEDS[kind]},
        "!has(self.forceOff) || !self.forceOff || self.type in ['Redfish', 'IPMI']": (
            "forceOff needs the Redfish or IPMI driver"
        ),
        "!has(self.readEvery) || self.type == 'Redfish'": "readEvery needs the Redfish driver",
        "!has(self.fingerprints) || self.type == 'Redfish'": "fingerprints need the Redfish driver",
        "!has(self.requestTimeout) || self.requestTimeout.matches('[1-9]')": (
            "requestTimeout must not be zero"
        ),
    }

    type: DriverType
    """Simulated, Webhook, Redfish, IPMI, WakeOnLAN or Metal3."""
    url: str | None = Field(default=None, pattern=URL_PATTERN, max_length=2048)
    """Webhook: GET <url>/<node> answers {"power": "on"} or "off", and PUT switches."""
    addresses: dict[str, Annotated[str, Field(max_length=512)]] | None = Field(
        default=None, max_length=MAX_ADDRESSES
    )
    """By node name. Redfish: the BMC's URL, or one system's. IPMI: host or host:port.
    WakeOnLAN: a MAC address. Metal3: a BareMetalHost's namespace/name. A node that is not listed
    stays on."""
    secret_ref: SecretRef | None = None
    """Redfish and IPMI: keys username and password, or <node>.username and <node>.password for
    one node's own. Webhook: key token, sent as a bearer token."""
    ca: str | None = Field(default=None, max_length=65_536)
    """Redfish and Webhook: PEM certificates to trust in place of the system's."""
    fingerprints: dict[str, Annotated[str, Field(pattern=FINGERPRINT_PATTERN)]] | None = Field(
        default=None, max_length=MAX_ADDRESSES
    )
    """Redfish, by node name: the SHA-256 fingerprint of the only certificate to accept from its
    BMC, whoever signed it and whatever names it holds."""
    insecure_skip_verify: bool = False
    """Redfish and Webhook: accept any certificate. Whoever can intercept gets the credentials."""
    skip_identity_check: bool = False
    """Redfish, IPMI and Metal3: power off without proof that the address is the Node's machine,
    for hardware that gives none. A wrong address then switches off the wrong machine."""
    force_off: bool = False
    """Redfish and IPMI: cut the power of a drained node that has not shut down in time."""
    request_timeout: Annotated[Duration, Field(gt=0)] = 60
    """Redfish, IPMI and Webhook: how long each request may take. An IPMI order: 10s at most."""
    read_every: Duration | None = None
    """Redfish: read watts and temperatures from each BMC this often, such as 1m. Less than 10s
    counts as 10s. Default: never."""
    broadcast: str | None = Field(default=None, pattern=HOST_PATTERN, max_length=260)
    """WakeOnLAN: where magic packets go, as host or host:port, such as 10.0.0.255."""
    shutdown_pod: ShutdownPod | None = None
    """WakeOnLAN: the pod that shuts a node down."""

    @model_validator(mode="after")
    def _has_what_its_type_needs(self) -> Self:
        if not self.to_raw().keys() >= set(_NEEDS[self.type]):
            raise ValueError(_need(self.type))
        return self

    def address_problem(self, node: str) -> str | None:
        """Judged for each node, so that one typing error leaves the others switchable."""
        if self.type not in _ADDRESS_FORMS:
            return None
        address = (self.addresses or {}).get(node)
        if address is None:
            return "has no address"
        pattern, example = _ADDRESS_FORMS[self.type]
        if not re.fullmatch(pattern, address) or not self._parses(address):
            return f"has an address that is not of the form {example}"
        return None

    def endpoint(self, node: str) -> str | None:
        """A node's address in one spelling, so that two nodes with the same one compare equal."""
        if self.type not in _ADDRESS_FORMS or self.address_problem(node):
            return None
        address = (self.addresses or {})[node].lower()
        if self.type is DriverType.WAKE_ON_LAN:
            return address.replace("-", ":")
        if self.type is DriverType.METAL3:
            return f"baremetalhost/{address}"
        if self.type is DriverType.IPMI:
            host, port = host_and_port(address, IPMI_PORT)
            return host if port == IPMI_PORT else f"{host}:{port}"
        url = urlsplit(address)
        place = url.hostname if url.port in (None, 80, 443) else f"{url.hostname}:{url.port}"
        return f"{place}{url.path.rstrip('/').removesuffix('/redfish/v1')}"

    def _parses(self, address: str) -> bool:
        if self.type is DriverType.WAKE_ON_LAN:
            return True
        try:
            url = urlsplit(address if "//" in address else f"//{address}")
            return bool(url.hostname) and url.port != 0
        except ValueError:
            return False


def host_and_port(address: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    return parts.hostname or "", parts.port or default_port
