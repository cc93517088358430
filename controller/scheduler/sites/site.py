"""One envelope while the operator runs: its spec, its policy, its pods and what was last found."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from controller.api.envelope import PowerEnvelopeSpec
from controller.api.status import PowerEnvelopeStatus
from controller.background import Pace
from controller.kube.events import Subject
from controller.kube.resources import ENVELOPES, Raw
from controller.scheduler.sites.forecasts import Forecasts
from controller.scheduler.sites.planning import Planning
from controller.scheduler.sites.shadow import Shadow
from policies.cycle import FALLBACK, Cycle
from policies.estimate.heat.thermometry import Thermometry
from policies.estimate.lateness import LateJobs
from policies.model.envelope import Envelope
from policies.model.reasons import Reason
from policies.model.snapshot import Peak
from policies.policy import Policy
from policies.power.curtailing import with_returns
from policies.presets import build_policy

TICK_SECONDS = 1.0


@dataclass
class Findings:
    """What the last look at the running pods and nodes turned up."""

    kept_on: dict[str, Reason] = field(default_factory=dict)
    at_risk: dict[str, Reason] = field(default_factory=dict)
    over_envelope: Reason | None = None
    kept_off: dict[str, Reason] = field(default_factory=dict)  # nodes that are needed
    unpowered: set[str] = field(default_factory=set)  # see Transaction


@dataclass(eq=False)
class Site:
    name: str | None  # None: the nodes that no envelope selects
    uid: str = ""
    generation: int = 0
    spec: PowerEnvelopeSpec | None = None  # the last that could be read
    problem: str | None = None  # why the present one cannot
    forecasts: Forecasts = field(default_factory=Forecasts)
    envelope: Envelope = field(default_factory=lambda: Envelope(None))
    thermometry: Thermometry = field(default_factory=Thermometry)

    cycle: Cycle = field(default_factory=lambda: Cycle(FALLBACK))  # the one that acts
    planning: Planning = field(default_factory=Planning)
    shadow: Shadow | None = None  # in Observe mode, where the spec's policy runs instead

    waiting: set[str] = field(default_factory=set)
    ready: set[str] = field(default_factory=set)  # of those, all that wait for no time or plan
    next_start: float = math.inf  # the first of those times
    reviewing: Pace = field(default_factory=Pace)
    reconciling: Pace = field(default_factory=Pace)
    allowed_watts: float = math.inf  # the envelope when it was last looked at
    surplus_watts: float = 0.0  # renewable power less the draw, likewise
    peak: Peak = field(default_factory=Peak)
    warming_up: bool = False  # its forecasts or telemetry are being read for the first time

    late_jobs: LateJobs = field(default_factory=LateJobs)
    findings: Findings = field(default_factory=Findings)
    errors: dict[str, str] = field(default_factory=dict)  # by step: how the policy last failed
    stored_status: PowerEnvelopeStatus = field(default_factory=PowerEnvelopeStatus)

    @property
    def subject(self) -> Subject:
        return Subject(ENVELOPES, self.name or "", self.uid)

    @property
    def policy(self) -> Policy:
        return self.cycle.policy

    @property
    def enforced(self) -> bool:
        return self.spec is not None and self.shadow is None

    @property
    def step_seconds(self) -> float:
        return max(TICK_SECONDS, self.reconciling.busy_period_seconds)

    def resume(self, stored: Raw) -> None:
        """Take over from the last leader's status, with the curtailments that it had begun."""
        with suppress(ValidationError):
            self.stored_status = PowerEnvelopeStatus.model_validate(stored, extra="ignore")
        records = self.stored_status.curtailments or ()
        begun = tuple(each.window for each in records if each.outcome != "Pending")
        self.envelope = replace(self.envelope, curtailments=begun)

    def adopt(self, spec: PowerEnvelopeSpec) -> None:
        """Follow an edited spec. The policy keeps its memory unless it or the mode has changed."""
        if self.spec is None or (self.spec.policy, self.spec.mode) != (spec.policy, spec.mode):
            self.renew_policy(spec)
        self.spec = spec
        self.forecasts.adopt(spec)
        known = self.envelope.curtailments
        self.envelope = replace(spec.envelope(self.name or ""), curtailments=known)
        self._start_afresh()

    def renew_policy(self, spec: PowerEnvelopeSpec) -> None:
        """Start the policy with no memory and no plan."""
        policy, observing = build_policy(spec.policy), spec.mode == "Observe"
        self.cycle = Cycle(FALLBACK if observing else policy)
        self.shadow = Shadow(Cycle(policy), since=math.floor(time.time())) if observing else None
        self.planning = Planning(unplanned=set(self.waiting))
        self.findings, self.errors = Findings(), {}
        self._start_afresh()

    def follow_forecasts(self, now: float) -> None:
        renewable, carbon, price = self.forecasts.usable(now)
        listed = self.forecasts.curtailments(now)
        envelope = replace(
            self.envelope,
            renewable=renewable,
            carbon=carbon,
            price=price,
            curtailments=with_returns(listed, self.envelope.curtailments, now),
        )
        if envelope != self.envelope:
            self.envelope = envelope
            self._start_afresh()

    def _start_afresh(self) -> None:
        self.planning.edited = True
        if self.policy.planner is None:  # or else once the plan is made
            self.reviewing.hurry()
        self.reconciling.hurry()
