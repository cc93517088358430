"""What the operator reports in a PowerEnvelope's status."""

from typing import Literal

from pydantic import AwareDatetime, Field

from controller.api.base import Conditions, Model
from controller.api.envelope import PowerPoint
from policies.model.envelope import Curtailment

MAX_DEMAND_POINTS = 96

Basis = Literal["Measured", "Modelled", "Mixed"]
BASES = {"Measured": "measured", "Modelled": "modelled", "Mixed": "partly measured"}
CurtailmentOutcome = Literal["Pending", "Active", "Met", "Missed", "Unknown"]


class NodeCounts(Model):
    """The envelope's nodes by power state."""

    total: int | None = None
    """All of them."""
    on: int | None = None
    """Powered on."""
    draining: int | None = None
    """Cordoned, and being emptied before they go off."""
    stopping: int | None = None
    """Shutting down."""
    off: int | None = None
    """Powered off."""
    booting: int | None = None
    """Powered on, and not yet Ready."""


class PodCounts(Model):
    """The pods that the envelope is affecting."""

    held: int | None = None
    """Waiting for power or for their release time."""
    throttled: int | None = None
    """Running under a lowered CPU limit."""
    at_risk: int | None = None
    """Expected to miss their due date."""


class Observation(Model):
    """What Enforce would do now. Present only in Observe mode."""

    nodes_off: int | None = None
    """Nodes that it would have powered off."""
    pods_held: int | None = None
    """Jobs that it would still be holding."""
    pods_resized: int | None = None
    """Pods whose CPU request or limit it would have changed."""
    pods_evicted: int | None = None
    """Pods that it would have moved or paused."""
    saved_watts: float | None = None
    """How much less the site would draw with those nodes off, by their profiles."""
    nodes_needing_drivers: int | None = None
    """Those of nodesOff whose NodePowerProfile has no driver yet."""
    watts_needing_drivers: float | None = None
    """The part of savedWatts that drivers for those nodes would bring."""
    pods_assumed: int | None = None
    """Those of podsHeld and podsResized that have not opted in. While there is no WorkloadPolicy,
    one with `due: 12h` and `minCpuPercent: 25` is assumed outside the system's namespaces."""


class CurtailmentStatus(Model):
    """One window of a curtailment, and how the site has kept to it."""

    name: str
    """The curtailment's name."""
    start: AwareDatetime = Field(alias="from")
    """When it begins."""
    until: AwareDatetime
    """When it ends, or was cancelled."""
    limit_watts: float
    """The most that the site may draw from the grid."""
    announced_at: AwareDatetime
    """When the operator first listed it. It is judged from then on at the earliest."""
    outcome: CurtailmentOutcome
    """Met if the draw was over the limit for no more than 10 s and 1% of the time. Unknown if
    that and the time in which it was not known come to over 10 s and a tenth of the time."""
    peak_watts: float | None = None
    """The highest grid draw in it."""
    over_wh: float | None = None
    """The energy above the limit."""
    over_seconds: float | None = None
    """The time above the limit."""
    seen_seconds: float | None = None
    """The time that these figures cover."""
    basis: Basis | None = None
    """Whether they come from telemetry, from the nodes' profiles, or from both."""

    @property
    def window(self) -> Curtailment:
        times = self.start.timestamp(), self.until.timestamp()
        return Curtailment(*times, self.limit_watts, self.name)


class PeakStatus(Model):
    """This month's highest mean grid draw of a quarter hour."""

    watts: float
    """That mean."""
    at: AwareDatetime
    """When the quarter hour began."""
    basis: Basis
    """Whether it comes from telemetry, from the nodes' profiles, or from both."""


class PowerEnvelopeStatus(Model):
    """What the operator last saw and decided."""

    observed_generation: int | None = None
    """The generation of the spec that is in force."""
    conditions: Conditions = ()
    """Ready, ForecastReady, WithinEnvelope, DueDatesMet, NeededNodesOn, Overlapping,
    PolicyHealthy, TelemetryHealthy, CurtailmentSourcesReady if it has any, and with a
    temperature ceiling WithinTemperature."""
    power_watts: float | None = None
    """The site's present draw, with PUE."""
    power_basis: Basis | None = None
    """Whether powerWatts comes from telemetry, from the nodes' profiles, or from both."""
    renewable_watts: float | None = None
    """Present renewable power: measured, else forecast, else 0."""
    envelope_watts: float | None = None
    """The most that the site may draw now. Absent without a grid limit."""
    green_percent: int | None = None
    """The share of the present draw that does not come from the grid."""
    nodes: NodeCounts | None = None
    pods: PodCounts | None = None
    planned_demand: tuple[PowerPoint, ...] | None = Field(
        default=None, max_length=MAX_DEMAND_POINTS
    )
    """The draw that the plan expects, for a power-side controller to read."""
    observation: Observation | None = None
    curtailments: tuple[CurtailmentStatus, ...] | None = None
    """The last 32 windows, those under way, and the next of each curtailment, by their start."""
    peak: PeakStatus | None = None

    @property
    def active_curtailments(self) -> list[CurtailmentStatus]:
        return [each for each in self.curtailments or () if each.outcome == "Active"]


def _of_condition(kind: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'


COLUMNS = (
    ("Mode", "string", ".spec.mode"),
    ("Policy", "string", ".spec.policy"),
    ("Watts", "number", ".status.powerWatts"),
    ("Renewable", "number", ".status.renewableWatts"),
    ("Green%", "integer", ".status.greenPercent"),
    ("On", "integer", ".status.nodes.on"),
    ("Off", "integer", ".status.nodes.off"),
    ("Held", "integer", ".status.pods.held"),
    ("Forecast", "string", _of_condition("ForecastReady", "reason")),
    ("Ready", "string", _of_condition("Ready", "status")),
)
