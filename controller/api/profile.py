"""NodePowerProfile: what a kind of machine draws, and how it is switched."""

from typing import Annotated, ClassVar

from pydantic import Field

from controller.api.base import Conditions, Duration, LabelSelector, Model, Watts
from controller.api.driver import DriverSpec
from policies.model.node import DevicePower, PowerProfile

COLUMNS = (
    ("Nodes", "integer", ".status.nodes"),
    ("Switchable", "integer", ".status.switchable"),
    ("Driver", "string", ".spec.driver.type"),
    ("Idle-W", "number", ".spec.watts[0]"),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
)

Seconds = Annotated[float, Field(ge=0, le=86_400)]
TaintKey = Annotated[str, Field(max_length=317, pattern=r"^[-A-Za-z0-9_./*]+$")]

# Firmware that retrains memory, or a file system check, can triple a boot.
SLOW_FACTOR = 3
BOOT_SLACK_SECONDS = 30.0
# Longer than Kubernetes takes to notice that a node is gone, which is all that some drivers see.
SHUTDOWN_SLACK_SECONDS = 120.0
UNKNOWN_TIMEOUT_SECONDS = 900.0


class Transition(Model):
    """A boot or a shutdown."""

    seconds: Seconds
    """How long it usually takes."""
    watts: Watts | None = None
    """The mean draw meanwhile. Default: the idle draw."""


class Device(Model):
    """What each unit of an extended resource adds to the node's own watts."""

    cel_rules: ClassVar = {
        "double(self.busyWatts) >= double(self.idleWatts)": "busyWatts must not be below idleWatts"
    }

    resource: str = Field(min_length=1, max_length=317)
    """Its name in pods' requests, such as nvidia.com/gpu."""
    idle_watts: Watts
    """The draw of one that no pod has claimed."""
    busy_watts: Watts
    """The draw of one that a pod has claimed."""


class PowerCap(Model):
    """Consent to capping the machine through its driver, which slows every pod on it."""

    min_watts: float = Field(gt=0, le=1_000_000)
    """The lowest cap, as the BMC counts the whole machine's draw."""


class Timeouts(Model):
    """How long each step may take, and how long a node is then left alone."""

    drain: Duration = 600
    """For the next pod to leave, from the last eviction. After it the node is uncordoned."""
    volume_detach: Duration = 120
    """For the drained pods' volumes to detach. After it the node is uncordoned."""
    shutdown: Duration | None = None
    """For the power to go off. Default: 3 times shutdown.seconds plus 2m, or else 15m."""
    boot: Duration | None = None
    """For the node to be Ready. Default: 3 times boot.seconds plus 30s, or else 15m."""
    start_up: Duration = 900
    """After that, for its devices to appear and its new taints to go. Until then it takes the pods
    that it can, and no other node is woken for those that it will."""
    back_off: Duration = 300
    """The rest after a failure. It doubles with each one in a row, up to 32 times this."""
    leave_on: Duration = 3600
    """How long a node that someone powered on or uncordoned by hand is left on."""


class NodePowerProfileSpec(Model):
    """The power curve of a kind of machine, and how Wattshed switches it on and off."""

    cel_rules: ClassVar = {
        "!has(self.powerCap) || (has(self.driver) && self.driver.type in "
        "['Redfish', 'IPMI', 'Webhook', 'Simulated'])": (
            "powerCap needs a Redfish, IPMI, Webhook or Simulated driver"
        )
    }

    node_selector: LabelSelector = LabelSelector()
    """Default: every node. Of several profiles, a node takes the one with the most terms here."""
    watts: tuple[Watts, ...] = Field(min_length=2, max_length=101)
    """The draw at evenly spaced CPU loads from idle to full, without the devices."""
    off_watts: Watts = 0
    """The draw while off, such as the BMC's."""
    boot: Transition | None = None
    """From power-on until the node is Ready. Nodes are woken this far ahead of planned starts."""
    shutdown: Transition | None = None
    """From the shutdown command until the power is off."""
    devices: tuple[Device, ...] = Field(
        default=(),
        max_length=16,
        json_schema_extra={
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["resource"],
        },
    )
    """GPUs and other extended resources."""
    driver: DriverSpec | None = None
    """Without one, a node is never drained or powered off."""
    power_cap: PowerCap | None = None
    """Without it, a node is never capped. It needs a Redfish, IPMI, Webhook or Simulated driver."""
    startup_taints: tuple[TaintKey, ...] = Field(default=(), max_length=32)
    """Keys of taints that a node has only until its agents are up, besides the usual ones. A key
    may contain *. They are never taken to be part of what the node is when it works."""
    timeouts: Timeouts = Timeouts()
    """Limits on each step of a power cycle."""

    def power_profile(self) -> PowerProfile:
        boot_seconds, boot_watts = self._cost(self.boot)
        shutdown_seconds, shutdown_watts = self._cost(self.shutdown)
        return PowerProfile(
            watts=self.watts,
            off_watts=self.off_watts,
            boot_seconds=boot_seconds,
            boot_watts=boot_watts,
            shutdown_seconds=shutdown_seconds,
            shutdown_watts=shutdown_watts,
            devices=tuple(
                DevicePower(device.resource, device.idle_watts, device.busy_watts)
                for device in self.devices
            ),
            min_cap_watts=self.power_cap.min_watts if self.power_cap else None,
        )

    @property
    def boot_timeout(self) -> float:
        return _timeout(self.timeouts.boot, self.boot, BOOT_SLACK_SECONDS)

    @property
    def shutdown_timeout(self) -> float:
        return _timeout(self.timeouts.shutdown, self.shutdown, SHUTDOWN_SLACK_SECONDS)

    def _cost(self, transition: Transition | None) -> tuple[float, float]:
        if transition is None:
            return 0.0, self.watts[0]
        return transition.seconds, self.watts[0] if transition.watts is None else transition.watts


def _timeout(given: float | None, usual: Transition | None, slack: float) -> float:
    if given is not None:
        return given
    return UNKNOWN_TIMEOUT_SECONDS if usual is None else SLOW_FACTOR * usual.seconds + slack


class NodePowerProfileStatus(Model):
    """What the operator made of the profile."""

    observed_generation: int | None = None
    """The generation of the spec that this describes."""
    nodes: int | None = None
    """How many nodes use this profile."""
    switchable: int | None = None
    """How many of them its driver has a usable address for."""
    conditions: Conditions = ()
    """Ready: the spec is usable. Switchable: every node has an address of its own.
    Overlapping: another profile selects some of the same nodes just as closely.
    DriverHealthy: no node is waiting for its driver to work again.
    Cappable, with powerCap: no node's BMC lacks, refuses or ignores caps."""
