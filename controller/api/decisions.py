"""The reasons and the plan behind an envelope's state, as the operator publishes them.

They are too large and change too often for a status, so each envelope has a ConfigMap in the
operator's namespace, which is deleted with it.
"""

from typing import Literal

from pydantic import AwareDatetime, Field

from controller.api.base import Model
from controller.api.envelope import PowerPoint
from controller.kube.client import Api
from controller.kube.resources import CONFIG_MAPS

KEY = "decisions.json"


class PlannedStart(Model):
    pod: str
    at: AwareDatetime | None = None  # None: the plan found no room for it
    ends_at: AwareDatetime | None = None
    due_at: AwareDatetime | None = None
    node: str | None = None
    running: bool = False
    reason: str = ""


class Decisions(Model):
    """The lists are cut short to fit a ConfigMap; `omitted` counts what was left out."""

    version: Literal[1] = 1
    kept_on: dict[str, tuple[str, ...]]  # by reason, the nodes that it keeps on
    would_be_off: dict[str, tuple[str, ...]]  # likewise, in Observe mode
    at_risk: dict[str, str]  # by pod, why it will miss its due date
    starts: tuple[PlannedStart, ...]  # waiting pods first, the earliest first
    demand: tuple[PowerPoint, ...]
    supply: tuple[PowerPoint, ...]
    omitted: int = 0
    unpowered: tuple[str, ...] = ()  # other schedulers' pods that the limit denies a node
    whys: dict[str, str] = Field(default_factory=dict)  # the `Why` of each reason for a node
    kept_off: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # though they are needed


def config_map_name(envelope: str) -> str:
    return f"wattshed-decisions-{envelope}"


async def read_decisions(api: Api, namespace: str, envelope: str) -> Decisions | None:
    found = await api.find(CONFIG_MAPS.path(f"{namespace}/{config_map_name(envelope)}"))
    if found is None:
        return None
    return Decisions.model_validate_json(found["data"][KEY], extra="ignore")
