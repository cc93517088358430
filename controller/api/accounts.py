"""The daily totals that the operator keeps and `wattshed report` reads.

Each envelope has a ConfigMap for each month, in the operator's namespace. Nothing owns it, so it
outlives the envelope. Each day is one key, such as `2027-06-12.v1.json.gz`. Another format gets
another key, so that no version rewrites or drops what a later one has stored.
"""

import base64
import gzip
import hashlib
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import date
from itertools import accumulate
from typing import Annotated, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
)

from controller.api.base import TimeZone, first_problem

MONTH_LABEL = "wattshed.dev/accounts"  # its value is the month, such as 2027-06
ENVELOPE_ANNOTATION = "wattshed.dev/envelope"
DAY_KEY = re.compile(r"(\d{4}-\d\d-\d\d)\.v1\.json\.gz")
MONTHS_KEPT = 13  # besides the present one
MAX_ROWS = 250
MAX_DAY_BYTES = 30_000  # packed, so that 31 days fit a ConfigMap
MAX_UNPACKED_BYTES = 2_000_000
MAX_LABEL_CHARACTERS = 1000  # of one namespace
NAME_LABEL = "kubernetes.io/metadata.name"
IDLE, OTHER = "(idle)", "(other)"

# A key of `Day.saving` joins one of each of these with dots.
SAVED, WOULD_SAVE = "saved", "would_save"
LEVERS = ("power_off", "sizing", "shifting")
QUANTITIES = ("energy_kwh", "grid_kwh", "cost", "carbon_kg")
NEEDS_DRIVERS = "needs_drivers"  # in a lever's place: the part that takes drivers which are missing
# Alone, the seconds for which Observe mode assumed a WorkloadPolicy. With a lever and a namespace,
# what that namespace would have saved, in the quantity that the envelope's objective names.
ASSUMED = "assumed"

Moment = Annotated[float, Field(ge=0, le=1e11)]  # Unix seconds
Figure = Annotated[float, Field(ge=-1e24, le=1e24)]  # so that no sum or product overflows


class Tenant(NamedTuple):
    """A namespace with the labels that it had at the time. When they change it has a new row."""

    namespace: str
    labels: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, namespace: str, labels: Mapping[str, str]) -> Self:
        """Where there are too many labels, the longest are left out."""
        pairs = sorted((len(k + v), k, v) for k, v in labels.items() if k != NAME_LABEL)
        fitting = bisect_right(list(accumulate(size for size, _, _ in pairs)), MAX_LABEL_CHARACTERS)
        return cls(namespace, tuple((key, value) for _, key, value in pairs[:fitting]))

    def label(self, key: str) -> str | None:
        return self.namespace if key == NAME_LABEL else dict(self.labels).get(key)


@dataclass(slots=True)
class Usage:
    """Every figure adds up, over rows, days and envelopes. Energy includes PUE."""

    energy_kwh: Figure = 0.0
    measured_kwh: Figure = 0.0  # the part that nodes' meters reported
    battery_kwh: Figure = 0.0
    grid_kwh: Figure = 0.0
    cost: Figure = 0.0
    unpriced_kwh: Figure = 0.0  # grid energy that `cost` leaves out, for want of a price
    carbon_kg: Figure = 0.0
    unrated_kwh: Figure = 0.0  # likewise for `carbon_kg`
    on_time: int = 0  # pods that succeeded by their due date
    late: int = 0  # and that succeeded or failed after it

    def add(self, other: "Usage", share: float = 1) -> None:
        for name in _FIGURES:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount * share)


_FIGURES = [each.name for each in fields(Usage)]


def total(usages: Iterable[Usage]) -> Usage:
    whole = Usage()
    for each in usages:
        whole.add(each)
    return whole


class Peak(NamedTuple):
    """The highest mean grid draw of a quarter hour."""

    watts: Figure
    at: Moment


class Curtailed(NamedTuple):
    name: str
    met: bool | None  # None: too little of it was seen
    over_kwh: Figure


