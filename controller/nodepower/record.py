"""Where a node is in its power cycle, kept on the Node so that a restart resumes from there.

A kubelet can rewrite its own Node, so a record is a claim and never an authority: it holds no
address, its values are bounded, and every check is made again before a machine is switched off.
"""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

RECORD_ANNOTATION = "wattshed.dev/power"
MAX_REASON_LENGTH = 400
MAX_POWER_OFFS = 500
MAX_FAILURES = 1000
MAX_DEVICES = 32
MAX_TAINTS = 64
LATEST = 2.0**33
CLOCK_SKEW_SECONDS = 5.0

# Seconds since 1970, up to a year that every date library can still print.
Time = Annotated[float, Field(ge=0, le=LATEST)]
ExtendedResource = Annotated[str, Field(pattern="/")]


class Step(StrEnum):
    ON = "on"
    DRAINING = "draining"
    STOPPING = "stopping"  # asked to shut down
    FORCING = "forcing"  # did not shut down, and the profile allows cutting its power
    OFF = "off"
    BOOTING = "booting"
    STUCK = "stuck"  # neither Ready nor known to be off, so it needs a person


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False
    )

    version: Literal[1] = 1
    step: Step = Step.ON
    since: Time = 0.0
    cause: str = Field(default="", max_length=64)  # the reason of this step's Event
    reason: str = Field(default="", max_length=MAX_REASON_LENGTH)
    cordoned: bool = False  # the cordon is Wattshed's own, to be lifted by it
    retry_at: Time = 0.0
    failures: int = Field(default=0, ge=0, le=MAX_FAILURES)  # in a row
    # The driver's failures are counted apart, as they say nothing about the machine. While one is
    # outstanding the driver is probed, and the pause ends when it works again.
    driver_failing: bool = False
    driver_failures: int = Field(default=0, ge=0, le=MAX_FAILURES)
    powered_off_at: tuple[Time, ...] = Field(default=(), max_length=MAX_POWER_OFFS)
    # What the kubelet had last posted when this step began. A dead node stays Ready for most of
    # a minute, so only a change in these shows that it is alive.
    boot_id: str = ""
    heartbeat: str = ""
    # Its template; see `template.py`. Earlier versions recorded no taints.
    devices: dict[ExtendedResource, Annotated[float, Field(ge=0)]] = Field(
        default={}, max_length=MAX_DEVICES
    )
    taints: tuple[str, ...] | None = Field(default=None, max_length=MAX_TAINTS)
    # Its envelope's nodePower.maxBooting, which must outlive the envelope for the last wake-up.
    max_booting: int = Field(default=10, ge=1)

    @property
    def has_template(self) -> bool:
        """A node that is on has one only until it first matches it."""
        return self.step is not Step.ON or self.taints is not None or bool(self.devices)

    def is_ahead_of(self, now: float) -> bool:
        """Whether it was written by a clock that ran ahead."""
        return self.since > now + CLOCK_SKEW_SECONDS

    def redated(self, now: float) -> "Record":
        """As if written now, so that a wrong clock does not lengthen its pause."""
        if not self.is_ahead_of(now):
            return self
        times = {
            "since": now,
            "retry_at": max(self.retry_at - (self.since - now), 0.0),
            "powered_off_at": tuple(min(time, now) for time in self.powered_off_at),
        }
        return self.model_copy(update=times)

    def annotation(self) -> str:
        defaults = Record()
        idle = {name for name, value in self if value == getattr(defaults, name)}
        return self.model_dump_json(by_alias=True, exclude=idle - {"version", "step"})


UNTOUCHED = Record()


def parse_record(annotation: str | None) -> Record | None:
    """None if it is damaged or comes from a later version."""
    if annotation is None:
        return UNTOUCHED
    try:
        return Record.model_validate_json(annotation)
    except ValidationError:
        return None
