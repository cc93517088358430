"""What the custom resources have in common."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from controller.kube.times import UNIT_SECONDS, duration

# The part of `duration`'s notation which the API server accepts.
DURATION_PATTERN = r"^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$"


class Model(BaseModel):
    """Fields are snake_case here and camelCase in YAML; their descriptions reach kubectl explain.

    `cel_rules` maps a CEL expression to its message, for what the API server should refuse
    beyond single fields' bounds. It needs `max_length` on any list or string that it walks.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        extra="forbid",
        frozen=True,
    )
    cel_rules: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: Any, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core_schema)
        if cls.cel_rules:
            rules = [{"rule": rule, "message": text} for rule, text in cls.cel_rules.items()]
            handler.resolve_ref_schema(schema)["x-kubernetes-validations"] = rules
        return schema

    def to_raw(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def first_problem(error: ValidationError) -> str:
    """One line that names the field, such as `grid.limitWatts: Input should be a number`."""
    problem = error.errors()[0]
    where = ".".join(str(part)[:80] for part in problem["loc"])
    what = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {what}" if where else what


def parse_duration(text: str) -> float:
    """The seconds in a duration such as `90s`, `1h30m` or `2d`. An error quotes the text."""
    try:
        return duration(text)
    except ValueError as error:
        raise ValueError(f"{text[:40]!r} {error}") from None


def format_duration(seconds: float) -> str:
    for unit in ("h", "m"):
        if seconds and seconds % UNIT_SECONDS[unit] == 0:
            return f"{seconds / UNIT_SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


# Seconds in Python, and text such as "10m" in YAML: `timeout: Duration = 600`.
Duration = Annotated[
    float,
    Field(ge=0),
    BeforeValidator(_seconds),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "pattern": DURATION_PATTERN, "maxLength": 64}),
]
Watts = Annotated[float, Field(ge=0, le=1e12)]
PerKWh = Annotated[float, Field(ge=-1e9, le=1e9)]
Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone, such as Europe/Berlin") from None
    return name


TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_known_zone)]


class Requirement(Model):
    """A test of one label."""

    cel_rules: ClassVar = {
        "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)": (
            "In and NotIn need values; Exists and DoesNotExist take none"
        )
    }

    key: str
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is tested."""
    values: tuple[str, ...] = ()
    """The values for In and NotIn."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Model):
    """Selects by labels. An empty selector selects everything."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be present with these values."""
    match_expressions: tuple[Requirement, ...] = Field(default=(), max_length=64)
    """Tests that must all pass."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class SecretRef(Model):
    """A Secret in the operator's namespace."""

    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)
    """The Secret's name."""


class Condition(Model):
    """One aspect of an object's state."""

    type: str
    """The aspect, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as one CamelCase word."""
    message: str = ""
    """The cause, for a person."""
    last_transition_time: str | None = Field(
        default=None, json_schema_extra={"format": "date-time"}
    )
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this describes."""


def condition(kind: str, holds: bool | None, reason: str, message: str = "") -> Condition:
    if holds is None:
        return Condition(type=kind, status="Unknown", reason=reason, message=message)
    return Condition(type=kind, status="True" if holds else "False", reason=reason, message=message)


def stamped(
    new: list[Condition], old: tuple[Condition, ...], now: str, generation: int
) -> tuple[Condition, ...]:
    """Conditions ready to be stored: each keeps its transition time unless its status changed."""
    since = {(each.type, each.status): each.last_transition_time for each in old}
    return tuple(
        each.model_copy(
            update={
                "last_transition_time": since.get((each.type, each.status)) or now,
                "observed_generation": generation,
            }
        )
        for each in new
    )


Conditions = Annotated[
    tuple[Condition, ...],
    Field(
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    ),
]