_PAIRS = list[tuple[Tenant, Usage]]
_ROWS = TypeAdapter(_PAIRS, config=ConfigDict(allow_inf_nan=False))
# JSON's keys are text, so the rows are stored as pairs.
Rows = Annotated[
    dict[Tenant, Usage],
    BeforeValidator(lambda pairs: dict(_ROWS.validate_python(pairs))),
    PlainSerializer(lambda rows: list(rows.items()), return_type=_PAIRS),
]


class Day(BaseModel):
    """One envelope's day. The site's total is the sum of the rows, and is not stored."""

    model_config = ConfigDict(allow_inf_nan=False)

    writer: str = ""  # tells a write that landed unanswered from another operator's
    time_zone: TimeZone = "UTC"
    currency: str = ""
    demand_charge_per_kw: Figure = 0.0
    seconds: Figure = 0.0  # that were counted; the rest of the day is a gap
    first: Moment | None = None  # when counting began and ended
    last: Moment | None = None
    peak: Peak | None = None
    uncounted_nodes: int = 0  # the most at one time that had neither a profile nor a meter
    curtailments: list[Curtailed] = Field(default_factory=list)
    saving: dict[str, Figure] = Field(default_factory=dict)
    rows: Rows = Field(default_factory=dict)

    def row(self, tenant: Tenant) -> Usage:
        return self.rows.setdefault(tenant, Usage())

    def cover(self, start: float, end: float) -> None:
        self.seconds += end - start
        self.first, self.last = min(self.first or start, start), max(self.last or end, end)

    def reach(self, peak: Peak) -> None:
        if self.peak is None or peak.watts > self.peak.watts:
            self.peak = peak

    def add_saving(self, amounts: Mapping[str, float]) -> None:
        for key, amount in amounts.items():
            self.saving[key] = self.saving.get(key, 0.0) + amount

    def after(self, earlier: "Day") -> "Day":
        """The sum of both, with this one's settings."""
        both = self.model_copy(update={"rows": {}, "saving": dict(self.saving)})
        both.seconds += earlier.seconds
        both.uncounted_nodes = max(self.uncounted_nodes, earlier.uncounted_nodes)
        times = [each for each in (self.first, self.last, earlier.first, earlier.last) if each]
        both.first, both.last = min(times, default=None), max(times, default=None)
        if earlier.peak:
            both.reach(earlier.peak)
        both.curtailments = earlier.curtailments + self.curtailments
        both.add_saving(earlier.saving)
        for tenant, usage in (*earlier.rows.items(), *self.rows.items()):
            both.row(tenant).add(usage)
        return both

    def packed(self) -> str:
        """For `binaryData`. The smallest rows are summed, until it is within its limits."""
        most = MAX_ROWS
        while True:
            text = self._largest(most).model_dump_json(exclude_defaults=True)
            packed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
            if len(packed) <= MAX_DAY_BYTES or not most:
                return base64.b64encode(packed).decode()
            most = most * 3 // 4

    @classmethod
    def unpacked(cls, stored: str) -> Self:
        """Raises ValueError if it is damaged."""
        try:
            unzip = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
            text = unzip.decompress(base64.b64decode(stored), MAX_UNPACKED_BYTES)
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise ValueError(first_problem(error)) from None
        except zlib.error:
            raise ValueError("it is not gzip") from None

    def _largest(self, most: int) -> "Day":
        named = [each for each in self.rows if each.namespace not in (IDLE, OTHER)]
        named.sort(key=lambda each: self.rows[each].energy_kwh, reverse=True)
        rows = dict(self.rows)
        if smallest := named[most:]:
            other = rows.get(Tenant(OTHER), Usage())
            rows[Tenant(OTHER)] = total([other, *map(rows.pop, smallest)])
        return self.model_copy(update={"rows": rows})


def day_key(day: date) -> str:
    return f"{day}.v1.json.gz"


def config_map_name(envelope: str, month: str) -> str:
    if len(envelope) > 200:
        envelope = hashlib.sha256(envelope.encode()).hexdigest()
    return f"wattshed-accounts-{envelope}-{month}"
