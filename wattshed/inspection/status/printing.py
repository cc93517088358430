"""The overview and the checks, for a terminal."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.text import Text

from controller.api.base import Condition
from controller.api.status import BASES, CurtailmentStatus, NodeCounts, Observation
from controller.kube.times import epoch_seconds
from policies.model.wording import clock, count, some
from wattshed.inspection.status.checks import Checks
from wattshed.inspection.status.overview import EnvelopeOverview, Overview, ProfileOverview
from wattshed.inspection.status.policies import PolicyOverview
from wattshed.terminal.printer import BAD, GOOD, NOTICE, QUIET, Cell, Terminal, plain
from wattshed.terminal.wording import relative, watts, when

MOST_ROWS = 8
MARKS = {"ok": Text("ok", GOOD), "note": Text("note", NOTICE), "failed": Text("FAILED", BAD)}
# Conditions that are false because something was left out on purpose.
CHOICES = ("Missing", "NoDriver")


def print_overview(overview: Overview) -> None:
    terminal, operator = Terminal(), overview.operator
    if operator.warning:
        terminal.say(operator.warning, BAD)
    else:
        terminal.say(f"The operator is running in {operator.namespace}; {operator.leader} leads.")
    for envelope in overview.envelopes:
        _print_envelope(terminal, envelope)
    if not overview.envelopes:
        terminal.heading("No PowerEnvelope")
        terminal.say("Pods that opt in start at once, and no node is powered off.", indent=2)
    if overview.failing_nodes:
        terminal.heading("Nodes that failed to switch")
        terminal.columns(_first(overview.failing_nodes, BAD))
    if overview.policies:
        terminal.heading("WorkloadPolicies")
        terminal.columns(map(_policy, overview.policies))
    if overview.profiles:
        terminal.heading("NodePowerProfiles")
        terminal.columns(row for each in overview.profiles for row in _profile(each))
    else:
        terminal.heading("No NodePowerProfile")
        terminal.say("Nodes count as drawing 0 W, and none is powered off.", indent=2)


def print_checks(checks: Checks) -> None:
    terminal = Terminal()
    for area, found in groupby(checks.checks, lambda check: check.area):
        terminal.say(area, "bold")
        terminal.columns((MARKS[each.result], each.subject, each.message) for each in found)
        terminal.say()
    results = Counter(each.result for each in checks.checks)
    if checks.passed:
        terminal.say(f"{count(results['ok'], 'check')} passed. Nothing was switched.", GOOD)
    else:
        failed = f"{results['failed']} of {count(len(checks.checks), 'check')} failed"
        terminal.say(f"{failed}. Nothing was switched.", BAD)


def _print_envelope(terminal: Terminal, envelope: EnvelopeOverview) -> None:
    setting = f": {envelope.mode}, policy {envelope.policy}" if envelope.mode else ""
    terminal.heading(f"PowerEnvelope {envelope.name}{setting}")
    if envelope.status.observed_generation is None:
        terminal.say("No operator has reported on it yet.", NOTICE, indent=2)
        return
    if not envelope.up_to_date:
        terminal.say("Its last edit is not yet in force.", NOTICE, indent=2)
    terminal.columns((Text(label, QUIET), text) for label, text in _figures(envelope))
    terminal.say()
    terminal.columns(map(_condition, envelope.status.conditions))
    if curtailments := envelope.status.curtailments:
        terminal.say()
        terminal.say("Curtailments", "bold", indent=2)
        terminal.columns(map(_curtailment, _nearest(curtailments)), indent=4)
    for title, rows in (
        ("May be late", envelope.at_risk),
        ("Kept on", _by_nodes(envelope.kept_on)),
        ("Would be off under Enforce", _by_nodes(envelope.would_be_off)),
    ):
        if rows:
            terminal.say()
            terminal.say(title, "bold", indent=2)
            terminal.columns(_first(rows), indent=4)


def _figures(envelope: EnvelopeOverview) -> Iterator[tuple[str, str]]:
    status = envelope.status
    if status.power_watts is not None and status.power_basis:
        draw = f"{watts(status.power_watts)} ({BASES[status.power_basis]})"
        yield "Draw", f"{draw}, {status.green_percent}% green"
    limit = "no grid limit"
    limits = [each.limit_watts for each in status.active_curtailments]
    limits += [] if envelope.grid_limit_watts is None else [envelope.grid_limit_watts]
    if status.envelope_watts is not None and limits:
        limit = f"up to {watts(min(limits))} from the grid"
        limit += f"; the envelope is {watts(status.envelope_watts)}"
    yield "Supply", f"{watts(status.renewable_watts or 0)} renewable, {limit}"
    if peak := status.peak:
        at = clock(peak.at.timestamp(), time.time())
        yield "Month's peak", f"{watts(peak.watts)} from the grid at {at} ({BASES[peak.basis]})"
    if status.nodes:
        yield "Nodes", _node_counts(status.nodes)
    if pods := status.pods:
        yield "Pods", f"{pods.held} held, {pods.throttled} throttled, {pods.at_risk} may be late"
    if (start := envelope.next_start) and start.at and start.at.timestamp() > time.time():
        yield "Next start", f"{start.pod} at {when(start.at.timestamp())}"
    if status.observation:
        yield "Under Enforce", _would(status.observation)
        yield from _assumptions(status.observation)


def _nearest(windows: Sequence[CurtailmentStatus]) -> list[CurtailmentStatus]:
    """Those under way, then those closest to the present, in their own order."""
    now = time.time()

    def distance(window: CurtailmentStatus) -> float:
        return max(window.start.timestamp() - now, now - window.until.timestamp())

    nearest = sorted(windows, key=distance)[:MOST_ROWS]
    return [each for each in windows if each in nearest]


def _curtailment(window: CurtailmentStatus) -> tuple[Cell, ...]:
    start, until = (clock(each.timestamp(), time.time()) for each in (window.start, window.until))
    text = f"{watts(window.limit_watts)} from {start} to {until}"
    if window.basis:
        over = f"{window.over_wh or 0:,.1f} Wh over" if window.over_wh else "never over"
        text += f"; peak {watts(window.peak_watts or 0)}, {over} ({BASES[window.basis]})"
    style = {"Met": GOOD, "Missed": BAD, "Pending": QUIET}.get(window.outcome, NOTICE)
    return Text(window.outcome, style), window.name, text


def _node_counts(nodes: NodeCounts) -> str:
    states = [f"{number} {state}" for state, number in nodes if number and state != "total"]
    return ", ".join(states) or "none"


def _would(observed: Observation) -> str:
    saved = observed.saved_watts or 0.0
    return (
        f"{watts(abs(saved))} {'less' if saved >= 0 else 'more'} (modelled), "
        f"with {count(observed.nodes_off or 0, 'node')} off, "
        f"{count(observed.pods_held or 0, 'pod')} held, "
        f"{observed.pods_resized} resized and {observed.pods_evicted} moved or paused"
    )


def _assumptions(observed: Observation) -> Iterator[tuple[str, str]]:
    if nodes := observed.nodes_needing_drivers:
        saved = watts(observed.watts_needing_drivers or 0.0)
        yield "Needs drivers", f"{saved} of that, for {count(nodes, 'node')} whose profile has none"
    if pods := observed.pods_assumed:
        advice = "see `wattshed report --suggest`"
        yield "Needs a policy", f"{count(pods, 'pod')} of those, which did not opt in; {advice}"


def _result(condition: Condition) -> str:
    if (condition.status == "True") != (condition.type == "Overlapping"):
        return "ok"
    return "note" if condition.reason in CHOICES else "failed"


def _condition(condition: Condition) -> tuple[Cell, ...]:
    result, message = _result(condition), condition.message
    if result == "failed" and condition.last_transition_time:
        message += f" (began {relative(epoch_seconds(condition.last_transition_time))})"
    return MARKS[result], condition.type, plain(message, QUIET if result == "ok" else "")


def _profile(profile: ProfileOverview) -> Iterator[tuple[Cell, ...]]:
    status = profile.status
    if status.nodes is None:
        yield MARKS["note"], profile.name, "no operator has reported on it yet"
        return
    switching = f"{status.switchable} switchable by {profile.driver}"
    parts = [f"{count(status.nodes, 'node')}, {switching if profile.driver else 'no driver'}"]
    parts += [each.message for each in status.conditions if _result(each) == "failed"]
    yield MARKS["failed" if parts[1:] else "ok"], profile.name, "; ".join(parts)


def _policy(policy: PolicyOverview) -> tuple[Cell, ...]:
    status, (result, message) = policy.status, policy.verdict
    parts = [] if result == "ok" else [message]
    if policy.up_to_date and status.namespaces:
        pods = f"{count(status.pods or 0, 'pod')} in {count(status.namespaces, 'namespace')}"
        parts.insert(0, f"{pods}, {status.held} held, {status.resized} resized")
        overlaps = [each for each in status.conditions if each.type == "Overlapping"]
        parts += [each.message for each in overlaps if each.status == "True"]
    return MARKS[result], policy.name, "; ".join(parts)


def _by_nodes(by_reason: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    return {some(nodes, 3): reason for reason, nodes in by_reason.items()}


def _first(rows: Mapping[str, str], style: str = "") -> list[tuple[Cell, Cell]]:
    shown: list[tuple[Cell, Cell]] = [(name, plain(text, style)) for name, text in rows.items()]
    if len(shown) > MOST_ROWS:
        shown[MOST_ROWS:] = [("", Text(f"and {len(rows) - MOST_ROWS} more; see -o json", QUIET))]
    return shown
