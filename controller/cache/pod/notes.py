"""What Wattshed writes on pods and Jobs so that a restart loses nothing.

Each note is versioned JSON, and one that does not validate counts as absent. A pod's notes are
the messages of conditions in its status, which its owner cannot write. A Job's are annotations,
and are believed only within bounds.
"""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from controller.cache.pod.annotations import (
    DAY_SECONDS,
    MAX_CHARACTERS,
    MAX_CORES,
    MAX_RUN_DAYS,
    PREFIX,
)
from controller.kube.resources import Raw

SCHEDULER_NAME = "wattshed"
GATE = PREFIX + "plan"
# On a pod whose gate came from the webhook: the name of the WorkloadPolicy.
GATED_BY = PREFIX + "gated-by"
USE_THE_GATE = f"leave schedulerName unset and use the scheduling gate {GATE}"
# Says why a gated pod waits, since its PodScheduled condition is its own scheduler's.
GATED_CONDITION = PREFIX + "Released"

Millicores = Annotated[int, Field(ge=0, le=MAX_CORES * 1000)]
Time = Annotated[float, Field(ge=0, le=2**33)]


class Note(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    key: ClassVar[str]  # of its annotation, or the type of its condition

    v: Literal[1] = 1

    @classmethod
    def among(cls, texts: Mapping[str, str], suffix: str = "") -> Self | None:
        text = texts.get(cls.key + suffix)
        if text is None or len(text) > MAX_CHARACTERS:
            return None
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None

    def written(self, suffix: str = "") -> dict[str, str]:
        return {self.key + suffix: self.model_dump_json()}


class Original(Note):
    """A resized pod's CPU as its owner declared it."""

    key = PREFIX + "original-cpu"

    containers: dict[str, tuple[Millicores, Millicores | None]]  # request and limit, by name
    # A limit cannot be removed, so one of this size stands for none.
    no_limit: Millicores
    # Its sizes before and after Wattshed's last resize. At any other, someone else has resized
    # it since, and this note no longer holds.
    sizes: tuple[str, str]


class Progress(Note):
    """Work done, in seconds at full speed. On a resized or capped pod, and a paused one's Job."""

    key = PREFIX + "progress"

    seconds: Annotated[float, Field(ge=0, le=MAX_RUN_DAYS * DAY_SECONDS)]
    at: Time
    pod: str  # the uid of the pod that did it


class Ungated(Note):
    """Wattshed lifted this pod's gate. It is also written as an annotation, for people."""

    key = PREFIX + "ungated"

    at: Time
    node: str | None = None  # the node that it was steered to


class Admitted(Note):
    """An annotation that Kueue puts on the pods of a Workload which Wattshed has let start.

    A tenant who writes it gains nothing that leaving out `due` would not give.
    """

    key = PREFIX + "admitted"

    workload: str
    at: Time  # when the Workload was created, from which a relative due date goes on counting


class Planned(Note):
    """When a held pod is to start, for its owner, who may not read the whole plan."""

    key = PREFIX + "planned"

    at: float | None  # None: no time can be given
    due: float | None

    @classmethod
    def on(cls, pod: Raw) -> Self | None:
        conditions = (pod.get("status") or {}).get("conditions") or ()
        return cls.among({each["type"]: each.get("message", "") for each in conditions})
