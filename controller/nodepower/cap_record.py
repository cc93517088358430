"""What Wattshed did to a node's power cap, kept on the Node so that anyone can put it back."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from controller.drivers.base import Document
from controller.nodepower.record import MAX_REASON_LENGTH, Time
from policies.model.node import Cap
from policies.model.reasons import Reason, Why

CAP_ANNOTATION = "wattshed.dev/power-cap"
CAPPED_LABEL = "wattshed.dev/capped"  # while there is a setting to put back; it bars an uninstall
# BMCs round a cap by this much.
ROUNDING_WATTS = 2.0

Watts = Annotated[float, Field(gt=0, le=1e9)]


class CapRecord(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False
    )

    version: Literal[1] = 1
    # The BMC's setting before the first write. None: Wattshed has changed nothing.
    earlier: Document | None = Field(default=None, max_length=16)
    own_watts: Watts | None = None  # the admin's cap, which that setting holds
    least_watts: Watts | None = None  # of the BMC's range
    writing: Watts | None = None  # a cap that may or may not have reached the BMC
    watts: Watts | None = None  # Wattshed's cap, as it was read back
    drawn: Watts | None = None  # what the node was measured at, where that cap does not hold
    since: Time = 0.0
    reason: str = Field(default="", max_length=MAX_REASON_LENGTH)
    for_heat: bool = False
    problem: str = Field(default="", max_length=MAX_REASON_LENGTH)

    @property
    def taken(self) -> bool:
        return self.earlier is not None

    def wrote(self, watts: float | None) -> bool:
        """Whether a BMC's cap is Wattshed's. One may raise a cap to a floor that it never told."""
        if watts is None or not self.taken:
            return False
        landed = self.writing and watts >= self.writing - ROUNDING_WATTS and watts != self.own_watts
        return watts == self.watts or bool(landed)

    def cap(self, min_watts: float, refusal: Reason | None) -> Cap:
        """As a policy sees it."""
        held = max(self.watts or math.inf, self.drawn or 0.0)
        return Cap(
            least_watts=max(min_watts, self.least_watts or 0.0),
            watts=held,
            in_force=held,
            own_watts=self.own_watts or math.inf,
            changed_at=self.since,
            for_heat=self.for_heat and held < math.inf,
            refusal=Why.CANNOT_CAP(error=self.problem) if self.problem else refusal,
        )

    def annotation(self) -> str | None:
        """None if there is nothing to put back or to tell."""
        if not (self.taken or self.problem):
            return None
        idle = {name for name, value in self if value == getattr(NEVER_CAPPED, name)}
        return self.model_dump_json(by_alias=True, exclude=idle - {"version"})


NEVER_CAPPED = CapRecord()


def parse_cap_record(annotation: str | None) -> CapRecord | None:
    """None if it is damaged or comes from a later version."""
    if annotation is None:
        return NEVER_CAPPED
    try:
        return CapRecord.model_validate_json(annotation)
    except ValidationError:
        return None
