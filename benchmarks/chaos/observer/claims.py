"""The envelope's status never claims a limit that the machines' own meters show to be broken.

Each renewal of the Lease shows that an operator is at work, and by what clock. A claim is not held
against one whose clock has been stepped, nor against nobody.
"""

import math
import time
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

REACTION_SECONDS = 10.0  # as the manual promises
SAMPLE_SECONDS = 0.25
ROUNDING_WATTS = 1.0
SAMPLING_SECONDS = 2.0  # the operator looks once a second, so it may miss that at either end
START_SECONDS = 20.0  # for a new leader to read the cluster and its telemetry
LAPSE_SECONDS = 3.0  # between renewals, past which the operator was not at work throughout
STEPPED_SECONDS = 15.0  # a clock that is off by more has been stepped; the least step is 30 s


@dataclass(frozen=True)
class Window:
    name: str
    start: float
    end: float
    watts: float


@dataclass(frozen=True)
class Terms:
    """What one generation of an envelope's spec allows."""

    times: tuple[float, ...]  # none if they can be read in several ways: nothing is judged then
    sun: tuple[float, ...]
    grid_watts: float
    windows: tuple[Window, ...]

    def sun_at(self, at):
        if not (times := self.times):
            return math.inf
        index = bisect_right(times, at) - 1
        return self.sun[index] if index >= 0 and at < 2 * times[-1] - times[-2] else 0.0

    def allowed_at(self, at):
        limits = [each.watts for each in self.windows if each.start <= at < each.end]
        return self.sun_at(at) + min([self.grid_watts, *limits])


@dataclass(frozen=True)
class Envelope:
    generation: int
    observed_generation: int | None
    within: str | None  # the status of WithinEnvelope
    outcomes: tuple[tuple[str, str, float], ...]  # each curtailment's name, outcome and notice
    terms: Terms = field(repr=False)
    seen_at: float = field(default_factory=time.time, compare=False)


@dataclass(frozen=True)
class Renewal:
    holder: str | None
    at: float  # by the holder's clock
    since: float = -math.inf  # when it took the Lease
    seen_at: float = field(default_factory=time.time, compare=False)


def read_envelope(raw):
    spec, status = raw["spec"], raw.get("status", {})
    points, grid = spec.get("renewable", {}).get("forecast", ()), spec["grid"]
    windows = (
        Window(each["name"], _seconds(each["from"]), _seconds(each["until"]), each["limitWatts"])
        for each in grid.get("curtailments", ())
    )
    times = tuple(_seconds(point["time"]) for point in points)
    terms = Terms(
        times=times if len(times) > 1 and all(a < b for a, b in pairwise(times)) else (),
        sun=tuple(point["watts"] for point in points),
        grid_watts=grid["limitWatts"],
        windows=tuple(windows),
    )
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    return Envelope(
        generation=raw["metadata"]["generation"],
        observed_generation=status.get("observedGeneration"),
        within=conditions.get("WithinEnvelope"),
        outcomes=tuple(
            (each["name"], each["outcome"], _seconds(each["announcedAt"]))
            for each in status.get("curtailments", ())
        ),
        terms=terms,
    )


def read_lease(raw):
    spec = raw["spec"]
    times = (_seconds(spec[key]) for key in ("renewTime", "acquireTime"))
    return Renewal(spec.get("holderIdentity"), *times)


def false_claims(changes, watts_at, seen):
    """Yields each violation, and counts in `seen` what could have been one.

    `watts_at(time)` is what the machines truly drew.
    """
    yield from _of_the_envelope(changes, watts_at, seen)
    yield from _of_curtailments(changes, watts_at, seen)


def unreported(objects):
    """Yields what the status has yet to say once the faults have stopped."""
    for envelope in objects.values():
        if isinstance(envelope, Envelope):
            if envelope.observed_generation != envelope.generation:
                yield "the envelope's status is of an older spec"
            for name, outcome, _ in envelope.outcomes:
                if outcome in ("Pending", "Active"):
                    yield f"{name} is {outcome}"


def _of_the_envelope(changes, watts_at, seen):
    """A claim is judged by the generation of the spec that it names."""
    generations, claimed, claimant, last, false_seconds = {}, None, None, None, 0.0
    for revision, uid, new in changes:
        if isinstance(new, Envelope):
            generations[uid, new.generation] = new.terms
            said = generations.get((uid, new.observed_generation)), new.within
            if said != claimed:
                claimed, claimant = said, last and last.holder
        elif new is None and any(uid == known for known, _ in generations):
            claimed = None
        elif isinstance(new, Renewal):
            before, last = last, new
            terms, within = claimed or (None, None)
            starting = claimant != new.holder and 0 <= new.at - new.since < START_SECONDS
            if starting or not (terms and _unbroken(before, new)):
                false_seconds = 0.0
                continue
            samples = _samples(before.at, new.at)
            over = all(watts_at(at) > terms.allowed_at(at) + ROUNDING_WATTS for at in samples)
            seen["seconds over the envelope"] += (new.at - before.at) * over
            so_far = false_seconds
            false_seconds = so_far + new.at - before.at if over and within == "True" else 0.0
            if so_far <= REACTION_SECONDS < false_seconds:
                yield (
                    f"at {revision}: WithinEnvelope has been True for {false_seconds:.0f} s over "
                    f"the limit: {watts_at(new.at):.0f} W of {terms.allowed_at(new.at):.0f} W"
                )


def _of_curtailments(changes, watts_at, seen):
    """Met claims that from when the operator learned of it, the grid draw was over for no more
    than 10 s and a tenth of the time, whether or not an operator was there to see."""
    versions, judged, clock_is_right = [], set(), True
    for revision, _, new in changes:
        if isinstance(new, Renewal):
            clock_is_right = abs(new.at - new.seen_at) < STEPPED_SECONDS
        if not isinstance(new, Envelope):
            continue
        versions.append(new)
        windows = {each.name: each for each in new.terms.windows}
        for name, outcome, announced_at in new.outcomes:
            if outcome in ("Pending", "Active") or name not in windows or (name, outcome) in judged:
                continue
            judged.add((name, outcome))
            seen[f"curtailments {outcome.lower()}"] += 1
            window = replace(windows[name], start=max(windows[name].start, announced_at))
            over = _seconds_over(window, versions, watts_at)
            forgiven = REACTION_SECONDS + (window.end - window.start) / 10 + SAMPLING_SECONDS
            if outcome == "Met" and over > forgiven and clock_is_right:
                yield f"at {revision}: {name} is Met, though it was exceeded for {over:.0f} s"


def _seconds_over(window, versions, watts_at):
    times, over = [each.seen_at for each in versions], 0
    for at in _samples(window.start, window.end):
        terms = versions[max(bisect_right(times, at) - 1, 0)].terms
        over += watts_at(at) > terms.sun_at(at) + window.watts + ROUNDING_WATTS
    return over * SAMPLE_SECONDS


def _unbroken(before, now):
    return (
        before is not None
        and before.holder == now.holder
        and 0 < now.at - before.at < LAPSE_SECONDS
        and abs(now.at - now.seen_at) < STEPPED_SECONDS
    )


def _samples(start, end):
    steps = math.ceil((end - start) / SAMPLE_SECONDS)
    return [start + step * SAMPLE_SECONDS for step in range(steps)]


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()
