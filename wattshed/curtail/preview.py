"""Rehearses an envelope with and without a new curtailment, and says how the two differ."""

import time
from collections.abc import Iterator

from controller.api.base import Model
from controller.api.contract import Curtailment
from controller.api.envelope import PowerEnvelopeSpec
from controller.kube.client import Api
from policies.model.estimator import DAY_SECONDS
from policies.model.wording import count
from policies.presets import DEFAULT_POLICY, build_policy
from wattshed.inspection.leadership import find_operator
from wattshed.plan.candidates import Candidate
from wattshed.plan.rehearsing import rehearse
from wattshed.plan.timeline import Figures, RehearsedCurtailment
from wattshed.plan.wording import MODELLED
from wattshed.terminal.printer import BAD, GOOD, NOTICE, QUIET, Terminal
from wattshed.terminal.wording import length, watts

REHEARSED_SECONDS = 6 * DAY_SECONDS


class Preview(Model):
    envelope: str
    curtailment: Curtailment
    expected: RehearsedCurtailment | None = None  # of its first window, as are the figures
    without: Figures | None = None
    curtailed: Figures | None = None
    notes: tuple[str, ...] = ()


async def preview(
    api: Api, namespace: str, name: str, spec: PowerEnvelopeSpec, new: Curtailment
) -> Preview:
    now = time.time()
    notes = list(_remarks(spec, new, now))
    if warning := (await find_operator(api, namespace)).warning:
        notes.append(warning)
    first = next(new.windows(spec.zone, now, now + REHEARSED_SECONDS), None)
    if first is None or first.end > now + REHEARSED_SECONDS:
        notes.append("It ends over six days from now, which is too far off to rehearse.")
        return Preview(envelope=name, curtailment=new, notes=tuple(notes))
    others = tuple(each for each in spec.grid.curtailments if each.name != new.name)
    grid = spec.grid.model_copy(update={"curtailments": (*others, new)})
    candidate = Candidate(name, name, spec.model_copy(update={"grid": grid}), in_force=True)
    without, curtailed = (await rehearse(api, namespace, [candidate], None)).plans
    assert curtailed.figures is not None
    return Preview(
        envelope=name,
        curtailment=new,
        expected=next(each for each in curtailed.figures.curtailments if each.name == new.name),
        without=without.figures,
        curtailed=curtailed.figures,
        notes=(*notes, *curtailed.notes),
    )


def print_preview(shown: Preview) -> None:
    terminal, new, expected = Terminal(), shown.curtailment, shown.expected
    end = f"{new.until:%H:%M}" if new.until.date() == new.start.date() else f"{new.until:%a %H:%M}"
    when = f"from {new.start:%a %d %b %H:%M} to {end} ({new.start.tzinfo})"
    repeats = f", on each {', '.join(new.repeat_on)}" if new.repeat_on else ""
    terminal.say(
        f"{new.name}: {shown.envelope} keeps under {watts(new.limit_watts)} {when}{repeats}."
    )
    if expected and shown.without and shown.curtailed:
        peak = f"the grid draw peaks at {watts(expected.peak_watts)}"
        if expected.met:
            terminal.say(f"It can be met: {peak}.", GOOD)
        else:
            over = f"{expected.over_wh / 1000:,.2f} kWh over, for {length(expected.over_seconds)}"
            terminal.say(f"It cannot be met: {peak}, and is {over}.", BAD)
            terminal.say(f"At its worst it is {expected.obstacle}." if expected.obstacle else "")
        terminal.table([["", "Without", "With"], *_rows(shown.without, shown.curtailed)])
        terminal.say(MODELLED, QUIET)
    for note in shown.notes:
        terminal.say(note, NOTICE)


def _rows(*both: Figures) -> Iterator[list[str]]:
    for label, key, form in (
        ("Jobs late", "jobs_late", ",d"),
        ("Jobs not ended", "jobs_unfinished", ",d"),
        ("Service QoS", "service_qos", ".1%"),
        ("Grid kWh", "grid_kwh", ",.2f"),
        ("Grid cost", "cost", ",.2f"),
        ("Peak grid W", "peak_grid_watts", ",.0f"),
        ("Value of work", "value", ",.2f"),
    ):
        if None not in (values := [getattr(each, key) for each in both]):
            yield [label, *(format(each, form) for each in values)]


def _remarks(spec: PowerEnvelopeSpec, new: Curtailment, now: float) -> Iterator[str]:
    limit, own = spec.grid.limit_watts, list(new.windows(spec.zone, now, now + REHEARSED_SECONDS))
    if limit is not None and limit <= new.limit_watts:
        yield f"It changes nothing, as grid.limitWatts is {watts(limit)} already."
    if spec.mode == "Observe":
        yield "The draw will only be recorded: nothing is held or shed until the mode is Enforce."
    if not build_policy(spec.policy).keeps_envelope:
        yield f"The policy {spec.policy} keeps to no limit, so the draw will only be recorded."
    elif spec.policy != DEFAULT_POLICY:
        yield f"Unlike {DEFAULT_POLICY}, {spec.policy} may start jobs that cannot stop in time."
    overlapped = {
        other.name
        for other in spec.curtailments(now)
        if any(other.start < each.end and each.start < other.end for each in own)
    }
    if names := sorted(overlapped - {new.name}):
        others = f"{count(len(names), 'other')} ({', '.join(names)})"
        yield f"It overlaps {others}; the lowest limit holds."
